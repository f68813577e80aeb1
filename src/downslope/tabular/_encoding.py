"""From a table's cells, as its schema reads them, to columns that any model can take."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope._data.rows import FLOPS_PER_CELL, Rows
from downslope._data.schema import Schema
from downslope._fields import Fields
from downslope._memory import Array, require_memory
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.encoding import Recipe, Sheet, encode_rows
from downslope_kernels.common.matrix import Matrix

DAY = 86_400.0
CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
FEWEST_CYCLES = 1.5  # with fewer, a cycle is only a trend, and would mislead beyond the data
ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$|^(index|Unnamed: 0)$")
COMMON_SHARE = 0.05  # no one value counts for more of a column, in finding its scale
QUARTILES = np.array([0.25 + 1e-9, 0.5 - 1e-9, 0.75 - 1e-9])  # a tie goes inwards
LONGEST_REACH = 1e5
SURVEYED_ROWS, CHUNK_CELLS = 50_000, 2**20


@dataclass(frozen=True)
class Encoding:
    """The output is the numbers, then a flag for some that may be missing, then one-hot levels."""

    sources: Array  # the column that each number comes from; those of two values come last
    periods: (
        Array  # 0 for the cell itself, and else the sine of a cycle or, if negative, its cosine
    )
    centres: Array
    scales: Array
    reaches: Array  # twice as far as any scaled value lay
    flagged: Array  # among the numbers
    hot: Array  # (2, outputs): a column, and its level

    @classmethod
    def of(
        cls, rows: Rows, weights: Array | None, schema: Schema, names: Any, most_levels: int
    ) -> tuple[Self, int]:
        """Also count the numbers that have over two values. `rows` may have further columns."""
        step = -(-rows.size // SURVEYED_ROWS)
        found, hot = [], []
        for j in range(rows.columns):
            column = rows.column(j)
            if j in schema.levels:
                hot += [(j, level) for level in _common_levels(column, most_levels)]
            elif not (j < len(names) and _is_id(column, names[j])):
                for period in _periods(column) if schema.holds_dates(j) else [0.0]:
                    values = _cycle(column, period) if period else column
                    found.append((j, period, *_survey(values, weights, step)))
        table = np.array(sorted((row for row in found if row[5] > 1), key=lambda row: row[5] < 3))
        sources, periods, centres, scales, reaches, kinds, has_gaps = table.reshape(-1, 7).T.copy()
        flagged = np.flatnonzero(has_gaps * (periods == 0))
        levels = np.array(hot, np.int64).reshape(-1, 2).T.copy()
        encoding = cls(sources.astype(np.int64), periods, centres, scales, reaches, flagged, levels)
        return encoding, int((kinds > 2).sum())

    @property
    def width(self) -> int:
        return len(self.sources) + len(self.flagged) + self.hot.shape[1]

    def numbers(self, cells: Array) -> Array:
        """Unscaled, and with their gaps."""
        numbers = cells.take(self.sources, 1)
        for k in np.flatnonzero(self.periods):
            numbers[:, k] = _cycle(numbers[:, k], self.periods[k])
        return numbers

    def apply(
        self, cells: Array, dtype: Any, least_width: int = 0, *, straight: bool = False
    ) -> Array:
        """With `straight`, far values keep their distance, up to their column's reach."""
        require_memory(len(cells) * self.width * np.dtype(dtype).itemsize, "The encoded table")
        out = np.zeros((len(cells), max(self.width, least_width)), dtype)
        self.fill(out, cells, straight=straight)
        return out

    def fill(self, out: Array, cells: Array, *, straight: bool = False) -> None:
        if waves := [_cycle(cells[:, j], period) for j, period in self._cycles]:
            cells = np.column_stack([*waves, cells])
        sheet, cells = Sheet(out, out.itemsize, out.shape[1]), np.require(cells, float, "A")
        steps = (step // cells.itemsize for step in cells.strides)
        laid = Matrix(cells[:1, :1], *cells.shape, *steps)  # kernels take only contiguous arrays
        given = laid, self._recipe._replace(is_straight=straight)
        run(encode_rows, "float64", sheet, *given, threads_for(FLOPS_PER_CELL * out.size))

    @cached_property
    def _cycles(self) -> list[tuple[int, float]]:
        return [(self.sources[k], self.periods[k]) for k in np.flatnonzero(self.periods)]

    @cached_property
    def _recipe(self) -> Recipe:
        """For the cycles' waves, followed by the cells."""
        shift, is_wave = len(self._cycles), self.periods != 0
        numbers = np.where(is_wave, is_wave.cumsum() - 1, self.sources + shift)
        parts = numbers, numbers[self.flagged], self.hot[0] + shift
        scaling = self.centres, self.scales, self.reaches
        counts = len(numbers), len(self.flagged), self.hot.shape[1]
        return Recipe(np.concatenate(parts), *counts, *scaling, self.hot[1].copy(), False)

    def names(self, columns: Any, schema: Schema) -> list[str]:
        cycles = {
            sign * period: f"_{name}_{wave}"
            for name, period in CYCLES.items()
            for sign, wave in ((1, "sin"), (-1, "cos"))
        }
        numbers = zip(self.sources, self.periods, strict=True)
        names = [
            *(f"{columns[j]}{cycles.get(period, '')}" for j, period in numbers),
            *(f"{columns[j]}_missing" for j in self.sources[self.flagged]),
            *(f"{columns[j]}_{schema.levels[j][level]}" for j, level in self.hot.T.tolist()),
        ]
        seen = Counter[str]()
        for place, name in enumerate(names):
            seen[name] += 1
            names[place] += f"#{seen[name]}" * (seen[name] > 1)
        return names

    def saved(self) -> dict[str, Any]:
        return {f"encoding.{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restored(cls, given: Fields, columns: int) -> Self:
        sources = given.array("encoding.sources", None, dtype="int64")
        numbers = (
            given.array(f"encoding.{name}", len(sources))
            for name in ("periods", "centres", "scales", "reaches")
        )
        periods, centres, scales, reaches = numbers
        flagged = given.array("encoding.flagged", None, dtype="int64")
        hot = given.array("encoding.hot", 2, None, dtype="int64")
        for places, count in (sources, columns), (hot[0], columns), (flagged, len(sources)):
            if ((places < 0) | (places >= count)).any():
                raise ValueError("encoding names a column that is not there")
        if (scales <= 0).any():
            raise ValueError("encoding.scales must be positive")
        return cls(sources, periods, centres, scales, reaches, flagged, hot)


def chunks_of(rows: Rows, width: int) -> Iterator[tuple[slice, Array]]:
    """Float64 cells in any layout, few enough that their encoding, of this width, is small too."""
    for where, chunk in rows.dense_chunks(max(1, CHUNK_CELLS // max(width, rows.columns))):
        yield where, np.asarray(chunk.data, np.float64)


def cells_of(rows: Rows) -> Array:
    require_memory(8 * rows.size * rows.columns, "X as a dense table")
    cells = np.empty((rows.size, rows.columns))
    for where, some in chunks_of(rows, 1):
        cells[where] = some
    return cells


def _is_id(column: Array, name: str) -> bool:
    """Such a column says where a row lay in a file, which may be sorted by its target."""
    if not ID_NAME.search(name) or (column != np.rint(column)).any():
        return False
    return len(np.unique(column)) == len(column) > 2


def _common_levels(column: Array, most: int) -> list[int]:
    """Of two levels that cover every row, the first says no more than the second."""
    known = column[~np.isnan(column)].astype(np.intp)
    counts = np.bincount(known)
    levels = np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
    is_whole = counts[levels].sum() == len(column)
    return list(levels[1:] if is_whole and len(levels) <= 2 else levels)


def _periods(seconds: Array) -> list[float]:
    span = np.fmax.reduce(seconds) - np.fmin.reduce(seconds)
    cycles = [period for period in CYCLES.values() if span >= FEWEST_CYCLES * period]
    return [0.0, *(sign * period for period in cycles for sign in (1, -1))]


def _cycle(seconds: Array, period: float) -> Array:
    angles = seconds % abs(period) * (2 * np.pi / abs(period))
    return np.asarray((np.sin if period > 0 else np.cos)(angles).round(12))


def _survey(
    column: Array, weights: Array | None, step: int
) -> tuple[float, float, float, int, bool]:
    """A centre, a scale, a reach, the number of distinct cells, and whether some are missing.

    The first two come from quartiles of values whose shares are capped, so that neither a sentinel
    nor a flood of zeros decides them.
    """
    is_known = np.isfinite(column)
    has_gaps = not is_known.all() and bool(np.isnan(column).any())
    if not is_known.any():
        return 0.0, 1.0, 0.0, 1, has_gaps
    known = column[is_known]
    chosen: Any = slice(None)
    if step > 1:
        chosen = np.r_[: len(known) : step, known.argmin(), known.argmax()]
    if weights is None:
        values, shares = np.unique(known[chosen], return_counts=True)
    else:
        values, places = np.unique(known[chosen], return_inverse=True)
        shares = np.bincount(places, weights[is_known][chosen])

    reached = np.minimum(shares, COMMON_SHARE * shares.sum()).cumsum()
    low, centre, high = values[reached.searchsorted(QUARTILES * reached[-1])].tolist()
    scale = high / 2 - low / 2
    if scale == 0 and len(values) > 1:
        distances = np.sort(np.abs(values / 2 - centre / 2))[1:]
        scale = distances[(len(distances) - 1) // 2]
    scale = min(2 * float(scale), 1e308) or 1.0
    farthest = max(centre / 2 - values[0] / 2, values[-1] / 2 - centre / 2)
    reach = min(4 * float(farthest) / scale, LONGEST_REACH)
    return centre, scale, reach, len(values) + (has_gaps and len(values) == 1), has_gaps
