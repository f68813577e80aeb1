"""Rows with their targets and weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from downslope._data.rows import Rows
from downslope._data.scaling import Moments, moments_of
from downslope._memory import Array

FENCE = 5.0  # interquartile ranges; a normal target never goes so far


class Shape(NamedTuple):
    columns: int
    targets: int
    cells: int  # that are stored
    is_sparse: bool


@dataclass(frozen=True)
class Sample:
    rows: Rows
    targets: Array  # (rows, width) in float64: numbers, 0s and 1s, or the numbers of classes
    weights: Array | None = None  # with a mean of 1 over the rows that have any
    weight_unit: float = 1.0  # what the user gave for a weight of 1
    picked: Array | None = None  # the rows that count; None if all do

    @classmethod
    def of(cls, rows: Rows, targets: Array, weights: Array | None) -> Self:
        targets = np.asarray(targets, np.float64, order="C").reshape(rows.size, -1)
        if weights is None:
            return cls(rows, targets)
        heaviest, picked = float(weights.max()), np.flatnonzero(weights)
        weights = weights / heaviest
        mean = float(weights[picked].mean())
        subset = None if len(picked) == rows.size else picked
        return cls(rows, targets, weights / mean, heaviest * mean, subset)

    @property
    def size(self) -> int:
        return self.rows.size if self.picked is None else len(self.picked)

    @property
    def shape(self) -> Shape:
        rows = self.rows
        return Shape(rows.columns, self.targets.shape[1], rows.cells, rows.is_sparse)

    @cached_property
    def weight(self) -> float:
        return self.size if self.weights is None else float(self.pick(self.weights).sum())

    @property
    def given_weight(self) -> float:
        """The sum of the weights, in the user's units."""
        return self.weight * self.weight_unit

    @property
    def heaviest(self) -> int:
        return 0 if self.weights is None else int(self.weights.argmax())

    def class_totals(self) -> Array:
        weights = None if self.weights is None else self.pick(self.weights)
        return np.bincount(self.pick(self.targets)[:, 0].astype(np.intp), weights)

    def pick(self, values: Array) -> Array:
        return values if self.picked is None else values[self.picked]

    def only(self, positions: Array) -> Self:
        return replace(self, picked=positions if self.picked is None else self.picked[positions])

    def judged(self) -> Sample:
        """With a row for each target, where a row here has several."""
        return self

    def only_targets(self, which: list[int]) -> Self:
        return replace(self, targets=self.targets.take(which, 1))

    def tamed(self) -> Self:
        """With wild targets clipped to a fence, some way beyond the middle ones."""
        weights = None if self.weights is None else self.pick(self.weights)
        shares = [
            0.25,
            0.75,
            0.02,
            0.98,
        ]  # the second pair is for a target that is mostly one value
        cuts = np.quantile(
            self.pick(self.targets), shares, 0, method="inverted_cdf", weights=weights
        )
        low, high = np.where(cuts[0] < cuts[1], cuts[:2], cuts[2:])
        margin = np.where(low < high, FENCE * (high - low), np.inf)
        return replace(self, targets=self.targets.clip(low - margin, high + margin))

    def plain(self) -> Self:
        """With rows that kernels can read."""
        return self if self.rows.is_plain else replace(self, rows=self.rows.plain())

    def input_moments(self) -> Moments:
        return moments_of(self.rows, self.weights, "X", self.weight_unit)

    def target_moments(self) -> Moments:
        return moments_of(Rows(self.targets), self.weights, "y", self.weight_unit)
