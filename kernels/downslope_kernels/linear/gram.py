"""The upper triangle of U'U. A row of U is (cells, 1, targets) times each of its factors in turn.

One factor, the root of a weight, gives least squares or a binary Hessian. The probabilities of the
classes give every block of a multinomial Hessian at once.
"""

from typing import NamedTuple

from downslope_kernels.common.activations import IDENTITY
from downslope_kernels.common.examples import row_number
from downslope_kernels.common.matrix import (
    Matrix,
    Span,
    columns_of,
    row_at,
    rows_of,
    share,
    transposed,
)
from downslope_kernels.common.product import ACCUMULATE, PANEL_LINES, multiply, pack, simply
from downslope_kernels.common.table import Table, cell_at, gather
from downslope_kernels.dialect import (
    LANES,
    STRIP_LINES,
    Doubles,
    Ints,
    as_ints,
    at,
    entry,
    inline,
    is_null,
    kernel,
    load,
    prange,
    store,
)
from downslope_kernels.linear.passes import Scratch, scratch_of
from downslope_kernels.linear.slabs import Slabs, rows_in

BAND = 96  # rows of the result that are summed together, while their part of U is in the L2 cache
GROUP = 32  # with more threads than slabs, they take turns at this many columns of the result


class Terms(NamedTuple):
    order: Ints
    targets: Doubles  # (positions, target_width)
    target_width: int
    factors: Doubles  # (positions, factor_width); NULL for one factor of 1
    factor_width: int


@inline
def finish_row(u: Doubles, spare: Doubles, columns: int, terms: Terms, position: int) -> None:
    """From the cells at the start of `u`, make the whole row."""
    u[columns] = 1.0
    for t in range(terms.target_width):
        u[columns + 1 + t] = terms.targets[position * terms.target_width + t]
    if is_null(terms.factors):
        return
    width: int = columns + 1 + terms.target_width
    for j in range(0, width, LANES):
        store(spare, j, load(u, j))
    for f in range(terms.factor_width):  # each copy covers what the one before spilt
        factor: float = terms.factors[position * terms.factor_width + f]
        for j in range(0, width, LANES):
            store(u, f * width + j, load(spare, j) * factor)


@inline
def add_band(out: Matrix, u: Matrix, top: int, panel: Doubles, part: int, parts: int) -> None:
    band: Matrix = columns_of(u, top, min(BAND, out.rows - top))
    if u.columns > BAND:  # rows a page apart would each need an entry in the TLB
        band = pack(at(panel, PANEL_LINES * LANES), band, False)
    for j in range(top, out.columns, STRIP_LINES * LANES):
        if j // GROUP % parts == part:
            height: int = min(BAND, j + STRIP_LINES * LANES - top)
            c: Matrix = columns_of(rows_of(out, top, height), j, STRIP_LINES * LANES)
            left: Matrix = rows_of(transposed(band), 0, c.rows)
            multiply(c, left, columns_of(u, j, c.columns), simply(ACCUMULATE, IDENTITY, c), panel)


@kernel
def add_dense_gram(
    out: Matrix, table: Table, terms: Terms, scratch: Scratch, slab: Span, part: int, parts: int
) -> None:
    """`scratch` holds a panel, a band, a spare row and a block."""
    spare: Doubles = at(scratch.numbers, PANEL_LINES * LANES + scratch.capacity * BAND)
    for first in range(slab.first, slab.first + slab.size, scratch.capacity):
        rows: int = min(scratch.capacity, slab.first + slab.size - first)
        u: Matrix = Matrix(at(spare, scratch.stride), rows, out.columns, scratch.stride, 1)
        gather(u, table, terms.order, first)
        for r in range(rows):
            finish_row(row_at(u, r), spare, table.columns, terms, first + r)
        for top in range(0, out.rows, BAND):
            add_band(out, u, top, scratch.numbers, part, parts)


@kernel
def add_sparse_gram(out: Matrix, table: Table, terms: Terms, scratch: Scratch, slab: Span) -> None:
    """`scratch` holds three rows. Cells are scaled, and not centred."""
    u: Doubles = scratch.numbers
    places: Ints = as_ints(at(u, scratch.stride))
    for position in range(slab.first, slab.first + slab.size):
        row: int = row_number(terms.order, position)
        stored: int = table.starts[row + 1] - table.starts[row]
        for k in range(stored):
            places[k] = table.indices[table.starts[row] + k]
            u[k] = cell_at(table, table.starts[row] + k) * table.scaling[table.columns + places[k]]
        finish_row(u, at(u, 2 * scratch.stride), stored, terms, position)
        width: int = stored + 1 + terms.target_width
        for k in range(stored, width):
            places[k] = table.columns + k - stored
        size: int = width * terms.factor_width
        for k in range(width, size):
            places[k] = places[k - width] + table.columns + 1
        for i in range(size - terms.target_width):
            sums: Doubles = row_at(out, places[i])
            left: float = u[i]
            for k in range(i, size):
                sums[places[k]] += left * u[k]


@entry
def add_gram(
    sums: Doubles, table: Table, terms: Terms, scratch: Scratch, slabs: Slabs, threads: int
) -> None:
    """Each slab's sums have `scratch.stride` columns, and no rows for the targets.

    There are either several factors or some targets, and never both.
    """
    rows: int = (table.columns + 1) * terms.factor_width
    parts: int = max(1, threads // slabs.number)
    for thread in prange(threads):
        mine: Span = share(slabs.number * parts, 1, thread, threads)
        own: Scratch = scratch_of(scratch, thread)
        for job in range(mine.first, mine.first + mine.size):
            start: Doubles = at(sums, job // parts * slabs.room)
            out: Matrix = Matrix(start, rows, rows + terms.target_width, scratch.stride, 1)
            slab: Span = rows_in(slabs, job // parts)
            if is_null(table.starts):
                add_dense_gram(out, table, terms, own, slab, job % parts, parts)
            elif job % parts == 0:
                add_sparse_gram(out, table, terms, own, slab)
