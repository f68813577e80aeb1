"""Chooses each step, buying as much of the Hessian as has been paid for.

L-BFGS corrects a first guess at the curvature. That guess is a Hessian, from a sample of the rows
that doubles each time. A new one is taken once the passes since the last have cost as much, unless
the end is too near to repay it. So a narrow problem gets Newton's method, a very wide one is
Hessian-free, and neither spends more than about half its time on the wrong thing. Classes that
are too many for one Hessian get one each.

An L1 penalty gets proximal Newton steps if the whole Hessian is affordable, and otherwise L-BFGS
within one orthant at a time (Andrew and Gao, 2007).
"""

import math
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from downslope._memory import Array, round_up
from downslope.linear_model._design import Design
from downslope.linear_model._forward import LINE
from downslope.linear_model._penalty import Penalty
from downslope.linear_model._secants import Secants
from downslope_kernels.backend import run
from downslope_kernels.common.losses import HINGE, HUBER, LOGISTIC, SOFTMAX, Loss
from downslope_kernels.linear.coordinates import sweep_coordinates

LARGEST_HESSIAN = 5000  # parameters
ROWS_PER_PARAMETER = 10  # in the first sample
PYTHON_COST = 6e6  # of any pass, in the units of `row_cost`
CREDIT, PROXIMAL_CREDIT = 4, 100  # the passes that a first Hessian may cost
# A whole Hessian that costs so few passes is kept for when a step has promised so small a share of
# the objective, or for after so many steps. Two more steps then give about nine digits.
CHEAP, NEAR, PATIENCE = 5, 1e-3, 5
FINISH = 2  # the passes that are left even with the best Hessian
JITTER = 1e-12  # of the diagonal; redundant columns leave the Hessian singular
SWEEP_CELLS = 1e8
FLATNESS = 0.07  # times a class's share of the objective: how a column's spread counts as curvature


