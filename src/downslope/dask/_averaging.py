"""Descent on many machines: copies of a model call `partial_fit` apart, and are averaged."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.base import clone, is_classifier

from downslope._descent.estimator import CURVES
from downslope._descent.loop import is_still_falling, warn_unfinished
from downslope._descent.plan import Epoch, Progress, Vigil
from downslope._descent.watch import MAX_ITER, Watch
from downslope._memory import Array
from downslope.dask._mixing import Hand, mixed
from downslope.dask._spread import COLUMN_FACTS, SpreadSample
from downslope_kernels.common.schedules import CONSTANT, Schedule, rate_at

LOCAL_STEPS = 2000  # between averages, at most; networks that part for longer no longer blend
FEWEST_ROUNDS = 100  # so that a schedule has enough steps to it
WARM_UP = 0.05
STEADY = 1e30  # times their weight, so that no chunk moves the statistics of all the rows


def train_in_rounds(model: Any, sample: SpreadSample, replicas: int, resumes: bool) -> None:
    recipe, seed = model._recipe(sample.size), model._resume(not resumes, False).seed
    hands = dask.persist(*mixed(sample.samples, replicas, seed))
    sizes = dask.compute(*(delayed(_rows_in)(hand) for hand in hands))
    # Averaged copies cover less ground in an epoch than one model would.
    usual = math.ceil(recipe.epochs * math.sqrt(min(replicas, sum(map(bool, sizes)))))
    epochs = usual if model.max_iter == "auto" else model.max_iter
    longest = min(
        LOCAL_STEPS * recipe.batch, -(-epochs * sample.size // (FEWEST_ROUNDS * replicas))
    )
    rounds = list(_rounds(hands, sizes, replicas, max(longest, 20 * recipe.batch)))
    total = epochs * len(rounds)
    schedule = Schedule(recipe.shape or CONSTANT, recipe.boost, 0, int(WARM_UP * total), total)

    twin = _travelling_twin(model, recipe.settings, resumes, seed)
    if recipe.shape is not None:
        twin.learning_rate = "constant"
    classes = getattr(model, "classes_", None)
    if not resumes:  # one copy draws the weights that all of them start from
        twin = delayed(_instalment)(
            twin, classes, rounds[0][0][0], slice(0, 20 * recipe.batch)
        ).compute()
    targets = None if is_classifier(model) else sample.target_moments()
    model._learn_moments((sample.input_moments(), targets), not resumes)
    seen = model._moments
    twin._moments = steady = tuple(
        each and replace(each, weight=STEADY * each.weight) for each in seen
    )

    def tell(epoch: Epoch) -> bool | None:
        return model.callback and model.callback(_adopt(copy.copy(model), twin), epoch)

    unit = twin._objective().unit
    with Watch(_Unvalidated(unit), _vigil(model, epochs, tell), Progress(seed)) as watch:
        for epoch in range(epochs):
            whole = 0.0
            for number, jobs in enumerate(rounds, epoch * len(rounds)):
                if recipe.shape is not None:
                    twin._progress = replace(twin._progress, slowdown=rate_at(schedule, number))
                twin, summed = _one_round(twin, classes, jobs)
                twin._moments, whole = steady, whole + summed
            if reason := watch.record(whole / sample.size):
                watch.reason = reason
                break
    warns = model.tol is not None and not (model.warm_start or recipe.is_bold)
    if warns and watch.reason == MAX_ITER:
        shares = [rate_at(schedule, i) for i in range(len(rounds) // 2, total, len(rounds))]
        if is_still_falling([each.loss for each in watch.epochs], shares, unit, True):
            warn_unfinished(epochs)
    rows = model.t_ if resumes else 0
    watch.progress = replace(
        twin._progress, slowdown=1.0, rows=rows + len(watch.epochs) * sample.size
    )
    _adopt(model, twin)
    model._moments, model.best_loss_ = seen, min(model.loss_curve_, default=None)
    model._record(watch)


class _Unvalidated(NamedTuple):
    """All that a Watch needs, when no epoch will be put back."""

    unit: float
    theta: Array = np.zeros(0)

    def validate(self) -> None:
        return None


def _vigil(model: Any, epochs: int, callback: Callable[[Epoch], bool | None]) -> Vigil:
    """Only the user's own patience stops it: left to us, the schedule runs its course."""
    is_patient = model.tol is None or model.n_iter_no_change == "auto"
    return Vigil(
        epochs=epochs,
        tol=model.tol or 0.0,
        patience=math.inf if is_patient else model.n_iter_no_change,
        stops_early=False,
        verbose=bool(model.verbose),
        scorer=None,
        callback=callback,
    )


def _rows_in(hand: Hand | None) -> int:
    return 0 if hand is None else len(hand.targets)


def _rounds(
    hands: Any, sizes: Any, replicas: int, longest: int
) -> Iterator[list[tuple[Delayed, slice]]]:
    """An epoch. Each group of hands is used up before the next, which may be on disk."""
    held = [(hand, size) for hand, size in zip(hands, sizes, strict=True) if size]
    for first in range(0, len(held), replicas):
        group = held[first : first + replicas]
        cuts = -(-min(size for _, size in group) // longest)
        for cut in range(cuts):
            yield [
                (hand, slice(size * cut // cuts, size * (cut + 1) // cuts)) for hand, size in group
            ]


def _travelling_twin(model: Any, settings: dict[str, Any], resumes: bool, seed: int) -> Any:
    """The rows that it will meet are already checked, weighted by class, and without names."""
    twin = copy.deepcopy(model) if resumes else clone(model).set_params(random_state=seed)
    for name in COLUMN_FACTS[1:]:
        vars(twin).pop(name, None)
    unwanted = {"callback": None, "verbose": False} | (
        {"class_weight": None} if is_classifier(model) else {}
    )
    return twin.set_params(**unwanted, **settings)


def _instalment(model: Any, classes: Any, hand: Hand, rows: slice) -> Any:
    model, (X, y, weights) = copy.deepcopy(model), hand.rows(rows)
    model.loss_curve_, model.validation_loss_curve_, model.validation_scores_ = [], None, None
    y = y[:, 0] if y.shape[1] == 1 else y
    if classes is None:
        return model.partial_fit(X, y, sample_weight=weights)
    labels = classes[y.astype(np.intp)] if y.ndim == 1 else y
    return model.partial_fit(X, labels, sample_weight=weights, classes=classes)


def _one_round(twin: Any, classes: Any, jobs: list[tuple[Delayed, slice]]) -> tuple[Any, float]:
    """The averaged model, and the summed loss."""
    shared, rows = (
        delayed(twin, traverse=False),
        np.array([job[1].stop - job[1].start for job in jobs]),
    )
    twins = dask.compute(*(delayed(_instalment)(shared, classes, *job) for job in jobs))
    summed = float(rows @ [each.loss_ for each in twins])
    twins[0]._become_mean(twins, rows)
    return twins[0], summed


def _adopt(model: Any, twin: Any) -> Any:
    """Take all that the twin has learnt, and none of its settings or its curves."""
    own = {*model.get_params(deep=False), "_class_factors", *(f"{name}_" for name in CURVES)}
    vars(model).pop("path_", None)
    vars(model).update({name: value for name, value in vars(twin).items() if name not in own})
    return model
