"""The two ends of a program: samples on their way in, and the loss on their way out."""

from typing import NamedTuple

from downslope_kernels.common.examples import row_number
from downslope_kernels.common.losses import Loss, apply_loss
from downslope_kernels.common.matrix import Matrix, clear_cells, padded, row_at
from downslope_kernels.common.table import Table, gather
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Ints,
    as_doubles,
    at,
    inline,
    is_null,
    kernel,
    store,
    wide_of,
)
from downslope_kernels.layers.program import (
    SLOPES,
    VALUES,
    Program,
    Space,
    copy_rows,
    starts_of,
    tensor,
    turn_over,
)


class Items(NamedTuple):
    """Samples of one or more rows each."""

    cells: Floats  # scaled and packed, with a Line to spare; NULL if each is a row of a Table
    starts: Ints
    order: Ints  # the sample at each position; NULL if it is the position itself


@inline
def place_sample(program: Program, space: Space, n: int, cells: Floats, rows: int) -> None:
    """Samples must be placed in order."""
    starts: Ints = starts_of(space, 0)
    starts[0] = 0
    starts[n + 1] = starts[n] + rows
    x: Matrix = tensor(program, space, 0, VALUES)
    copy_rows(row_at(x, starts[n]), x.row_step, Matrix(cells, rows, x.columns, x.columns, 1))


@kernel
def place_items(program: Program, space: Space, table: Table, items: Items, first: int) -> float:
    """Return 0, or NaN if a row of the table is not finite."""
    if is_null(items.cells):
        for n in range(space.samples + 1):
            starts_of(space, 0)[n] = n
        return gather(tensor(program, space, 0, VALUES), table, items.order, first)
    columns: int = tensor(program, space, 0, VALUES).columns
    for n in range(space.samples):
        item: int = row_number(items.order, first + n)
        rows: int = items.starts[item + 1] - items.starts[item]
        place_sample(program, space, n, at(items.cells, items.starts[item] * columns), rows)
    return 0.0


@inline
def blank_targets(program: Program, space: Space, width: int) -> Matrix:
    """(width + 1, rows) in the scratch, for the caller to fill. The last row is the weights."""
    rows: int = starts_of(space, program.last)[space.samples]
    clear_cells(space.scratch, (width + 1) * padded(rows))
    return Matrix(space.scratch, width, rows, padded(rows), 1)


@kernel
def find_slopes(program: Program, space: Space, targets: Matrix, scale: float, loss: Loss) -> float:
    """Set the last level's slopes, and return the summed loss."""
    out: Matrix = tensor(program, space, program.last, VALUES)
    tally: Doubles = as_doubles(row_at(targets, targets.rows + 1))
    raw: Matrix = Matrix(
        row_at(targets, targets.rows + 3), out.columns, out.rows, targets.row_step, 1
    )
    for r in range(0, out.rows, LANES):
        store(tally, r, wide_of(0.0))
    turn_over(raw.data, raw.row_step, out)
    apply_loss(tally, raw, targets, row_at(targets, targets.rows), scale, loss)
    turn_over(tensor(program, space, program.last, SLOPES).data, out.row_step, raw)
    summed: float = 0.0
    for r in range(out.rows):
        summed += tally[r]
    return summed
