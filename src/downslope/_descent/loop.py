"""Epochs until a rule says stop. A descent that diverges is run again, or refused."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from downslope._descent.learner import Learner
from downslope._descent.plan import JUDGED_EPOCHS, Plan, Progress
from downslope._descent.rates import Rates
from downslope._descent.watch import CALLBACK, LOSS_PLATEAU, MAX_ITER, SMALL_GRADIENT, Watch

BACK_OFF, ATTEMPTS = 4.0, 40
# Multiples of the loss at the start. A descent may recover from a spike, but may not end on one.
HOPELESS, RUINED = 1e6, 10.0
SPENT = 0.01  # of tol: a loss on all the rows that is this small has nowhere left to fall
STILL_FALLING = 0.25  # the share of the whole fall that the second half of a descent may bring


class DivergedError(ArithmeticError):
    pass


def descend(learner: Learner, plan: Plan, progress: Progress) -> Watch:
    """Train. `progress` is left alone; the result holds the new one."""
    start = learner.state if plan.step_name else learner.state.copy()
    for _ in range(ATTEMPTS):
        try:
            return _run_epochs(learner, plan, replace(progress))
        except DivergedError as error:
            if plan.step_name:
                raise ValueError(
                    f"Training diverged {error}. The step is too large for this data. "
                    f"Lower {plan.step_name} (now {plan.rate:g}), or leave it at 'auto'."
                ) from None
        learner.state[:] = start
        progress = replace(progress, slowdown=progress.slowdown / BACK_OFF)
    raise ValueError(
        "Training diverged at every step size. Rescale X and y, or use standardize=True."
    )


def _run_epochs(learner: Learner, plan: Plan, progress: Progress) -> Watch:
    first_loss = learner.spot_loss()
    baseline = max(first_loss, learner.spot_loss(of_zeros=True), learner.unit)
    rates, strides, next_look = Rates(plan, progress, learner.steps_per_epoch), [], 0
    with Watch(learner, plan, progress) as watch:
        while rates.epochs_left > 0:
            strides.append(rates.current())
            loss = learner.run_epoch(rates.schedule(), progress)
            progress.epochs += 1
            progress.steps += learner.steps_per_epoch
            progress.rows += learner.size
            rates.epochs_left -= 1
            if not loss < HOPELESS * baseline:
                raise DivergedError(f"in epoch {len(strides)}: the loss is {loss:.3g}")
            reason = watch.record(loss)
            if reason and reason != CALLBACK and rates.slow_down():
                continue
            if reason:
                watch.reason = reason
                if reason == CALLBACK or not plan.cools_down:
                    break
                rates.cool_down()
            if learner.steps_per_epoch == 1 and loss < SPENT * plan.tol * learner.unit:
                watch.reason = LOSS_PLATEAU
                break
            due = plan.tol > 0 and plan.epochs > 1 and len(strides) >= next_look
            if due and learner.may_have_arrived(plan.tol, strides[-1]):
                if learner.has_arrived(plan.tol):
                    watch.reason = SMALL_GRADIENT
                    break
                next_look = len(strides) * 5 // 4  # each look costs an epoch
    last_loss = learner.spot_loss()
    if not (last_loss < RUINED * baseline and np.isfinite(learner.theta).all()):
        raise DivergedError(f"by its end: the loss went from {first_loss:.3g} to {last_loss:.3g}")
    ran_out = plan.warns and watch.reason == MAX_ITER
    if ran_out and _is_unfinished(watch, strides, learner.unit) and not learner.is_near_optimum():
        warn_unfinished(plan.epochs, plan.step_name)
    return watch


def _is_unfinished(watch: Watch, strides: list[float], unit: float) -> bool:
    peaked = watch.best is not None and watch.best.number <= 0.8 * len(strides)
    if peaked and len(strides) >= JUDGED_EPOCHS:
        return False
    losses = [epoch.loss for epoch in watch.epochs]
    return is_still_falling(losses, strides, unit, watch.progress.epochs == len(strides))


def is_still_falling(losses: list[float], strides: list[float], unit: float, fresh: bool) -> bool:
    """Whether the loss was falling fast at the end, with the way measured in rate and not epochs.

    A schedule flattens any curve as its rate reaches zero, so the last few epochs tell nothing.
    """
    if len(strides) < JUDGED_EPOCHS:
        return True
    way = np.cumsum(strides)
    first, halfway, last = losses[0], losses[int(np.searchsorted(way, way[-1] / 2))], losses[-1]
    if fresh:  # much of the fall came within the first epoch
        first = max(first, 0.5 * unit)
    if strides[-1] >= max(strides):  # with no fall in rate to flatter it, go by what is left too
        first = min(first, 2 * last + 0.05 * unit)
    return halfway - last > max(STILL_FALLING * (first - last), 1e-3 * unit)


def warn_unfinished(max_iter: int, step_name: str | None = None) -> None:
    message = (
        f"The loss was still falling when the budget of {max_iter} iterations ran out. "
        f"Raise max_iter{f' or {step_name}' if step_name else ''}."
    )
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
