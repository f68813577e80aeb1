"""Dual ascent, for the classifiers that descent serves worst: those of text."""

from typing import NamedTuple

import numpy as np

from downslope._data.sample import Sample
from downslope._data.scaling import Moments
from downslope._descent.plan import Progress
from downslope._memory import Array, aligned_zeros, require_memory, round_up
from downslope._objective import Judge, Objective
from downslope.linear_model._design import Design
from downslope.linear_model._forward import CALL_COST, LINE, PAGE, predict, row_cost
from downslope.linear_model._learners import LinearLearner
from downslope.linear_model._penalty import Penalty
from downslope.linear_model._step import BATCH, bend_of
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common import links, losses
from downslope_kernels.common.schedules import Schedule
from downslope_kernels.linear import dual
from downslope_kernels.linear.dual import Ascent, ascend_dual

FEWEST_COLUMNS = 200  # with fewer, a Hessian is cheap, and Newton's method is quicker
LEAST_SPARE = 0.01  # share of a row's squared length
FAINTEST = 1e-9  # the penalty, likewise; below it the pulls are too small to find
LEAST_SLACK = 100.0  # times the L2 strength, or short rows would hold the intercept still
LAPS = 100  # in an epoch
USUAL_TOL = 1e-4


class Habits(NamedTuple):
    slack: float  # of a middling row's squared length
    restless: float  # times the mean gap: above it, a row is visited again within the epoch
    revisits: float  # that an epoch may add for each row
    share: float  # it ends at a duality gap of this share of the objective,
    fall: float  # plus this share of the first gap, since separable rows leave almost no objective


SMOOTH = Habits(0.3, 0.03, 2.0, 1e-6, 0.0)
CORNERED = Habits(0.05, 0.003, 5.0, 1e-3, 5e-4)


def suits_dual(design: Design, moments: Moments, objective: Objective, l2: float) -> bool:
    """The epochs grow with a row's squared length, over the part that other rows cannot undo.

    The penalty gives each row such a part. So do the columns beyond one for each row, and with
    those the primal steps are slow too.
    """
    if objective.scaler is not None or design.columns < FEWEST_COLUMNS:
        return False
    with np.errstate(over="ignore"):
        squares = np.sort(np.square(moments.spread_about(design.scaler.centre)))
    length, spare = squares.sum(), squares[: -design.size].sum()
    penalty = l2 * design.sample.weight / bend_of(objective)
    return bool(FAINTEST * length < penalty and length < penalty + spare / LEAST_SPARE)


