"""Minimises a convex loss on a design, plus a penalty, by steps with a line search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from downslope._descent.watch import LOSS_PLATEAU, MAX_ITER, SMALL_GRADIENT
from downslope._memory import Array
from downslope.linear_model._curvature import Curvature
from downslope.linear_model._design import Design
from downslope.linear_model._penalty import Penalty
from downslope_kernels.common.losses import LOGISTIC, SOFTMAX, Loss

ROUNDING = 4 * np.finfo(np.float64).eps
EXHAUSTED = 1e-18  # of the objective: a promise this small may be the gradient's own rounding
SUFFICIENT, TRIALS = 1e-4, 40  # Armijo's share of the promised fall
PROMISE = 0.01  # of tol: the share of the objective that a step may still promise, at the end
LONGEST = 100.0  # times theta; a flat stretch of the loss asks for a step of any length


class Point(NamedTuple):
    theta: Array
    value: float
    gradient: Array  # of all but the L1 penalty


class Optimum(NamedTuple):
    theta: Array
    last_step: Array
    iterations: int
    reason: str


def minimise(
    design: Design,
    loss: Loss,
    penalty: Penalty,
    theta: Array,
    tol: float,
    max_iter: int,
    report: Callable[[float], None] = lambda value: None,
) -> Optimum:
    """A small gradient alone proves nothing in a long valley, so the next step must promise little.

    With labels and no penalty the objective may fall for ever, so little has a floor.
    """
    slopes, is_log_loss = design.slopes(loss), loss.kind in (LOGISTIC, SOFTMAX)

    def evaluate(theta: Array) -> Point:
        value, gradient = slopes(theta)
        gradient += penalty.l2 * theta
        return Point(theta, value + penalty.value(theta), gradient)

    floor = 0.0 if loss.kind < LOGISTIC or penalty.l2.any() or penalty.l1.any() else 0.01
    curvature, point = Curvature(design, loss, penalty, tol), evaluate(theta)
    step = np.zeros(theta.shape)
    for iteration in range(1, max_iter + 1):
        report(point.value)
        slope = penalty.steepest(point.theta, point.gradient)
        step = curvature.step(point.theta, point.gradient, slope, point.value)
        promise, worth = -float(np.vdot(slope, step)), max(point.value, floor)
        if curvature.is_proximal:
            promise = penalty.l1_value(point.theta) - penalty.l1_value(point.theta + step)
            promise -= float(np.vdot(point.gradient, step))
        is_flat = promise <= PROMISE * tol * worth and np.abs(slope).max() <= tol
        if is_flat and curvature.has_hessian and not floor:  # then the step tells theta's error
            is_flat = np.abs(step).max() <= tol
        if is_flat or promise <= EXHAUSTED * worth:
            return Optimum(curvature.moved(point.theta, step), step, iteration, SMALL_GRADIENT)
        length = 1.0
        if iteration == 1 and is_log_loss and curvature.has_hessian and not theta[:, :-1].any():
            # From zero, a Newton step is least squares on the labels and promises their R². This
            # stretches it to Fisher's discriminant, which is usually two steps closer.
            length = 1 / max(0.25, 1 - promise / max(1, len(theta) - 1))
        elif promise > worth:  # more than there is to gain
            length = min(1.0, LONGEST * (1 + np.abs(point.theta).max()) / np.abs(step).max())
        for _ in range(TRIALS):
            trial = evaluate(curvature.moved(point.theta, length * step))
            fall = point.value - trial.value
            if fall >= SUFFICIENT * length * promise - ROUNDING * point.value:
                break
            # Towards the lowest point of the parabola that fits what is known.
            length *= max(0.1, min(0.5, 0.5 * length * promise / (length * promise - fall)))
        else:
            return Optimum(point.theta, step, iteration, LOSS_PLATEAU)
        curvature.learn(trial.theta - point.theta, trial.gradient - point.gradient, promise / worth)
        point = trial
    return Optimum(point.theta, step, max_iter, MAX_ITER)
