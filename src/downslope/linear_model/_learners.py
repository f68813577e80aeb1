"""Linear models with their rows, as the training loop sees them."""

import math
from abc import abstractmethod
from functools import cached_property

import numpy as np

from downslope._data.sample import Sample
from downslope._descent.learner import Learner
from downslope._descent.pacing import pacer_for
from downslope._descent.plan import Progress
from downslope._memory import Array, aligned_zeros, round_up
from downslope._objective import Objective
from downslope.linear_model._design import Design, Slopes
from downslope.linear_model._forward import LINE, PAGE, predict, row_cost
from downslope.linear_model._penalty import Penalty, shrunk
from downslope_kernels.backend import run
from downslope_kernels.common import links
from downslope_kernels.common.schedules import Schedule, rate_at
from downslope_kernels.linear import descent
from downslope_kernels.linear.descent import Descent, Trail, descend_linear

CHUNK_ROWS = 64
NEAR = 0.02  # the share of the objective that the noise of a short descent may leave
JUDGING_ROWS = 200  # for each parameter, so that their own noise offers no such gain
RECENT, SUFFICIENT = 10, 1e-4  # a spectral step must beat the worst of this many, by this share


class LinearLearner(Learner):
    bend: float | None = None  # of the loss, if the step is ours to guard
    intercept_gain = 1.0  # its step, over the rate
    travelled = 0.0  # the sum of the scheduled rates in the last epoch

    def __init__(
        self,
        objective: Objective,
        design: Design,
        penalty: Penalty,
        theta: Array,
        validation: Sample | None,
        batch: int,
        shuffled: bool,
    ) -> None:
        super().__init__(objective, design.sample, validation, batch, shuffled)
        self.design, self.penalty = design, penalty
        self.theta = self.state = theta
        self.path: list[Array] = []  # runs of thetas
        self._every, self._epochs = 0, math.inf
        self._speed = math.inf  # the largest move in the last epoch, for each step

    def spot_rows(self) -> int:
        """An unguarded step can be ruined by one row, and be wrong on that row alone."""
        return self.size if self.bend is None else super().spot_rows()

    def keep_path(self, every: int) -> None:
        """Record theta at the start, after every so many steps, and at the end of each epoch."""
        self._every = every

    def run_epoch(self, schedule: Schedule, progress: Progress) -> float:
        before = self.theta.copy()
        if progress.epochs < self._epochs:  # the first epoch, or the first since backing off
            self.path = [before[None]]
        self._epochs = progress.epochs + 1
        with np.errstate(all="ignore"):  # a diverging model is caught by its loss
            loss = self._move(schedule, progress)
            self._speed = float(np.abs(self.theta - before).max()) / self.steps_per_epoch
        if self._every:
            self.path.append(self.theta[None].copy())
        return loss

    @abstractmethod
    def _move(self, schedule: Schedule, progress: Progress) -> float: ...

    def raw_predictions(self, sample: Sample) -> Array:
        with np.errstate(all="ignore"):
            if sample.rows is self.sample.rows:
                return self.design.predict(self.theta, sample)
            return predict(sample.rows, *self.design.to_raw(self.theta), links.RAW, checks=False)

    def may_have_arrived(self, tol: float, rate: float) -> bool:
        return self._speed <= tol * rate

    def has_arrived(self, tol: float) -> bool:
        return self._is_flat(self._slopes(self.theta)[1], tol)

    def _is_flat(self, gradient: Array, tol: float) -> bool:
        return bool(np.abs(self.penalty.steepest(self.theta, gradient)).max() <= tol)

    def is_near_optimum(self) -> bool:
        """Whether no step along the gradient, long or short, gains much."""
        rows = self.design.some_rows(JUDGING_ROWS * max(100, self.theta.size))
        slopes = self.design.slopes(self.objective.loss, rows)
        loss, gradient = slopes(self.theta)
        slope = self.penalty.steepest(self.theta, gradient + self.penalty.l2 * self.theta)
        trials = [self.theta - 4.0**power * slope for power in range(-3, 3)]
        best = min(self._value(theta, slopes(theta)[0]) for theta in trials)
        return self._value(self.theta, loss) <= (1 + NEAR) * best + 1e-3

    def _value(self, theta: Array, loss: float) -> float:
        """The objective on the scaled problem, from the reported loss."""
        return loss / self.unit + self.penalty.value(theta)

    @cached_property
    def _loss_slopes(self) -> Slopes:
        return self.design.slopes(self.objective.loss)

    def _slopes(self, theta: Array) -> tuple[float, Array]:
        """The reported loss, and the gradient of all that is smooth."""
        loss, gradient = self._loss_slopes(theta)
        return loss, gradient + self.penalty.l2 * theta


class FullBatch(LinearLearner):
    """One step an epoch, at the schedule's rate."""

    def _move(self, schedule: Schedule, progress: Progress) -> float:
        rate, (loss, gradient) = rate_at(schedule, progress.steps), self._slopes(self.theta)
        gradient[:, -1] *= self.intercept_gain
        self.theta[:] = shrunk(self.theta - rate * gradient, rate * self.penalty.l1)
        self.travelled = rate
        return loss


