"""The step that a linear descent takes when the user gives none."""

import functools
import math

import numpy as np

from downslope._data.scaling import Moments
from downslope._memory import Array, power_of_two_within
from downslope._objective import Objective
from downslope.linear_model._design import SILENCED, Design
from downslope_kernels.common import losses

BATCH = 32
STREAM_DELAY = 20  # steps
ROWS, ROUNDS, SETTLED = 1024, 6, 0.03  # of the power method
# The log loss bends by 1/4 at most, and far less once it fits. Its slope is bounded, so a step that
# is too bold at first does no lasting harm.
LOG_LOSS_BEND = 0.1
LEAST_INTERCEPT_STEP = 0.1  # as a share of Newton's


def bend_of(objective: Objective) -> float:
    if objective.loss.kind == losses.HINGE and objective.is_smooth:
        return 2.0
    return LOG_LOSS_BEND if objective.loss.kind == losses.LOGISTIC else 1.0


def automatic_rate(
    design: Design, moments: Moments, stream: Moments | None, bend: float, l2: float, batch: int
) -> float:
    """One over the curvature that a batch meets: that of all the rows, plus its own noise.

    An instalment that is blander than its `stream`, as an empty document is, gets no longer step.
    """
    scaler, part = design.scaler, design.some_rows(ROWS)
    squares = np.square(moments.spread_about(scaler.centre) * scaler.factor)
    row_square = float(squares.sum() + design.factors[-1])
    flat = Design(design.sample, scaler, bool(design.factors[-1]), SILENCED)
    size, noise = len(design.factors), row_square / batch if batch < design.size else 0.0
    direction, steepest = _draws(2 * power_of_two_within(size))[:, :size], math.sqrt(size)
    slopes = flat.slopes(Objective.for_labels(losses.SQUARED, 1).loss, part)
    for done in range(ROUNDS):
        direction, last = slopes(direction / (steepest or 1.0))[1], steepest
        steepest = math.sqrt(np.square(direction).sum())
        if done >= 2 and steepest - last < SETTLED * (last + noise):
            break
    curvature = max(steepest, row_square / size) + noise
    if stream is not None:
        curvature = max(curvature, float(np.square(stream.spread * scaler.factor).sum()) / batch)
    return 1.0 / (bend * curvature + l2 or 1.0)


def intercept_gain(rate: float, objective: Objective, batch: int, rows: float) -> float:
    """Keeps the intercept's step within bounds, which are lower for a batch of few rows.

    Many columns make the rate small, when the intercept of a rare class has far to go. A
    regressor's starts at its first targets, and so follows the mean of a stream's `rows` so far.
    """
    step, most = bend_of(objective) * rate, _steadiness(batch)
    wanted = min(max(step, LEAST_INTERCEPT_STEP * most), most)
    return (wanted if objective.scaler is None else max(wanted, batch / rows)) / step


def stream_delay(objective: Objective, batch: int) -> int:
    """The steps after which a stream's rate has fallen by a root of two. Labels have bounded
    slopes, so a few rows at a time can bear the rate for longer."""
    return round(STREAM_DELAY / (_steadiness(batch) if objective.scaler is None else 1.0))


def trust_in(rows: float) -> float:
    """The share of the rate that a stream gets. A column that has hardly varied in its first few
    rows would be scaled far up, and given a coef that took thousands of steps to undo."""
    return min(rows / BATCH, 1.0) ** 2


def _steadiness(batch: int) -> float:
    """The noise of a usual batch's gradient, over that of this one's."""
    return math.sqrt(min(batch / BATCH, 1.0))


@functools.lru_cache(maxsize=4)
def _draws(size: int) -> Array:
    return np.random.default_rng(0).standard_normal((1, size))
