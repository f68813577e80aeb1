"""Descent crawls along a narrow valley, and its loss curve then looks as if it had arrived."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope._blas import serial_blas
from downslope._descent.loop import warn_unfinished
from downslope._descent.watch import MAX_ITER, SMALL_GRADIENT
from downslope._memory import Array
from downslope.linear_model._design import Design
from downslope.linear_model._learners import LinearLearner
from downslope.linear_model._newton import minimise
from downslope_kernels.common import losses
from downslope_kernels.common.losses import Loss

LOOSE = 1.0  # the tol at which a next step may promise a hundredth of the objective
TIGHT, ITERATIONS = 1e-6, 500
ROUNDED_TOL, MOST_WIDTHS = 3e-3, 10
NARROWEST = 0.02  # of a typical error
JUDGING_ROWS = 2000


def finish(learner: LinearLearner, was_brief: bool) -> str | None:
    """Take each output that is still short to its optimum. Gives a new reason to stop, if so.

    A descent that `was_brief` is known to be short. Under a hinge or the absolute loss, one step
    cannot tell.
    """
    design, outputs, reasons = learner.design, len(learner.theta), []
    objective = learner.objective.unitless()
    loss = objective.loss._replace(outputs=objective.loss.outputs[:1])
    with serial_blas(len(design.factors)):
        for output, theta in enumerate(learner.theta[:, None]):
            if outputs > 1:
                sample = replace(learner.sample, targets=1.0 * (learner.sample.targets == output))
                design = Design(sample, design.scaler, bool(design.factors[-1]))
            if not was_brief and loss.kind not in (losses.HINGE, losses.ABSOLUTE):
                probe = minimise(design, loss, learner.penalty, theta.copy(), LOOSE, 1)
                if probe.reason == SMALL_GRADIENT:
                    continue
                theta[:] = probe.theta
            stages = [(loss, TIGHT)] if objective.is_smooth else _roundings(design, loss, theta)
            for stage, tol in stages:
                optimum = minimise(design, stage, learner.penalty, theta.copy(), tol, ITERATIONS)
                theta[:] = optimum.theta
            reasons.append(optimum.reason)
    if reasons:
        learner.path.append(learner.theta[None].copy())
    if MAX_ITER in reasons and not learner.is_near_optimum():
        warn_unfinished(ITERATIONS)
    return MAX_ITER if MAX_ITER in reasons else next(iter(reasons), None)


def _roundings(design: Design, loss: Loss, theta: Array) -> Iterator[tuple[Loss, float]]:
    """A corner would stall the steps, so it is rounded off, ever more narrowly as theta moves."""
    part, width = design.some_rows(JUDGING_ROWS), math.inf
    for _ in range(MOST_WIDTHS):
        typical = mean = 1.0  # the hinge's margin
        if loss.kind == losses.ABSOLUTE:
            errors = np.abs(design.predict(theta, part) - part.pick(design.targets))
            mean = float(errors.mean()) or 1.0
            typical = max(float(np.median(errors)), 1e-9 * mean)
        if width < NARROWEST * typical:
            return
        width = min(0.1 * width, 0.5 * typical)
        yield _rounded(loss, width), ROUNDED_TOL * typical / mean  # outliers swell the objective


def _rounded(loss: Loss, width: float) -> Loss:
    outputs = loss.outputs.copy()
    outputs[:, losses.THRESHOLD] = width
    if loss.kind == losses.HINGE:
        return loss._replace(outputs=outputs)
    outputs[:, [losses.GAIN, losses.UNIT]] /= width
    return loss._replace(kind=losses.HUBER, outputs=outputs)
