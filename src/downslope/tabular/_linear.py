"""The linear model of a blend."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from downslope._memory import Array
from downslope._objective import Judge
from downslope.linear_model import LogisticRegression, Ridge
from downslope.neural_network._network import Layer, Network
from downslope.tabular._clock import Allotment
from downslope.tabular._networks import NetworkBag, design_of
from downslope.tabular._task import Task

ALPHAS = 300.0, 30.0, 3.0, 0.3, 0.03
MOST_CELLS, CELLS_PER_SECOND, FEWEST_ROWS = 4e6, 2e6, 200  # that train, times the outputs
ABSENT = -10.0  # the score of a class that no training row has


def fit_linear(task: Task, splits: list[Array], allotment: Allotment) -> list[NetworkBag]:
    """A model for each split, with the weakest penalty that still gains on the rows held out."""
    if not splits[0].any():
        return [_fit(task, np.arange(task.sample.size), 1.0 / task.sample.weight_unit, 1e-10)]
    cells = min(MOST_CELLS, allotment.seconds / len(splits) * CELLS_PER_SECOND)
    most = max(FEWEST_ROWS, int(cells / (task.features.scaled_width * task.outputs)))

    def some(mask: Array) -> Array:
        rows = np.flatnonzero(mask)
        return rows[:: -(-len(rows) // most)].copy()

    training, held = [some(~mask) for mask in splits], [some(mask) for mask in splits]
    judges = [Judge(task.objective(), task.sample.only(rows)) for rows in held]
    best, lowest = list[NetworkBag](), math.inf
    for alpha in ALPHAS:
        bags = [_fit(task, rows, alpha, 1e-4) for rows in training]
        each = zip(judges, bags, held, strict=True)
        loss = sum(judge.loss(bag.predict(task.inputs, rows)) for judge, bag, rows in each)
        if best and loss >= lowest:
            break
        best, lowest = bags, loss
        if allotment.is_over():
            break
    return best


def _fit(task: Task, rows: Array, alpha: float, tol: float) -> NetworkBag:
    sample, network = task.sample, Network(*design_of(task.features, None, (), task.outputs))
    X, y = sample.rows.data[rows], sample.targets[rows, 0]
    weights = None if sample.weights is None else sample.weights[rows]
    coefs, intercepts = (
        np.zeros((max(task.classes, 1), X.shape[1])),
        np.full(max(task.classes, 1), ABSENT),
    )
    present = np.unique(y.astype(int)) if task.classes else np.zeros(1, int)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if not task.classes:
            ridge = Ridge(alpha, tol=tol * 1e-4).fit(X, y, weights)
            coefs[0], intercepts[0] = ridge.coef_, ridge.intercept_
        elif len(present) == 1:
            intercepts[present] = 0.0
        else:
            model = LogisticRegression(alpha=alpha, tol=tol, max_iter=100).fit(X, y, weights)
            intercepts[present] = 0.0
            scored = present[-len(model.coef_) :]
            coefs[scored], intercepts[scored] = model.coef_, model.intercept_
    if task.classes == 2:
        coefs, intercepts = coefs[1:] - coefs[0], intercepts[1:] - intercepts[0]
    network.set_layers([Layer(coefs.T, intercepts)])
    return NetworkBag.of([network])
