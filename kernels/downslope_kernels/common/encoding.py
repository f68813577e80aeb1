"""From rows of cells to scaled numbers, then flags for the missing ones, then one-hot levels."""

from typing import NamedTuple

from downslope_kernels.common.elementary import log
from downslope_kernels.common.matrix import Matrix, Span, row_at, share
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Ints,
    as_doubles,
    as_singles,
    entry,
    inline,
    kernel,
    line_of,
    prange,
    prefetch,
    total,
)

STRAIGHT = 4.0
FARTHEST = 10.0
ROWS_AHEAD = 24


class Recipe(NamedTuple):
    sources: Ints  # the column of each number, then of each flag, then of each level
    numbers: int
    flags: int
    hot: int
    centres: Doubles
    scales: Doubles
    reaches: Doubles
    levels: Ints
    is_straight: bool  # whether far numbers keep their distance, up to their reach


class Sheet(NamedTuple):
    cells: Bytes
    cell_bytes: int  # 4 for float32, 8 for float64
    columns: int


@inline
def write_cell(out: Sheet, offset: int, value: float) -> None:
    if out.cell_bytes == 8:
        as_doubles(out.cells)[offset] = value
    else:
        as_singles(out.cells)[offset] = value


@kernel
def squashed(size: float) -> float:
    """From STRAIGHT on it grows as a logarithm, and ends at FARTHEST."""
    tail: float = total(log(line_of(min(size, 1e9) - STRAIGHT + 1.0))) / LANES
    return min(STRAIGHT + tail, FARTHEST)


@inline
def encoded(recipe: Recipe, cell: float, k: int) -> float:
    z: float = (cell - recipe.centres[k]) / recipe.scales[k]
    if abs(z) <= (recipe.reaches[k] if recipe.is_straight else STRAIGHT):
        return z
    if z != z:
        return 0.0
    size: float = recipe.reaches[k] if recipe.is_straight else squashed(abs(z))
    return size if z > 0.0 else -size


@inline
def source_cell(cells: Matrix, r: int, column: int) -> float:
    if cells.column_step != 1:  # the CPU cannot follow many columns at once
        prefetch(row_at(cells, r + ROWS_AHEAD), column * cells.column_step)
    return row_at(cells, r)[column * cells.column_step]


@inline
def encode_cells(out: Sheet, cells: Matrix, recipe: Recipe, mine: Span) -> None:
    levels_at: int = recipe.numbers + recipe.flags
    for r in range(mine.first, mine.first + mine.size):
        for k in range(recipe.numbers):
            cell: float = source_cell(cells, r, recipe.sources[k])
            write_cell(out, r * out.columns + k, encoded(recipe, cell, k))
        for k in range(recipe.numbers, levels_at):
            cell = source_cell(cells, r, recipe.sources[k])
            write_cell(out, r * out.columns + k, 1.0 if cell != cell else 0.0)
        for k in range(levels_at, levels_at + recipe.hot):
            is_hot: bool = source_cell(cells, r, recipe.sources[k]) == recipe.levels[k - levels_at]
            write_cell(out, r * out.columns + k, 1.0 if is_hot else 0.0)


@kernel
def encode_span(out: Sheet, cells: Matrix, recipe: Recipe, mine: Span) -> None:
    if cells.column_step == 1:  # as a constant, this saves a fifth of the time
        by_row: Matrix = Matrix(cells.data, cells.rows, cells.columns, cells.row_step, 1)
        encode_cells(out, by_row, recipe, mine)
    else:
        encode_cells(out, cells, recipe, mine)


@entry
def encode_rows(out: Sheet, cells: Matrix, recipe: Recipe, threads: int) -> None:
    for thread in prange(threads):
        encode_span(out, cells, recipe, share(cells.rows, 1, thread, threads))
