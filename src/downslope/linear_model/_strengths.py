"""The penalty of a linear descent, and what "auto" makes of it. docs/linear.md has the reasons."""

from typing import Any, NamedTuple

import numpy as np

from downslope._data.rarity import MANY, RARE
from downslope._data.scaling import Moments
from downslope._memory import Array
from downslope._objective import Objective
from downslope_kernels.common import losses
from downslope_kernels.linear.resting import COMMON

ALPHA = 1e-4
LONG_ROW = 10.0  # a squared length; TF-IDF's is 1
FEW_WORDS, LEAST_SHARE = 1000, 0.1  # a small vocabulary needs the whole penalty
RAREST = 0.01  # the share of the rows below which a word gets no longer step


class Words(NamedTuple):
    """What changes on text. The defaults change nothing."""

    alpha_share: float = 1.0  # for the log loss with L2; L1 is best left strong
    floor: float = 0.0  # the variance of a word that fills RAREST of the rows
    floors: Array | float = 0.0  # each column's own, which is less if it is common or small

    @classmethod
    def of(cls, at_hand: Moments, seen: Moments, words: int) -> Words:
        """`seen` is for all the rows so far, in which so many columns have varied."""
        density: Any = at_hand.density
        if words < MANY or (filled := float(density.sum())) >= RARE * words:
            return cls()
        with np.errstate(all="ignore"):
            squares = np.square(at_hand.spread_about(0.0))
            length = squares.sum()
            typical = float(np.fmin(length / filled, 1.0))  # a cell's square; 1 if there is none
            own = np.fmin(squares / density, typical)
        own *= np.abs(seen.mean) <= COMMON * seen.spread
        share = min(max(float(length) / LONG_ROW, FEW_WORDS / words, LEAST_SHARE), 1.0)
        return cls(share, RAREST * typical, RAREST * own)


class Strengths(NamedTuple):
    l1: float
    l2: float
    floor: float = 0.0  # what is added to a resting column's variance, before it is scaled

    @classmethod
    def of(
        cls, alpha: float | str, l1_share: float, objective: Objective, words: Words
    ) -> Strengths:
        """In raw units. "auto" weighs the same against the loss in any unit of y."""
        if alpha != "auto":
            return cls(l1_share * float(alpha), (1 - l1_share) * float(alpha))
        kind, spread = objective.loss.kind, objective.target_scale
        alpha = ALPHA * (words.alpha_share ** (1 - l1_share) if kind == losses.LOGISTIC else 1.0)
        l1, l2 = l1_share * alpha, (1 - l1_share) * alpha
        return cls(l1, l2 / spread) if kind == losses.ABSOLUTE else cls(l1 * spread, l2)

    def scaled(self, objective: Objective, floor: float) -> Strengths:
        """For scaled targets."""
        stretch = objective.target_scale
        l1, l2 = self.l1 * stretch / objective.unit, self.l2 * stretch / objective.unit * stretch
        return Strengths(l1, l2, l2 + floor)
