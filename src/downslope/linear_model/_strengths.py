"""The penalty of a linear descent, and what "auto" makes of it. docs/linear.md has the reasons."""

from typing import NamedTuple

import numpy as np

from downslope._data.rarity import MANY, RARE
from downslope._data.scaling import Moments
from downslope._objective import Objective
from downslope_kernels.common import losses

ALPHA = 1e-4
LONG_ROW = 10.0  # a squared length; TF-IDF's is 1
RAREST = 0.01  # the share of the rows below which a word gets no longer step


class Words(NamedTuple):
    """What changes on text. The defaults change nothing."""

    alpha_share: float = 1.0  # for the log loss with L2; L1 is best left strong
    rarest_variance: float = 0.0

    @classmethod
    def of(cls, moments: Moments, earlier: Moments | None) -> Words:
        """From the rows at hand. They may be few, so `earlier` ones give the number of words."""
        assert moments.density is not None
        words = np.count_nonzero((earlier or moments).spread > 0)
        if words < MANY or not 0 < (filled := float(moments.density.sum())) < RARE * words:
            return cls()
        with np.errstate(over="ignore"):
            length = float(np.square(moments.spread_about(0.0)).sum())
        return cls(min(max(length, 1.0) / LONG_ROW, 1.0), RAREST * min(length / filled, 1.0))


class Strengths(NamedTuple):
    l1: float
    l2: float
    floor: float = 0.0  # what is added to each column's variance, before it is scaled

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

    def scaled(self, objective: Objective, rarest_variance: float) -> Strengths:
        """For scaled targets."""
        stretch = objective.target_scale
        l1, l2 = self.l1 * stretch / objective.unit, self.l2 * stretch / objective.unit * stretch
        return Strengths(l1, l2, l2 + rarest_variance)
