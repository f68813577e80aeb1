"""Descent on many machines: copies of a model call `partial_fit` apart, and are averaged."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.base import clone, is_classifier

from downslope._descent.loop import is_still_falling, warn_unfinished
from downslope._descent.plan import Epoch
from downslope._descent.watch import CALLBACK, LOSS_PLATEAU, MAX_ITER, progress_bar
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

    twin, curve, reason = _travelling_twin(model, recipe.settings, resumes, seed), [], MAX_ITER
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

    with progress_bar(bool(model.verbose), epochs) as show:
        for epoch in range(epochs):
            curve.append(0.0)
            for number, jobs in enumerate(rounds, epoch * len(rounds)):
                if recipe.shape is not None:
                    twin._progress = replace(twin._progress, slowdown=rate_at(schedule, number))
                twin, summed = _one_round(twin, classes, jobs)
                twin._moments, curve[-1] = steady, curve[-1] + summed / sample.size
            show(curve[-1])
            if model.callback and model.callback(
                _adopt(copy.copy(model), twin), Epoch(epoch + 1, curve[-1], None, None)
            ):
                reason = CALLBACK
                break
            if _has_levelled(model, curve, twin._objective().unit):
                reason = LOSS_PLATEAU
                break
    if reason == MAX_ITER and model.tol is not None and not (model.warm_start or recipe.is_bold):
        shares = [
            rate_at(schedule, epoch * len(rounds) + len(rounds) // 2) for epoch in range(epochs)
        ]
        if is_still_falling(curve, shares, twin._objective().unit, True):
            warn_unfinished(epochs)
    earlier, rows = (model.loss_curve_, model.t_) if resumes else ([], 0)
    _adopt(model, twin)
    model._moments, model.stop_reason_, model.n_iter_ = seen, reason, len(curve)
    model.t_ = rows + len(curve) * sample.size
    model._progress = replace(twin._progress, slowdown=1.0, rows=model.t_)
    model.loss_curve_, model.loss_, model.best_loss_ = (
        earlier + curve,
        curve[-1],
        min(earlier + curve),
    )


def _has_levelled(model: Any, curve: list[float], unit: float) -> bool:
    """Only by the user's own patience: left to us, the schedule runs its course."""
    if (
        model.tol is None
        or model.n_iter_no_change == "auto"
        or len(curve) <= model.n_iter_no_change + 1
    ):
        return False
    recent = int(model.n_iter_no_change) + 1
    return bool(min(curve[-recent:]) > min(curve[:-recent]) - model.tol * unit)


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
    """Take all that the twin has learnt, and none of its settings."""
    own = {*model.get_params(deep=False), "_class_factors"}
    vars(model).pop("path_", None)
    vars(model).update({name: value for name, value in vars(twin).items() if name not in own})
    return model
