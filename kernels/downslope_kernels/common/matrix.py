"""Views of matrices. Rows in memory are padded to whole Lines, so no loop has a ragged tail."""

from typing import NamedTuple

from downslope_kernels.dialect import (
    LANES,
    Floats,
    at,
    inline,
    kernel,
    line_of,
    store,
    transpose_square,
)


class Matrix(NamedTuple):
    """Cell (r, j) is data[r * row_step + j * column_step]."""

    data: Floats
    rows: int
    columns: int
    row_step: int
    column_step: int


class Span(NamedTuple):
    first: int
    size: int


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@inline
def share(count: int, grain: int, part: int, parts: int) -> Span:
    """One of `parts` near-equal runs of `count` things, cut only at multiples of `grain`."""
    if parts == 1:
        return Span(0, count)
    grains: int = (count + grain - 1) // grain
    first: int = min(count, (grains * part + parts // 2) // parts * grain)
    return Span(first, min(count, (grains * (part + 1) + parts // 2) // parts * grain) - first)


@inline
def row_at(m: Matrix, r: int) -> Floats:
    return at(m.data, r * m.row_step)


@inline
def shifted(m: Matrix, offset: int) -> Matrix:
    return Matrix(at(m.data, offset), m.rows, m.columns, m.row_step, m.column_step)


@inline
def transposed(m: Matrix) -> Matrix:
    return Matrix(m.data, m.columns, m.rows, m.column_step, m.row_step)


@inline
def rows_of(m: Matrix, first: int, count: int) -> Matrix:
    """`count` rows from `first` on, or as many as are left."""
    rows: int = min(count, m.rows - first)
    return Matrix(row_at(m, first), rows, m.columns, m.row_step, m.column_step)


@inline
def columns_of(m: Matrix, first: int, count: int) -> Matrix:
    return transposed(rows_of(transposed(m), first, count))


@inline
def flip(target: Matrix, source: Matrix) -> None:
    """Copy the transpose."""
    height: int = target.rows & -LANES
    width: int = target.columns & -LANES
    for r in range(0, height, LANES):
        for j in range(0, width, LANES):
            square: Floats = at(row_at(source, j), r)
            transpose_square(at(row_at(target, r), j), target.row_step, square, source.row_step)
    for r in range(target.rows):
        for j in range(width if r < height else 0, target.columns):
            row_at(target, r)[j] = row_at(source, j)[r]


@kernel
def clear_cells(cells: Floats, count: int) -> None:
    for j in range(0, count, LANES):
        store(cells, j, line_of(0.0))
