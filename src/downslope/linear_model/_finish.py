"""Descent crawls along a narrow valley, and its loss curve then looks as if it had arrived."""

from dataclasses import replace

from downslope._blas import serial_blas
from downslope._descent.watch import MAX_ITER, SMALL_GRADIENT
from downslope.linear_model._design import Design
from downslope.linear_model._learners import LinearLearner
from downslope.linear_model._newton import minimise

LOOSE = 1.0  # the tol at which a next step may promise a hundredth of the objective
TIGHT, ITERATIONS = 1e-6, 500


def finish(learner: LinearLearner, was_brief: bool) -> str | None:
    """Take each output that is still short to its optimum. Gives a new reason to stop, if so.

    A descent that `was_brief` is known to be short.
    """
    design, outputs, reasons = learner.design, len(learner.theta), []
    loss = learner.objective.unitless().loss
    loss = loss._replace(outputs=loss.outputs[:1])
    with serial_blas(len(design.factors)):
        for output, theta in enumerate(learner.theta[:, None]):
            if outputs > 1:
                sample = replace(learner.sample, targets=1.0 * (learner.sample.targets == output))
                design = Design(sample, design.scaler, bool(design.factors[-1]))
            if not was_brief:
                probe = minimise(design, loss, learner.penalty, theta.copy(), LOOSE, 1)
                if probe.reason == SMALL_GRADIENT:
                    continue
                theta[:] = probe.theta
            optimum = minimise(design, loss, learner.penalty, theta.copy(), TIGHT, ITERATIONS)
            theta[:] = optimum.theta
            reasons.append(optimum.reason)
    if reasons:
        learner.path.append(learner.theta[None].copy())
    return MAX_ITER if MAX_ITER in reasons else next(iter(reasons), None)
