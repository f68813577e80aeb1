"""Chooses how to solve a least-squares problem, and iterates on those too wide to factor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from downslope._data.coordinates import scaler_for
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.watch import MAX_ITER, SMALL_GRADIENT, SOLVED
from downslope._memory import Array
from downslope._objective import Objective
from downslope.linear_model._by_rows import cost_by_rows, solve_by_rows
from downslope.linear_model._curvature import PYTHON_COST
from downslope.linear_model._design import SILENCED, design_of
from downslope.linear_model._forward import row_cost
from downslope.linear_model._newton import minimise
from downslope.linear_model._normal_equations import solve_directly
from downslope.linear_model._penalty import Penalty
from downslope_kernels.common.losses import SQUARED

# Up to the first, columns are always factored. Past the second, only if the rows are as many.
FEW_COLUMNS, MANY_COLUMNS = 200, 5000
SPARSE_BALANCE = 1000  # a factorisation's cubed columns for each stored cell that iterations read
RAW_TOL = 1e-6  # on a tall table, scaled steps do the rest far sooner, and stray about 1e-8
ROWS_PER_SCALED_COLUMN = 8
TRIAL_SHARE = 0.25  # of the cost of solving by rows, which iterations may spend first
FEW_ITERATIONS = 2000  # a budget so small would not repay a change of steps


class Task(NamedTuple):
    l2: float  # on the mean of half the squared errors
    intercept: bool
    positive: bool
    tol: float
    max_iter: int


class Solution(NamedTuple):
    coefs: Array  # (targets, columns)
    intercepts: Array
    rank: int | None
    iterations: int = 1
    reason: str = SOLVED


def least_squares(sample: Sample, task: Task) -> Solution:
    columns, _, cells, is_sparse = sample.shape
    is_wide = columns > max(FEW_COLUMNS, sample.size)
    may_turn = is_wide and isinstance(sample, Sample) and not task.positive
    if may_turn and (solution := _wide(sample, task)):
        return solution
    iterates = is_sparse and columns**3 > FEW_COLUMNS**3 + SPARSE_BALANCE * cells
    if is_wide and not is_sparse:
        iterates = columns > MANY_COLUMNS
    if iterates:
        solution = _iteratively(sample, task, task.max_iter)
        if solution.reason != MAX_ITER or columns > MANY_COLUMNS:
            return solution
    return Solution(*solve_directly(sample, task.l2, task.intercept, task.positive))


def _wide(sample: Sample, task: Task) -> Solution | None:
    """By the rows, if that is reliable. Sparse ones first get the iterations that a part of its
    cost would buy: TF-IDF needs a few dozen, but counts of words a thousand."""
    if (rows := sample.rows).is_sparse:
        pass_cost = sample.shape.targets * (sample.size * row_cost(rows, 1) + PYTHON_COST)
        passes = TRIAL_SHARE * cost_by_rows(sample, task.l2) / pass_cost
        if passes >= task.max_iter:
            return None
        solution = _iteratively(sample, task, int(passes))
        if solution.reason != MAX_ITER:
            return solution
    found = solve_by_rows(sample, task.l2, task.intercept)
    return found and Solution(*found)


def _iteratively(sample: Sample, task: Task, most: int) -> Solution:
    """With a penalty, it gives up on a target after `most` of the task's iterations."""
    scaler = scaler_for(sample.input_moments(), task.intercept, task.l2)
    moments = sample.target_moments()
    outputs = Scaler.of(moments.mean * task.intercept, moments.spread)
    loss = Objective.for_labels(SQUARED, 1).loss
    design = design_of(sample.only_targets([0]), scaler, False, SILENCED)
    penalty, size = Penalty.of(design.factors, 0.0, task.l2, task.positive), len(design.factors)
    zeros, thetas, iterations, reason = np.zeros((1, size)), [], 0, SMALL_GRADIENT
    slopes = design.slopes(loss)

    def curve(theta: Array) -> Array:
        nonlocal iterations
        iterations += 1
        return np.asarray(slopes(theta[None])[1][0] + penalty.l2 * theta)

    # Steps in raw units stay among the mixes of the rows, where the shortest answer lies.
    scales = design.scales
    raw_steps = np.square(scales / (scales.max() or 1.0)).clip(min=1e-30)
    raw_tol = max(task.tol, RAW_TOL * (sample.size > 2 * size))
    turns = []
    for steps, count in _turns(scales, sample.size, task):
        turns += [(steps, min(count, most))] * (most > 0)
        most -= count
    for target, scaling in enumerate(outputs.scaling.T):
        aimed = design_of(sample.only_targets([target]), scaler, False, Scaler(scaling[:, None]))
        if task.positive:
            optimum = minimise(aimed, loss, penalty, zeros, task.tol, task.max_iter)
            theta, failed = optimum.theta[0], optimum.reason == MAX_ITER
            iterations += optimum.iterations
        else:
            side, theta, failed = -aimed.slopes(loss)(zeros)[1][0], np.zeros(size), True
            if task.l2 == 0:
                failed = not _conjugate(curve, side, theta, raw_steps, raw_tol, task.max_iter // 2)
            if failed or raw_tol > task.tol:
                tries = (_conjugate(curve, side, theta, steps, task.tol, n) for steps, n in turns)
                failed = not any(tries)
        thetas.append(theta)
        reason = MAX_ITER if failed else reason
    coefs, intercepts = design.to_raw(np.array(thetas) / outputs.factor[:, None])
    return Solution(coefs, intercepts + outputs.centre, None, max(1, iterations), reason)


def _turns(scales: Array, rows: int, task: Task) -> list[tuple[Array | float, int]]:
    """The steps to try in turn, on the scaled problem, and each one's share of the iterations.

    On a wide table the penalty alone curves most directions, and all alike unless the columns are
    scaled. So if scaling them all proves slow, as on counts of words, only the largest stay scaled.
    """
    if not task.l2 or task.max_iter < FEW_ITERATIONS or np.count_nonzero(scales) <= rows:
        return [(1.0, task.max_iter)]
    floor = np.sort(scales)[-1 - rows // ROWS_PER_SCALED_COLUMN]
    first, second = task.max_iter // 16, task.max_iter // 4
    eased = np.square(np.minimum(scales / floor, 1.0))
    return [(1.0, first), (eased, second), (1.0, task.max_iter - first - second)]


def _conjugate(
    curve: Callable[[Array], Array], side: Array, theta: Array, steps: Any, tol: float, most: int
) -> bool:
    """Move theta until curve(theta) is `side`, by conjugate gradients. Say whether it got there.

    SciPy's solver spends longer in its wrappers than a pass over a small table takes.
    """
    rest, goal = side - curve(theta) if theta.any() else side.copy(), tol**2 * (side @ side)
    direction, last = np.zeros(len(side)), 1.0
    for _ in range(most):
        if rest @ rest <= goal:
            return True
        eased = rest * steps
        size = rest @ eased
        direction, last = eased + size / last * direction, size
        change = curve(direction)
        length = size / (direction @ change)
        theta += length * direction
        rest -= length * change
    return False
