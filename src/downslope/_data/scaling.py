"""Column statistics, and the centre and scale that a model keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from downslope._data.rows import FLOPS_PER_CELL, Rows
from downslope._fields import Fields
from downslope._memory import Array, lanes, require_memory, round_up
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.statistics import FILLED, REACH, SQUARES, SUM, SUMS, column_sums

SLAB_CELLS = 2**17  # summed by one thread, so the order of the sums depends on the shape alone
ROUNDING_NOISE = 4 * np.finfo(np.float64).eps
SAFE_EXPONENT = 400  # numbers within 2 ** +-this can be squared and summed
ROUNDED_EXPONENT = 40  # a column of a scale within 2 ** +-this is far from float32's limits
DRIFT = 0.1  # of a standard deviation; statistics that have moved less leave the scaling alone


def hypot(a: Array, b: Array | float) -> Array:
    """NumPy vectorises the size of a complex number, and so it takes a tenth of np.hypot's time."""
    both = np.empty(a.shape, complex)
    both.real, both.imag = a, b
    return np.asarray(np.abs(both))


@dataclass(frozen=True)
class Moments:
    weight: float
    mean: Array
    spread: Array  # the standard deviation; exactly 0 for a constant column
    density: Array | None = None  # the share of the weight on cells that are not 0, if it is known

    def merged(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        old, new = self.weight / weight, other.weight / weight
        gap = other.mean - self.mean
        within = hypot(old**0.5 * self.spread, new**0.5 * other.spread)
        spread, density = hypot(within, (old * new) ** 0.5 * gap), None
        if self.density is not None and other.density is not None:
            density = self.density + new * (other.density - self.density)
        return _moments(weight, self.mean + new * gap, spread, density)

    def spread_about(self, centre: Array | float) -> Array:
        """The root of the mean squared distance from it."""
        return hypot(self.spread, self.mean - centre)

    def mapped(self, change: Callable[[Array], Array]) -> Moments:
        """Without the density, which a linear model needs only for the rows at hand."""
        return Moments(self.weight, change(self.mean), change(self.spread))

    def saved(self, name: str) -> dict[str, Any]:
        both = np.array([self.mean, self.spread])
        return {name: both, f"{name}.weight": float(self.weight), f"{name}.density": self.density}

    @classmethod
    def restored(cls, fields: Fields, name: str, columns: int) -> Self:
        mean, spread = fields.array(name, 2, columns)
        density = fields.array(f"{name}.density", columns) if f"{name}.density" in fields else None
        return cls(fields.take(f"{name}.weight", float), mean, spread, density)


def _moments(weight: float, mean: Array, spread: Array, density: Array | None) -> Moments:
    spread = np.where(spread > ROUNDING_NOISE * np.abs(mean), spread, 0.0)
    return Moments(weight, mean, spread, density)


def moments_of(rows: Rows, weights: Array | None, name: str, weight_unit: float = 1.0) -> Moments:
    """The weighted mean and spread of each column. Raises if a cell is not finite."""
    require_memory(8 * 4 * SUMS * rows.columns, f"A model of {rows.columns:,} columns")
    # Sums are taken about the heaviest row, so that an offset cancels before anything is squared.
    pivot = rows.row(0 if weights is None else int(weights.argmax()))
    scaling = np.array([pivot, np.ones(rows.columns)])
    sums, squares, reach, filled = _column_sums(rows, scaling, weights)
    exponents = np.frexp(reach)[1]
    if np.abs(exponents).max() > SAFE_EXPONENT:
        scaling[1] = np.ldexp(1.0, -exponents.clip(-1000, 1000))
        sums, squares, *_ = _column_sums(rows, scaling, weights)
    if not np.isfinite(squares).all():
        rows.refuse(name, f"{name} has values too far apart for float64. Rescale it.")
    weight = rows.size if weights is None else float(weights.sum())
    shift = sums / weight
    spread = np.sqrt(np.maximum(squares / weight - shift * shift, 0.0))
    mean = pivot + shift / scaling[1]
    return _moments(weight * weight_unit, mean, spread / scaling[1], filled / weight)


def _column_sums(rows: Rows, scaling: Array, weights: Array | None) -> tuple[Array, ...]:
    slab = max(256, SLAB_CELLS // rows.columns)
    if rows.is_sparse:  # each slab also costs a visit to every column
        slab = round_up(max(SLAB_CELLS, 16 * rows.columns) * rows.size // (rows.cells + 1) + 1, 256)
    slabs = np.zeros((-(-rows.size // slab), SUMS, round_up(rows.columns, lanes("float64"))))
    for where, chunk in rows.chunks(slab):
        some = None if weights is None else weights[where]
        out, threads = slabs[where.start // slab :], threads_for(FLOPS_PER_CELL * chunk.cells)
        run(column_sums, "float64", out, chunk.table(scaling), some, chunk.size, slab, threads)
    if rows.is_sparse:
        slabs = slabs.reshape(len(slabs), -1, SUMS).mT
    slabs = slabs[:, :, : rows.columns]
    if len(slabs) == 1:
        return slabs[0, SUM], slabs[0, SQUARES], slabs[0, REACH], slabs[0, FILLED]
    with np.errstate(invalid="ignore", over="ignore"):
        sums, squares, filled = (slabs[:, which].sum(0) for which in (SUM, SQUARES, FILLED))
        return sums, squares, slabs[:, REACH].max(0), filled


@dataclass(frozen=True)
class Scaler:
    """A model sees (x - centre) * factor. `scaling` holds those two rows, as kernels read them."""

    scaling: Array

    @classmethod
    def of(cls, centre: Array, scale: Array) -> Self:
        """A column with no scale, or none that can be divided by, is only centred."""
        return cls(np.array([centre, 1.0 / np.where(scale > 1e-300, scale, 1.0)]))

    @classmethod
    def identity(cls, columns: int) -> Self:
        return cls.of(np.zeros(columns), np.ones(columns))

    @property
    def centre(self) -> Array:
        return np.asarray(self.scaling[0])

    @property
    def factor(self) -> Array:
        return np.asarray(self.scaling[1])

    def apply(self, values: Array) -> Array:
        scaled = values - self.centre
        scaled *= self.factor
        return scaled

    def rounded_for(self, precision: str) -> Array | None:
        """What a kernel of this precision takes as `Table.rounded`."""
        return self._rounded if precision == "float32" else None

    @cached_property
    def _rounded(self) -> Array | None:
        """Three padded rows for quicker arithmetic, in float32: (x - centre) * factor + rest.

        The rest makes up for the centre's rounding. None if a column would still lose digits.
        """
        (centre, factor), columns = self.scaling, self.scaling.shape[1]
        size = np.abs(factor)
        if np.abs(np.log2(size)).max() > ROUNDED_EXPONENT or (np.abs(centre) > 2**24 / size).any():
            return None
        rounded = np.zeros((3, round_up(columns, lanes("float32"))), np.float32)
        rounded[:2, :columns] = self.scaling
        rounded[2, :columns] = (rounded[0, :columns] - centre) * factor
        return rounded

    def is_near(self, other: Scaler) -> bool:
        shift = np.abs(self.centre - other.centre) * other.factor
        return bool(max(shift.max(), np.abs(self.factor / other.factor - 1).max()) <= DRIFT)