class Dual(LinearLearner):
    """An epoch visits every row, and then goes round again on those that were far from settled.

    A free intercept needs the two classes' pulls in balance. It acts as one more column, whose
    penalty is centred afresh in each epoch: the method of multipliers.
    """

    def __init__(
        self, objective: Objective, design: Design, l2: float, validation: Sample | None, tol: float
    ) -> None:
        outputs, rows = len(objective.loss.outputs), design.rows
        penalty, theta = Penalty.of(design.factors, 0.0, l2), np.zeros((outputs, rows.columns + 1))
        super().__init__(objective, design, penalty, theta, validation, 1, True)
        # Counted as descent would, since a later partial_fit takes its rate from the steps so far.
        self.steps_per_epoch = 2 + self.size // BATCH
        first_row = LINE + round_up(rows.columns, LINE)
        room = round_up(first_row + dual.ROW_FIELDS * rows.size, LINE) + PAGE
        require_memory(8 * outputs * (room + 2 * self.size), "This fit")
        self._states = aligned_zeros(outputs * room, "float64").reshape(outputs, room)
        self._states[:, dual.BAR] = np.inf
        self._fields = self._states[:, first_row:][:, : dual.ROW_FIELDS * rows.size]
        self._fields[:, dual.ODDS :: dual.ROW_FIELDS] = dual.SURE
        self._queues: Array = np.empty((outputs, self.size), np.int64)
        self._unsettled = np.ones(outputs, bool)
        self._strictness = min(1.0, max(0.01, tol / USUAL_TOL))
        self._judge, self._l2 = Judge(objective, self.sample), l2
        self._scales = design.scales[:-1]
        self._habits = SMOOTH if objective.is_smooth else CORNERED
        rounding, self._gain = objective.loss.outputs[0, [losses.THRESHOLD, losses.GAIN]].tolist()
        hefts, means = design.raw_hefts(), design.implicit
        middling = float(np.median(self.sample.pick(hefts)))
        slack = float(design.factors[-1]) * max(self._habits.slack * middling, LEAST_SLACK * l2)
        self._ascent = Ascent(
            objective.loss.kind,
            rounding,
            self._gain / (l2 * self.sample.weight),
            slack,
            hefts + slack,
            None if means is None else predict(rows, means[None], np.zeros(1), links.RAW),
            0.0 if means is None else float(np.square(means).sum()),
            outputs,
            room,
            0,
        )

    def _move(self, schedule: Schedule, progress: Progress) -> float:
        states, slack = self._states, self._ascent.slack
        seed = progress.seed + progress.epochs * LAPS
        states[:, dual.ANCHORED] += slack * states[:, dual.IMBALANCE] * self._unsettled
        self._queues[:] = self.order_for(progress)
        states[:, dual.QUEUED], states[:, dual.GAP] = self.size * self._unsettled, 0.0
        self._visit(seed)
        met = self.sample.pick(self._fields[:, dual.MET :: dual.ROW_FIELDS].T)
        loss, gaps = self._judge.loss(met.copy()), states[:, dual.GAP] / self.sample.weight
        states[:, dual.BAR] = self._habits.restless * gaps
        allowance = np.full(len(states), self._habits.revisits * self.size)
        for lap in range(1, LAPS):
            allowance -= states[:, dual.KEPT]
            states[:, dual.QUEUED] = states[:, dual.KEPT] * (allowance > 0)
            if not states[:, dual.QUEUED].any():
                break
            self._visit(seed + lap)
        self._write_theta()
        gaps = self._gain * gaps + self._l2 * slack * np.square(states[:, dual.IMBALANCE])
        value = (loss + self.penalty.value(self.theta)) / len(states)
        if not progress.epochs:
            self._first_gaps = gaps
        enough = self._habits.share * value + self._habits.fall * self._first_gaps
        self._unsettled &= ~(gaps <= self._strictness * enough)
        return loss

    def _visit(self, seed: int) -> None:
        """Go once through each output's queue."""
        design, queued = self.design, self._states[:, dual.QUEUED]
        cost = row_cost(design.rows, 1)
        threads = min(int(np.count_nonzero(queued)), threads_for(cost * queued.sum()))
        fixed = design.rows.table(design.scaling), design.examples()
        step = 1 + int(CALL_COST / cost / len(queued))
        self._states[:, dual.KEPT] = 0.0
        for first in range(0, int(queued.max()), step):
            given = self._states, self._queues, *fixed, self._ascent._replace(seed=seed)
            run(ascend_dual, "float64", *given, first, first + step, threads)

    def _write_theta(self) -> None:
        design, states = self.design, self._states
        coefs, imbalance = states[:, LINE : LINE + design.columns], states[:, dual.IMBALANCE]
        if design.implicit is not None:
            coefs = coefs - imbalance[:, None] * design.implicit
        np.multiply(coefs, self._scales, out=self.theta[:, :-1])
        self.theta[:, -1] = states[:, dual.ANCHORED] + self._ascent.slack * imbalance

    def spot_loss(self, *, of_zeros: bool = False) -> float:
        """No visit can lower the dual objective, so there is no divergence to look for."""
        return 0.0

    def may_have_arrived(self, tol: float, rate: float) -> bool:
        return self.has_arrived(tol)

    def has_arrived(self, tol: float) -> bool:
        """By the duality gap, which says more than a gradient could."""
        return not self._unsettled.any()
