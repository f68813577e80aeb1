"""The squared length of each standardised row: how far a step on it moves its own prediction."""

from downslope_kernels.common.matrix import Span, share
from downslope_kernels.common.table import (
    Table,
    cell_at,
    dense_cells,
    standard_cell,
    standard_cells,
)
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Line,
    entry,
    fma,
    is_null,
    kernel,
    line_of,
    narrow,
    prange,
    total,
)


@kernel
def square_rows(out: Doubles, table: Table, rows: Span) -> None:
    for row in range(rows.first, rows.first + rows.size):
        if is_null(table.starts):
            squares: Line = line_of(0.0)
            for j in range(0, table.columns, LANES):
                z: Line = narrow(standard_cells(table, dense_cells(table, row, j), j))
                squares = fma(z, z, squares)
            out[row] += total(squares)
        else:
            for k in range(table.starts[row], table.starts[row + 1]):
                stored: float = standard_cell(table, cell_at(table, k), table.indices[k])
                zero: float = standard_cell(table, 0.0, table.indices[k])
                out[row] += (stored - zero) * (stored + zero)


@entry
def add_hefts(out: Doubles, table: Table, rows: int, threads: int) -> None:
    """For sparse rows, `out` must already hold the heft of a row of zeros."""
    for thread in prange(threads):
        square_rows(out, table, share(rows, LANES, thread, threads))
