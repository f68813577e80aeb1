"""Weighted sums over the standardised columns of a table, in one pass."""

from downslope_kernels.common.elementary import magnitude
from downslope_kernels.common.matrix import Span, padded, share
from downslope_kernels.common.table import (
    RUN,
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
    Wide,
    at,
    entry,
    fma,
    inline,
    is_null,
    kernel,
    load,
    narrow,
    prange,
    store,
    where_less,
)

# The rows of a slab's sums: of w z, of w z^2, the largest |w z|, and of w over the stored cells
# and over those that are not zero.
SUM = 0
SQUARES = 1
REACH = 2
STORED = 3
FILLED = 4
SUMS = 5


@inline
def weight_of(weights: Doubles, row: int) -> float:
    return 1.0 if is_null(weights) else weights[row]


@inline
def add_dense(sums: Doubles, table: Table, weights: Doubles, first: int, last: int) -> None:
    step: int = padded(table.columns)
    for j in range(0, table.columns, LANES):
        plain: Line = load(sums, SUM * step + j)
        squares: Line = load(sums, SQUARES * step + j)
        reach: Line = load(sums, REACH * step + j)
        filled: Line = load(sums, FILLED * step + j)
        for row in range(first, last):
            cells: Wide = dense_cells(table, row, j)
            filled += where_less(0.0, magnitude(narrow(cells)), weight_of(weights, row), 0.0)
            z: Line = narrow(standard_cells(table, cells, j))
            wz: Line = z * weight_of(weights, row)
            plain += wz
            squares = fma(wz, z, squares)
            reach = where_less(reach, magnitude(wz), magnitude(wz), reach)
        store(sums, SUM * step + j, plain)
        store(sums, SQUARES * step + j, squares)
        store(sums, REACH * step + j, reach)
        store(sums, FILLED * step + j, filled)


@inline
def add_to_column(sums: Doubles, z: float, weight: float) -> None:
    sums[SUM] += weight * z
    sums[SQUARES] += weight * z * z
    sums[REACH] = max(sums[REACH], abs(weight * z))
    sums[STORED] += weight


@inline
def add_sparse(sums: Doubles, table: Table, weights: Doubles, first: int, last: int) -> None:
    whole: float = 0.0  # added in a full column's order, so that its zeros weigh exactly nothing
    for row in range(first, last):
        weight: float = weight_of(weights, row)
        whole += weight
        for k in range(table.starts[row], table.starts[row + 1]):
            cell: float = cell_at(table, k)
            column: int = table.indices[k]
            add_to_column(at(sums, column * SUMS), standard_cell(table, cell, column), weight)
            if cell != 0.0:
                sums[column * SUMS + FILLED] += weight
    for j in range(table.columns):
        zeros: float = whole - sums[j * SUMS + STORED]
        add_to_column(at(sums, j * SUMS), standard_cell(table, 0.0, j), zeros)


@kernel
def sum_slabs(
    sums: Doubles, table: Table, weights: Doubles, rows: int, slab: int, mine: Span
) -> None:
    for first in range(mine.first, mine.first + mine.size, slab):
        out: Doubles = at(sums, first // slab * SUMS * padded(table.columns))
        last: int = min(rows, first + slab)
        if is_null(table.starts):
            for row in range(first, last, RUN):
                add_dense(out, table, weights, row, min(last, row + RUN))
        else:
            add_sparse(out, table, weights, first, last)


@entry
def column_sums(
    sums: Doubles, table: Table, weights: Doubles, rows: int, slab: int, threads: int
) -> None:
    """Add each `slab` rows into zeroed sums of their own: (slabs, SUMS, padded columns).

    For a sparse table the last two change places, so that a cell visits few cache lines.
    """
    for thread in prange(threads):
        sum_slabs(sums, table, weights, rows, slab, share(rows, slab, thread, threads))
