"""A wide stream soon fills its columns, and yet each instalment holds only a few of them.

The rare columns that it lacks sit the descent out. They are left uncentred meanwhile, so that the
loss has no slope along them, and only the penalty moves their coefs.
"""

from typing import Any

import numpy as np

from downslope._data.rows import FLOPS_PER_CELL
from downslope._data.scaling import Moments
from downslope._memory import Array, require_memory
from downslope.linear_model._learners import LinearLearner
from downslope.linear_model._strengths import Strengths
from downslope_kernels.backend import run, threads_for
from downslope_kernels.linear.resting import Columns, Wear, mark_common, wear_columns


class Resting:
    """All the columns, as they were before the instalment."""

    def __init__(self, moments: Moments, coefs: Array, is_scaled: bool) -> None:
        self._weight, self._is_scaled = moments.weight, int(is_scaled)
        self._columns = _columns(*map(np.ascontiguousarray, (moments.mean, moments.spread, coefs)))
        self._threads = threads_for(FLOPS_PER_CELL * coefs.size)

    def common(self) -> Array:
        """Marks the columns that may not rest."""
        marks = np.zeros(self._columns.size, np.uint8)
        run(mark_common, "float64", marks, self._columns, self._threads)
        return marks.view(bool)

    def after(self, learner: LinearLearner, strengths: Strengths, weight: float) -> list[Any]:
        """New means, spreads and coefs, once the instalment has raised the weight to this."""
        (l1, l2, floor), steps = strengths, learner.steps_per_epoch
        pace = self._weight / weight, learner.travelled / steps, steps
        wear = Wear(*pace, l1 * learner.objective.target_scale, l2, floor, self._is_scaled)
        before = self._columns[:3]
        require_memory(sum(each.nbytes for each in before), "This model")
        out = [np.empty_like(each) for each in before]
        run(wear_columns, "float64", _columns(*out), self._columns, wear, self._threads)
        return out


def _columns(means: Array, spreads: Array, coefs: Array) -> Columns:
    return Columns(means, spreads, coefs, len(coefs), len(means))
