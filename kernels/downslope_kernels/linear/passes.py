"""The ways forward and back through a linear model, a cache-sized block of rows at a time.

One output is bound by memory, and is read row by row. Several go through the matrix product.
"""

from typing import NamedTuple

from downslope_kernels.common.activations import IDENTITY
from downslope_kernels.common.examples import row_number
from downslope_kernels.common.links import Link, apply_link
from downslope_kernels.common.matrix import Matrix, Span, flip, padded, row_at, share, transposed
from downslope_kernels.common.product import ACCUMULATE, BIAS, PANEL_LINES, multiply, simply
from downslope_kernels.common.table import Table, cell_at, gather
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Ints,
    Line,
    at,
    entry,
    fma,
    inline,
    is_null,
    kernel,
    load,
    null_doubles,
    prange,
    store,
)
from downslope_kernels.linear.rows import add_row, bytes_ahead, row_dot, short_dot


class Linear(NamedTuple):
    coefs: Doubles  # (columns,) for one output, and otherwise (columns, padded outputs)
    intercepts: Doubles  # padded too, if there are several
    outputs: int
    powers: int  # 0 for the cells as they lie; 1 for them scaled, and 2 for their squares too


class Scratch(NamedTuple):
    numbers: Doubles
    room: int  # for each thread
    capacity: int  # rows in a block
    stride: int  # between a block's rows of cells


class Run(NamedTuple):
    """A block of rows. Only several outputs need the last three fields."""

    order: Ints
    first: int
    end: int  # of all the positions that this thread will visit
    raw: Matrix  # (outputs, rows), with a spare row
    targets: Doubles  # as much room again, for the targets and the weights
    flipped: Matrix  # (rows, outputs)
    panel: Doubles
    cells: Matrix  # (rows, columns), if they are dense


@inline
def run_at(scratch: Scratch, outputs: int, columns: int, order: Ints, first: int, end: int) -> Run:
    rows: int = min(scratch.capacity, end - first)
    raw: Matrix = Matrix(scratch.numbers, outputs, rows, scratch.capacity, 1)
    flipped: Matrix = Matrix(row_at(raw, 2 * outputs + 2), rows, outputs, padded(outputs), 1)
    panel: Doubles = row_at(flipped, scratch.capacity)
    cells: Matrix = Matrix(at(panel, PANEL_LINES * LANES), rows, columns, scratch.stride, 1)
    return Run(order, first, end, raw, row_at(raw, outputs + 1), flipped, panel, cells)


@inline
def scratch_of(scratch: Scratch, thread: int) -> Scratch:
    numbers: Doubles = at(scratch.numbers, thread * scratch.room)
    return Scratch(numbers, scratch.room, scratch.capacity, scratch.stride)


@inline
def with_powers(cells: Matrix, powers: int) -> Matrix:
    """For two powers, each row goes on with its own squares."""
    for r in range(cells.rows if powers == 2 else 0):
        row: Doubles = row_at(cells, r)
        for j in range(0, cells.columns, LANES):
            store(row, cells.columns + j, load(row, j) * load(row, j))
    return Matrix(cells.data, cells.rows, max(1, powers) * cells.columns, cells.row_step, 1)


@inline
def next_run(table: Table, run: Run, r: int) -> Bytes:
    return bytes_ahead(table, run.order, run.first + run.raw.row_step + r, run.end)


@kernel
def linear_forward(run: Run, model: Linear, table: Table) -> None:
    if model.outputs == 1 and table.columns <= 4 and is_null(table.starts):
        for r in range(run.raw.columns):  # as a branch in `row_dot`, it takes a third longer
            short: float = short_dot(table, row_number(run.order, run.first + r), model.coefs)
            run.raw.data[r] = short + model.intercepts[0]
        return
    if model.outputs == 1:
        for r in range(run.raw.columns):
            row: int = row_number(run.order, run.first + r)
            dot: float = row_dot(table, row, model.coefs, next_run(table, run, r))
            run.raw.data[r] = dot + model.intercepts[0]
        return
    terms: int = max(1, model.powers) * table.columns
    coefs: Matrix = Matrix(model.coefs, terms, model.outputs, padded(model.outputs), 1)
    if is_null(table.starts) or model.powers > 0:
        gather(run.cells, table, run.order, run.first)
        cells: Matrix = with_powers(run.cells, model.powers)
        intercepts: Matrix = Matrix(model.intercepts, 1, model.outputs, 0, 1)
        multiply(run.flipped, cells, coefs, simply(BIAS, IDENTITY, intercepts), run.panel)
    else:
        for r in range(run.raw.columns):
            row = row_number(run.order, run.first + r)
            for o in range(0, model.outputs, LANES):
                sums: Line = load(model.intercepts, o)
                for k in range(table.starts[row], table.starts[row + 1]):
                    sums = fma(cell_at(table, k), load(row_at(coefs, table.indices[k]), o), sums)
                store(row_at(run.flipped, r), o, sums)
    flip(run.raw, run.flipped)


@kernel
def linear_backward(run: Run, gradient: Linear, table: Table) -> None:
    """Add to `gradient`, from the slopes in `run.raw`."""
    for o in range(gradient.outputs):
        whole: float = 0.0
        for r in range(run.raw.columns):
            whole += row_at(run.raw, o)[r]
        gradient.intercepts[o] += whole
    if gradient.outputs == 1:
        for r in range(run.raw.columns):
            row: int = row_number(run.order, run.first + r)
            ahead: Bytes = next_run(table, run, r)
            add_row(gradient.coefs, table, row, run.raw.data[r], null_doubles(), ahead)
        return
    flip(run.flipped, run.raw)
    sums: Matrix = Matrix(gradient.coefs, table.columns, gradient.outputs, run.flipped.row_step, 1)
    if is_null(table.starts):
        cells: Matrix = transposed(run.cells)
        multiply(sums, cells, run.flipped, simply(ACCUMULATE, IDENTITY, sums), run.panel)
        return
    for r in range(run.raw.columns):
        row = row_number(run.order, run.first + r)
        for o in range(0, gradient.outputs, LANES):
            slopes: Line = load(row_at(run.flipped, r), o)
            for k in range(table.starts[row], table.starts[row + 1]):
                line: Doubles = at(row_at(sums, table.indices[k]), o)
                store(line, 0, fma(cell_at(table, k), slopes, load(line, 0)))


@kernel
def predict_runs(
    out: Doubles, model: Linear, table: Table, order: Ints, link: Link, scratch: Scratch, mine: Span
) -> None:
    probe: float = 0.0
    end: int = mine.first + mine.size
    for first in range(mine.first, end, scratch.capacity):
        run: Run = run_at(scratch, model.outputs, table.columns, order, first, end)
        linear_forward(run, model, table)
        probe += apply_link(at(out, first * link.width), run.raw, link)
    scratch.numbers[0] = probe


@entry
def predict_linear(
    out: Doubles,
    model: Linear,
    table: Table,
    order: Ints,
    link: Link,
    scratch: Scratch,
    first: int,
    last: int,
    threads: int,
) -> bool:
    """Fill rows `first` to `last` of `out`, and say whether all that was met was finite."""
    for thread in prange(threads):
        mine: Span = share(last - first, LANES, thread, threads)
        span: Span = Span(first + mine.first, mine.size)
        predict_runs(out, model, table, order, link, scratch_of(scratch, thread), span)
    probe: float = 0.0
    for part in range(threads):
        probe += scratch.numbers[part * scratch.room]
    return probe == 0.0
