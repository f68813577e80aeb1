"""The boosted trees of a blend."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from downslope._data.rows import Rows
from downslope._descent.plan import Vigil
from downslope._fields import Fields
from downslope._memory import Array
from downslope.ensemble._boosted import SMALL_SHARE
from downslope.ensemble._booster import Booster, Recipe
from downslope.ensemble._losses import BoostedLoss
from downslope.tabular._clock import Allotment
from downslope.tabular._effort import Effort, budget
from downslope.tabular._features import Features, Inputs
from downslope.tabular._task import Task
from downslope.tree._growth import Size
from downslope.tree._trees import Trees

LEAF_ROWS, L2, ROW_SHARE, COLUMN_SHARE = 5, 3.0, 0.7, 0.35
MANY_ROWS = 30_000  # can feed twice the leaves
# In rounds times the rate: how far a fit should be able to go, and how far past its best it looks.
REACH, PATIENCE = 20.0, 1.5
FEWEST_ROUNDS, MOST_ROUNDS, FASTEST_RATE = 30, 3000, 0.3


@dataclass(frozen=True)
class TreeBag:
    trees: Trees
    baseline: Array

    @classmethod
    def mean(cls, bags: list[Self]) -> Self:
        trees = Trees.joined([bag.trees for bag in bags])
        baseline = np.mean([bag.baseline for bag in bags], 0)
        return cls(replace(trees, values=trees.values / len(bags)), baseline)

    def predict(self, inputs: Inputs, picked: Array | None = None) -> Array:
        rows = inputs.plain if picked is None else Rows(inputs.plain.data[picked])
        return self.trees.walker.sums(rows, self.baseline, None)

    def saved(self) -> dict[str, Any]:
        return self.trees.saved() | {"baseline": self.baseline}

    @classmethod
    def restored(cls, fields: Fields, features: Features, outputs: int) -> Self:
        trees = Trees.restored(fields, features.categorical, 1)
        return cls(trees, fields.array("baseline", outputs))


def _leaves_for(task: Task) -> int:
    return 31 if task.sample.size < MANY_ROWS else 63


def _round_seconds(task: Task) -> float:
    rows, columns = task.sample.size, len(task.features.categorical)
    leaves = min(_leaves_for(task), rows / LEAF_ROWS)
    return task.outputs * (8e-5 + rows * 1e-8 + columns * (leaves * 5e-7 + rows * 1e-9))


def least_booster_seconds(task: Task) -> float:
    """Reckoned for the shortest fit that is worth making."""
    binning = len(task.features.categorical) * (1e-4 + task.sample.size * 3e-8)
    return binning + FEWEST_ROUNDS / 2 * _round_seconds(task)


def fit_booster(
    effort: Effort, task: Task, held: Array, seed: int, allotment: Allotment
) -> TreeBag:
    samples, outputs = task.split(task.inputs.plain, held), task.outputs
    rows, columns = task.inputs.plain.data.shape
    leaves, seconds = _leaves_for(task), _round_seconds(task)
    rounds = int(budget(effort.tree_seconds, rows) / seconds)
    rounds = allotment.trim(min(max(rounds, FEWEST_ROUNDS), MOST_ROUNDS), seconds)
    rate = min(max(REACH / rounds, effort.tree_rate), FASTEST_RATE)
    # Among many columns and few rows, a draw without the telling ones would split on noise.
    share = min(max(COLUMN_SHARE, 3 * columns / rows), 1.0) if columns > 4 else 1.0
    recipe = Recipe(
        rate,
        Size(leaves, None, 2, LEAF_ROWS),
        0.0,
        L2 / outputs**2 * task.sample.weight_unit,
        255,
        math.ceil(share * columns),
        ROW_SHARE,
        None,
        task.features.categorical,
        seed,
    )
    if samples[1] is None:  # too few rows to hold any out, or to sample
        rounds, size = FEWEST_ROUNDS, Size(leaves, None, 2, 1)
        recipe = recipe._replace(rate=0.1, size=size, min_share=SMALL_SHARE, l2=0.0)
        recipe = recipe._replace(max_features=columns, subsample=1.0)
    loss = BoostedLoss(task.loss, outputs, is_for_labels=bool(task.classes))
    baseline = loss.baseline(samples[0])
    starts = [np.broadcast_to(baseline, (each.size, outputs)) for each in samples if each]
    booster = Booster(recipe, loss, samples, starts, 0)
    vigil = Vigil(
        epochs=rounds,
        tol=1e-5,
        patience=max(10, PATIENCE / rate) if samples[1] else math.inf,
        stops_early=samples[1] is not None,
        verbose=False,
        scorer=None,
        callback=allotment.is_over,
    )
    booster.boost(vigil)
    return TreeBag(booster.trees(), baseline)
