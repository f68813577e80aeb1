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
def has_fault(table: Table, rows: Span, stored: int) -> bool:
    faults: int = 0
    for row in range(rows.first, rows.first + rows.size):
        if table.starts[row] < 0 or table.starts[row + 1] < table.starts[row]:
            return True
        if table.starts[row + 1] > stored:
            return True
        before: int = -1
        for k in range(table.starts[row], table.starts[row + 1]):
            faults |= int(table.indices[k] <= before)
            before = table.indices[k]
        faults |= int(before >= table.columns)
    probe: Line = line_of(0.0)
    end: int = table.starts[rows.first + rows.size]
    for k in range(table.starts[rows.first], end, LANES):
        probe += narrow(cells_at(table, k, end - k)) * 0.0
    return faults > 0 or total(probe) != 0.0


@entry
def find_faults(faults: Ints, table: Table, rows: int, stored: int, threads: int) -> None:
    """Flag a thread's sparse rows unless their columns rise, in range, and hold finite cells."""
    for thread in prange(threads):
        faults[thread] = int(has_fault(table, share(rows, 1, thread, threads), stored))
