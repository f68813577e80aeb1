"""The linear model of a blend."""

import warnings

import numpy as np

from downslope._memory import Array
from downslope._objective import Judge
from downslope.linear_model import LogisticRegression, Ridge
from downslope.neural_network._network import Layer, Network
from downslope.tabular._clock import Allotment
from downslope.tabular._networks import NetworkBag, architecture_of
from downslope.tabular._task import Task

ALPHAS = 300.0, 30.0, 3.0, 0.3, 0.03
MOST_CELLS, CELLS_PER_SECOND, FEWEST_ROWS = 4e6, 2e6, 60  # that train, times the outputs
ABSENT = -10.0  # the score of a class that no training row has


def fit_linear(task: Task, splits: list[Array], allotment: Allotment) -> list[NetworkBag]:
    """A model for each split. The rows held out choose its penalty, and its form of far values."""
    if not splits[0].any():
        return [
            _fit(task, np.arange(task.sample.size), 1.0 / task.sample.weight_unit, False, 1e-10)
        ]
    cells = min(MOST_CELLS, allotment.seconds / len(splits) * CELLS_PER_SECOND)
    most = max(FEWEST_ROWS, int(cells / (task.features.scaled_width * task.outputs)))
    chosen = np.arange(0, task.sample.size, -(-task.sample.size // most))
    if len(chosen) < task.sample.size:
        task, splits = task.only(chosen), [mask[chosen] for mask in splits]
    training = [np.flatnonzero(~mask if not mask.all() else mask) for mask in splits]
    held = [np.flatnonzero(mask if mask.any() else ~mask) for mask in splits]
    judges = [Judge(task.objective(), task.sample.only(rows)) for rows in held]

    def trial(alpha: float, is_straight: bool) -> tuple[float, list[NetworkBag]]:
        bags = [_fit(task, rows, alpha, is_straight, 1e-4) for rows in training]
        each = zip(judges, bags, held, strict=True)
        return sum(judge.loss(bag.predict(task.inputs, rows)) for judge, bag, rows in each), bags

    alpha, (lowest, best) = ALPHAS[0], trial(ALPHAS[0], False)
    for weaker in ALPHAS[1:]:
        if allotment.is_over() or not (found := trial(weaker, False))[0] < lowest:
            break
        alpha, (lowest, best) = weaker, found
    if not allotment.is_over() and (found := trial(alpha, True))[0] < lowest:
        return found[1]
    return best


def _fit(task: Task, rows: Array, alpha: float, is_straight: bool, tol: float) -> NetworkBag:
    sample, network = task.sample, Network(*architecture_of(task.features, None, (), task.outputs))
    X = (task.inputs.straight if is_straight else task.inputs.scaled).data[rows]
    y, weights = sample.targets[rows, 0], None if sample.weights is None else sample.weights[rows]
    coefs, intercepts = (
        np.zeros((max(task.classes, 1), X.shape[1])),
        np.full(max(task.classes, 1), ABSENT),
    )
    present = np.unique(y.astype(int)) if task.classes else np.zeros(1, int)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the blend judges it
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
    return NetworkBag.of([network], is_straight)
