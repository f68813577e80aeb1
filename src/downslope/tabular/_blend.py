"""The members' weights, learnt from their predictions for rows that they never saw."""

import numpy as np
from scipy.optimize import minimize

from downslope._memory import Array
from downslope._objective import Judge
from downslope.tabular._task import Task

EVENNESS = 5.0  # in rows' worth of evidence, the pull towards equal weights
TOTAL_PULL = {True: 4.0, False: 1000.0}  # towards a total of 1, for classes and for numbers
MOST_CELLS = 100_000


def blend(task: Task, raws: Array, rows: Array) -> Array:
    """`raws` is (members, rows, outputs), for the sample's `rows`.

    The weights for classes may add up to more or less than 1. That total is a temperature, and
    calibrates the probabilities.
    """
    step, are_classes = -(-raws[0].size // MOST_CELLS), bool(task.classes)
    raws, judge = raws[:, ::step], Judge(task.objective(), task.sample.only(rows[::step]))
    even, pull = np.full(len(raws), 1 / len(raws)), TOTAL_PULL[are_classes]
    evidence = float(raws.shape[1])
    if not are_classes:  # so that the squared error is a log likelihood
        evidence /= max(2 * min(judge.loss(np.ascontiguousarray(raw)) for raw in raws), 1e-12)

    def objective(shares: Array) -> float:
        uneven, excess = shares - shares.mean(), shares.sum() - 1
        loss = judge.loss(np.einsum("m,mik->ik", shares, raws, order="C"))
        return float(evidence * loss + (EVENNESS * uneven @ uneven + pull * excess**2) / 2)

    bounds, options = [(0, None)] * len(even), {"ftol": 1e-10, "maxiter": 40}
    shares = minimize(objective, even, bounds=bounds, options=options).x
    return np.asarray(shares if are_classes else shares / shares.sum())
