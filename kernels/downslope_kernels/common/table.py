"""The user's rows, read where they lie and standardised on the way into a model."""

from typing import NamedTuple

from downslope_kernels.common.examples import row_number
from downslope_kernels.common.lookahead import Upcoming
from downslope_kernels.common.matrix import Matrix, padded, row_at
from downslope_kernels.dialect import (
    DOUBLE,
    LANES,
    Bytes,
    Doubles,
    Floats,
    Int32s,
    Ints,
    Line,
    Wide,
    as_doubles,
    as_singles,
    at,
    inline,
    is_null,
    kernel,
    line_of,
    load,
    load_first,
    load_narrowed,
    narrow,
    nearest,
    prefetch,
    store,
    total,
    wide_of,
    widen,
)

RUN = 16  # rows that are read side by side, with their centres and scales in registers


class Table(NamedTuple):
    """A C-ordered array, or a CSR matrix with no repeated entry."""

    cells: Bytes
    cell_bytes: int  # 4 for float32, 8 for float64
    columns: int
    starts: Ints  # NULL if the table is dense
    indices: Int32s
    scaling: Doubles  # (2, columns): a cell is read as (cell - scaling[0]) * scaling[1]
    centred: Int32s  # the columns whose centre is not 0, and then `columns`; NULL to read all cells
    rounded: Floats  # (3, padded columns): the scaling for float32 arithmetic; or NULL


@inline
def cell_at(table: Table, offset: int) -> float:
    if table.cell_bytes == 8:
        return as_doubles(table.cells)[offset]
    return as_singles(table.cells)[offset]


@inline
def standard_cell(table: Table, cell: float, j: int) -> float:
    return (cell - table.scaling[j]) * table.scaling[table.columns + j]


@inline
def standard_cells(table: Table, cells: Wide, j: int) -> Wide:
    centre: Wide = load_first(table.scaling, j, table.columns - j)
    return (cells - centre) * load_first(table.scaling, table.columns + j, table.columns - j)


@inline
def cells_at(table: Table, offset: int, count: int) -> Wide:
    if table.cell_bytes == 8:
        return load_first(as_doubles(table.cells), offset, count)
    return load_first(as_singles(table.cells), offset, count)


@inline
def dense_cells(table: Table, row: int, j: int) -> Wide:
    return cells_at(table, row * table.columns + j, table.columns - j)


@inline
def upcoming_rows(table: Table, order: Ints, first: int, count: int) -> Upcoming:
    """Rows that come in order need no help."""
    rows: int = count if is_null(table.starts) and not is_null(order) else 0
    return Upcoming(table.cells, table.columns * table.cell_bytes, at(order, first), rows)


@inline
def rounded_cells(table: Table, gaps: Line, j: int) -> Line:
    """Standardise cells from which the rounded centre has been taken."""
    step: int = padded(table.columns)
    return gaps * load(table.rounded, step + j) + load(table.rounded, 2 * step + j)


@inline
def input_cell(table: Table, cell: float, j: int) -> float:
    """One cell, with the bits that `gather` would give it."""
    if DOUBLE or is_null(table.rounded):
        return standard_cell(table, cell, j)
    step: int = padded(table.columns)
    gap: float = nearest(cell - table.rounded[j])
    return nearest(gap * table.rounded[step + j]) + table.rounded[2 * step + j]


@kernel
def gather_sparse(out: Matrix, table: Table, order: Ints, first: int) -> float:
    probe: float = 0.0
    for r in range(out.rows):
        row: int = row_number(order, first + r)
        cells: Floats = row_at(out, r)
        for j in range(0, table.columns, LANES):
            if is_null(table.rounded):
                store(cells, j, narrow(standard_cells(table, wide_of(0.0), j)))
            else:
                store(cells, j, rounded_cells(table, 0.0 - load(table.rounded, j), j))
        for k in range(table.starts[row], table.starts[row + 1]):
            cells[table.indices[k]] = input_cell(table, cell_at(table, k), table.indices[k])
            probe += cells[table.indices[k]] * 0.0
    return probe


@inline
def gather_rounded(out: Matrix, table: Table, order: Ints, first: int, is_double: bool) -> float:
    """A float32 cell's gap is the same in either precision, so its type changes no bit."""
    probe: Line = line_of(0.0)
    for r in range(out.rows):
        start: int = row_number(order, first + r) * table.columns
        for j in range(0, table.columns, LANES):
            centre: Line = load(table.rounded, j)
            if is_double:
                cells: Wide = load_first(as_doubles(table.cells), start + j, table.columns - j)
                gaps: Line = narrow(cells - widen(centre))
            else:
                gaps = load_narrowed(as_singles(table.cells), start + j, table.columns - j) - centre
            line: Line = rounded_cells(table, gaps, j)
            store(row_at(out, r), j, line)
            probe += line * 0.0
    return total(probe)


@kernel
def gather(out: Matrix, table: Table, order: Ints, first: int) -> float:
    """Fill `out` with the rows from position `first` on. Return 0, or NaN if one is not finite.

    Centring comes before narrowing, so a large offset costs float32 no digits.
    """
    if not is_null(table.starts):
        return gather_sparse(out, table, order, first)
    if not DOUBLE and not is_null(table.rounded):
        if table.cell_bytes == 8:
            return gather_rounded(out, table, order, first, True)
        return gather_rounded(out, table, order, first, False)
    probe: Line = line_of(0.0)
    run: int = RUN if table.columns <= 128 else 4  # the CPU can follow only a few long rows at once
    for top in range(0, out.rows, run):
        for j in range(0, table.columns, LANES):
            centre: Wide = load_first(table.scaling, j, table.columns - j)
            factor: Wide = load_first(table.scaling, table.columns + j, table.columns - j)
            for r in range(top, min(top + run, out.rows)):
                if is_null(order):  # side by side, they do not look to the CPU like one stream
                    soon: int = (first + r + 2 * run) * table.columns + j
                    prefetch(table.cells, soon * table.cell_bytes)
                cells: Wide = dense_cells(table, row_number(order, first + r), j)
                line: Line = narrow((cells - centre) * factor)
                store(row_at(out, r), j, line)
                probe += line * 0.0
    return total(probe)
