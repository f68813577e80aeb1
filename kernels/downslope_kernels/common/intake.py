"""What a table may need before other kernels read it: its rows in C order, or a check."""

from downslope_kernels.common.matrix import Matrix, Span, columns_of, flip, rows_of, share
from downslope_kernels.common.table import Table, cells_at
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Ints,
    Line,
    entry,
    kernel,
    line_of,
    narrow,
    prange,
    total,
)

BAND = 512  # rows that are turned together, while they stay in the cache
OUT_OF_ORDER = 1  # a row's columns do not rise
UNSOUND = 2  # an index is out of range, or a cell is not finite


@entry
def turn_columns(
    out: Floats, cells: Floats, height: int, columns: int, rows: Span, threads: int
) -> None:
    """Copy some rows of a table that lies column by column."""
    for thread in prange(threads):
        mine: Span = share(rows.size, BAND, thread, threads)
        for top in range(mine.first, mine.first + mine.size, BAND):
            band: Matrix = rows_of(Matrix(out, rows.size, columns, columns, 1), top, BAND)
            source: Matrix = Matrix(cells, columns, height, height, 1)
            for j in range(0, columns, LANES):  # the CPU can follow only a few columns at once
                some: Matrix = columns_of(rows_of(source, j, LANES), rows.first + top, band.rows)
                flip(columns_of(band, j, LANES), some)


@kernel
def fault_in(table: Table, rows: Span, stored: int) -> int:
    disorder: int = 0
    for row in range(rows.first, rows.first + rows.size):
        if table.starts[row] < 0 or table.starts[row + 1] < table.starts[row]:
            return UNSOUND
        if table.starts[row + 1] > stored:
            return UNSOUND
        for k in range(table.starts[row] + 1, table.starts[row + 1]):
            disorder |= int(table.indices[k] <= table.indices[k - 1])
    start: int = table.starts[rows.first]
    end: int = table.starts[rows.first + rows.size]
    margins: int = 0
    for k in range(start, end):
        margins |= table.indices[k] | (table.columns - 1 - table.indices[k])
    probe: Line = line_of(0.0)
    for k in range(start, end, LANES):
        probe += narrow(cells_at(table, k, end - k)) * 0.0
    return UNSOUND if margins < 0 or total(probe) != 0.0 else disorder * OUT_OF_ORDER


@entry
def find_faults(faults: Ints, table: Table, rows: int, stored: int, threads: int) -> None:
    """The worst fault in each thread's share of some sparse rows, or 0."""
    for thread in prange(threads):
        faults[thread] = fault_in(table, share(rows, 1, thread, threads), stored)