class Spectral(LinearLearner):
    """Batch descent at the rate that the last step showed to fit (Barzilai and Borwein, 1988).

    The objective may rise on the way, so theta holds the best point so far.
    """

    _values: tuple[float, ...] = ()

    def _move(self, schedule: Schedule, progress: Progress) -> float:
        if not self._values:
            self._rate, self._point = schedule.rate, self.theta.copy()
            self._loss, self._gradient = self._slopes(self._point)
            self._best = self._value(self._point, self._loss)
            self._values, self._best_gradient = (self._best,), self._gradient
        point = shrunk(self._point - self._rate * self._gradient, self._rate * self.penalty.l1)
        loss, gradient = self._slopes(point)
        value, move = self._value(point, loss), point - self._point
        square = float(np.square(move).sum())
        if not value <= max(self._values) - SUFFICIENT * square / self._rate:
            self._rate /= 4
            return self._loss
        bend = float((move * (gradient - self._gradient)).sum())
        self._rate = square / bend if bend > 1e-9 * square else 2 * self._rate
        self._point, self._gradient = point, gradient
        self._values = (*self._values[1 - RECENT :], value)
        if value <= self._best:
            self.theta[:], self._loss, self._best, self._best_gradient = (
                point,
                loss,
                value,
                gradient,
            )
        return self._loss

    def may_have_arrived(self, tol: float, rate: float) -> bool:
        return self.has_arrived(tol)

    def has_arrived(self, tol: float) -> bool:
        return self._is_flat(self._best_gradient, tol)


class Stochastic(LinearLearner):
    """Steps of one row or of a mini-batch, in the descent kernel."""

    _descent: Descent | None = None

    def _prepare(self) -> Descent:
        design, outputs = self.design, len(self.theta)
        factor, width = design.scaler.factor, round_up(design.columns, LINE)
        columns = aligned_zeros(descent.COLUMN_FIELDS * width, "float64").reshape(-1, width)
        fields, leans = columns[:, : design.columns], None
        fields[descent.FACTORS], fields[descent.SHRINKS] = factor, self.penalty.l2[:-1]
        fields[descent.TOLLS] = self.penalty.l1[:-1] * factor
        stored = design.rows.cells / design.rows.size + 1
        # Settling a column takes about a quarter as long as a step takes over one stored cell.
        period = max(1, int(design.columns / (stored * self.batch)))
        if design.implicit is not None:
            fields[descent.MEANS] = design.implicit
            fields[descent.DRIFTS] = design.implicit * factor * factor
            leans = predict(design.rows, fields[None, descent.DRIFTS], np.zeros(1), links.RAW)
        chunk = self.batch * max(1, CHUNK_ROWS // self.batch)
        capacity = round_up(chunk, LINE) + LINE
        room = LINE + 3 * width + 5 * capacity + PAGE * (outputs > 1)
        self._states = aligned_zeros(outputs * room, "float64").reshape(outputs, room)
        self._pacer = pacer_for(
            (design.columns, outputs, self.batch, int(stored)),
            chunk * outputs * row_cost(design.rows, 1),
            outputs,
        )
        gain = float(design.factors[-1]) * self.intercept_gain
        return Descent(
            self.batch,
            chunk,
            capacity,
            period if self.penalty.l1.any() or self.penalty.l2.any() else 0,
            None if self.bend is None else self.bend * design.hefts(gain),
            gain,
            columns,
            leans,
            float((fields[descent.MEANS] * fields[descent.DRIFTS]).sum()),
            outputs,
            room,
        )

    def _move(self, schedule: Schedule, progress: Progress) -> float:
        plan = self._descent = self._descent or self._prepare()
        design, states, width = self.design, self._states, plan.columns.shape[1]
        coefs = self.theta[:, :-1] * design.scaler.factor
        states[:] = 0.0
        states[:, descent.INTERCEPT] = self.theta[:, -1]
        for start in LINE, LINE + width:
            states[:, start : start + design.columns] = coefs
        if design.implicit is not None:
            states[:, descent.CENTRE_DOT] = np.einsum("ij,j", coefs, design.implicit)
        points = None
        if self._every:
            points = np.zeros((self.steps_per_epoch // self._every, len(states), LINE + width))
        table, examples = (
            design.rows.table(design.scaling),
            design.examples(self.order_for(progress)),
        )
        fixed = table, examples, self.objective.loss, plan, schedule, Trail(points, self._every)

        def call(first: int, last: int, threads: int) -> None:
            span = first * plan.chunk, min(self.size, last * plan.chunk)
            run(descend_linear, "float64", states, *fixed, progress.steps, *span, threads)

        self._pacer.run(call, -(-self.size // plan.chunk))
        self.theta[:] = self._thetas(states, plan)
        self.travelled = float(states[0, descent.TRAVELLED])
        if points is not None:  # the end of the epoch is recorded anyway
            self.path.append(
                self._thetas(points[: (self.steps_per_epoch - 1) // self._every], plan)
            )
        return float(states[:, LINE + 3 * width :][:, : plan.capacity].sum()) / self.sample.weight

    def _thetas(self, states: Array, plan: Descent) -> Array:
        size, factor = self.design.columns, self.design.scaler.factor
        coefs = states[..., LINE : LINE + size]
        if plan.leans is not None:
            coefs = coefs + states[..., descent.DRIFT, None] * plan.columns[descent.DRIFTS, :size]
        thetas = np.zeros((*states.shape[:-1], size + 1))
        np.divide(coefs, factor, out=thetas[..., :-1], where=factor > 0)
        thetas[..., -1] = states[..., descent.INTERCEPT]
        return thetas
