"""From rows of cells to scaled numbers, then flags for the missing ones, then one-hot levels."""

from typing import NamedTuple

from downslope_kernels.common.elementary import log
from downslope_kernels.common.matrix import Span, share
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Ints,
    as_doubles,
    as_singles,
    at,
    entry,
    inline,
    kernel,
    line_of,
    prange,
    total,
)

STRAIGHT = 4.0
FARTHEST = 10.0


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


@kernel
def encode_span(out: Sheet, cells: Doubles, columns: int, recipe: Recipe, mine: Span) -> None:
    levels_at: int = recipe.numbers + recipe.flags
    for r in range(mine.first, mine.first + mine.size):
        row: Doubles = at(cells, r * columns)
        for k in range(recipe.numbers):
            write_cell(out, r * out.columns + k, encoded(recipe, row[recipe.sources[k]], k))
        for k in range(recipe.numbers, levels_at):
            cell: float = row[recipe.sources[k]]
            write_cell(out, r * out.columns + k, 1.0 if cell != cell else 0.0)
        for k in range(levels_at, levels_at + recipe.hot):
            is_hot: bool = row[recipe.sources[k]] == recipe.levels[k - levels_at]
            write_cell(out, r * out.columns + k, 1.0 if is_hot else 0.0)


@entry
def encode_rows(
    out: Sheet, cells: Doubles, columns: int, recipe: Recipe, rows: int, threads: int
) -> None:
    for thread in prange(threads):
        encode_span(out, cells, columns, recipe, share(rows, 1, thread, threads))