class Curvature:
    def __init__(self, design: Design, loss: Loss, penalty: Penalty, tol: float) -> None:
        self._design, self._loss, self._penalty = design, loss, penalty
        self._outputs = len(loss.outputs)
        self._size = self._outputs * len(design.factors)
        self._secants = Secants(self._size)
        self._factors: list[Array] = []
        self._flattens = loss.kind in (LOGISTIC, SOFTMAX) and bool(penalty.l2.any())
        self._is_final = False  # whether another Hessian would be the same as this one
        self._promises: list[float] = []
        self._pass_cost = design.pass_cost(self._outputs) + 3000 * self._size + PYTHON_COST
        self._credit = CREDIT * self._pass_cost
        self._row_cost = math.inf
        is_split = loss.kind == SOFTMAX and self._size > LARGEST_HESSIAN and penalty.is_smooth
        self._blocks = self._outputs if is_split else 1
        side = self._side = self._size // self._blocks
        if not penalty.positive and self._size * side <= LARGEST_HESSIAN**2:
            self._row_cost = self._blocks * design.gram_cost(self._outputs // self._blocks)
        self._rows = max(ROWS_PER_PARAMETER * side, int(self._pass_cost / self._row_cost / 4))
        affordable = self._cost(design.size) <= PROXIMAL_CREDIT * self._pass_cost
        # A loss that bends only in places needs the secants, which proximal steps do not use.
        self.is_proximal = affordable and not penalty.is_smooth and loss.kind not in (HINGE, HUBER)
        self._polishes = self._cost(design.size) <= CHEAP * (self._pass_cost + 2 * PYTHON_COST)
        self._goal = min(max(tol, 1e-8), 1) ** 2  # about what the last step will promise

    @property
    def has_hessian(self) -> bool:
        return len(self._factors) == 1

    def _cost(self, rows: int) -> float:
        factoring = (self._side + 1500) * self._side * self._size + 2 * PYTHON_COST
        return min(rows, self._design.size) * self._row_cost + factoring

    def learn(self, move: Array, change: Array, promise: float) -> None:
        self._secants.add(move, change)
        self._promises.append(promise)
        self._credit += self._pass_cost

    def _passes_left(self) -> float:
        """If the last few steps are a guide."""
        recent = self._promises[-3:]
        if len(recent) < 2 or recent[-1] >= recent[0]:
            return math.inf
        pace = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
        return math.log(recent[-1] / self._goal) / pace

    def moved(self, theta: Array, step: Array) -> Array:
        new = theta + step
        if not (self._penalty.is_smooth or self.is_proximal):
            new[(new * theta < 0) & self._penalty.kinked] = 0.0
        return new

    def step(self, theta: Array, gradient: Array, slope: Array, value: float) -> Array:
        if self.is_proximal:
            return self._proximal_step(theta, gradient, 1e-3 * float(np.abs(slope).max()))
        first_guess = partial(self._first_guess, value)
        if not self._penalty.is_smooth:
            held = (theta == 0) & self._penalty.kinked
            step = self._secants.within(~(held & (slope == 0))).step(slope, first_guess)
            return np.where(held & (step * slope >= 0), 0.0, step)
        budget = min(self._credit, self._pass_cost * (self._passes_left() - FINISH) / 2)
        if self._polishes and self._promises and self._promises[-1] < NEAR:
            self._polishes, self._rows, budget = False, self._design.size, math.inf
        elif self._polishes and self._factors and len(self._secants) < PATIENCE:
            budget = 0.0
        if self._cost(self._rows) <= budget and not self._is_final:
            varies = self._loss.kind in (LOGISTIC, SOFTMAX, HINGE)
            self._is_final = not varies and self._rows >= self._design.size
            self._factors = [_cholesky(block) for block in self._hessians(theta, self._rows)]
            self._rows, self._credit = min(2 * self._rows, self._design.size), 0.0
            self._secants.clear()
        return self._secants.step(slope, first_guess)

    def _first_guess(self, value: float, vector: Array) -> Array:
        if not self._factors:
            return self._eased(vector, value) if self._flattens and self._secants else vector
        each = zip(self._factors, vector.reshape(self._blocks, -1), strict=True)
        guess = np.array([dpotrs(factor, part, lower=1)[0] for factor, part in each])
        # Blocks alone would drift where all classes move alike, and only the penalty pulls back.
        return np.asarray(guess - guess.mean(0) if self._blocks > 1 else guess).ravel()

    def _eased(self, vector: Array, value: float) -> Array:
        """The log loss flattens as it falls, which leaves the penalty to curve rare columns."""
        diagonal = self._penalty.l2 + max(FLATNESS * value / self._outputs, JITTER)
        return (vector.reshape(self._outputs, -1) / diagonal).ravel()

    def _hessians(self, theta: Array, rows: int) -> Array:
        """The whole one, or else one for each class."""
        if self._blocks > 1:
            blocks = self._design.class_hessians(theta, rows)
        else:
            blocks = self._design.hessian(theta, rows, self._loss)
        diagonal = np.einsum("kjj->kj" if self._blocks > 1 else "kjkj->kj", blocks)
        penalty = self._penalty
        if rows < self._design.size:  # a sample may all but miss a rare column or class
            typical = np.sort(diagonal)[:, diagonal.shape[1] // 2, None]
            np.maximum(diagonal, 0.25 * typical, out=diagonal)
            diagonal *= 1 + 0.01 * self._side / rows
        diagonal += penalty.l2
        if self._loss.kind == SOFTMAX and self._blocks == 1:  # moving all classes changes nothing
            level = diagonal.mean(0) * (penalty.l1 == 0) / self._outputs
            np.einsum("kjlj->klj", blocks)[...] += level
        diagonal *= 1 + JITTER
        diagonal[diagonal < 1e-200] = 1.0
        return blocks.reshape(self._blocks, self._side, self._side)

    def _proximal_step(self, theta: Array, gradient: Array, tol: float) -> Array:
        hessian, size = (
            np.ascontiguousarray(self._hessians(theta, self._design.size)[0]),
            self._size,
        )
        point, l1 = theta.flatten(), np.tile(self._penalty.l1, self._outputs)
        slopes = np.zeros(round_up(size, LINE))
        slopes[:size] = gradient.ravel()
        sweeps = min(200, 1 + int(SWEEP_CELLS / size**2))
        for _ in range(20):
            if run(sweep_coordinates, "float64", point, slopes, hessian, l1, size, tol, sweeps, 1):
                break
            # Sweeps crawl along a valley. Solve with the signs held, and go as far as they hold.
            free = np.flatnonzero((point != 0) | (l1 == 0))
            factor, pull = (
                _cholesky(hessian[np.ix_(free, free)]),
                slopes[:size] + l1 * np.sign(point),
            )
            move = -dpotrs(factor, pull[free], lower=1)[0]
            crosses = (l1[free] > 0) & (point[free] * move < 0)
            move *= np.min(-point[free][crosses] / move[crosses], initial=1.0)
            point[free] += move
            slopes[:size] += move @ hessian[free]
        return point.reshape(theta.shape) - theta


def _cholesky(matrix: Array) -> Array:
    """The lower factor, of a matrix that rounding may have left just short of positive."""
    for power in range(-10, 3, 2):
        factor, failed = dpotrf(matrix.T, lower=1)
        if not failed:
            return np.asarray(factor)
        np.einsum("ii->i", matrix)[...] *= 1 + 10.0**power
    return np.eye(len(matrix))
