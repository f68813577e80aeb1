"""A stack with its samples, as the training loop sees it."""

import math

import numpy as np

from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.learner import Learner
from downslope._descent.pacing import pacer_for
from downslope._descent.plan import Progress
from downslope._memory import Array, aligned_zeros, power_of_two_within
from downslope._objective import Objective
from downslope.deep._prediction import raw_predictions
from downslope.deep._samples import RunSample
from downslope.deep._stack import Stack
from downslope.deep._workshop import FEW_SAMPLES, Workshop
from downslope_kernels.backend import run
from downslope_kernels.common.schedules import CONSTANT, Schedule
from downslope_kernels.common.team import SEAT
from downslope_kernels.common.updates import NO_UPDATE, Optimiser
from downslope_kernels.layers.passes import NO_NOISE
from downslope_kernels.layers.training import Answers, Pace, train_program

MOST_SHARDS = 64
SHARD_FLOPS = 1000  # for each parameter, so that clearing and adding a shard's gradient is cheap


def shards_for(batch: int, flops: float, parameters: int) -> int:
    """A power of two. Two are nearly always worth having."""
    worthwhile = min(batch // FEW_SAMPLES, int(3 * batch * flops / (SHARD_FLOPS * parameters)))
    return min(power_of_two_within(max(worthwhile, 2)), MOST_SHARDS, batch)


class StackTrainer(Learner):
    def __init__(
        self,
        stack: Stack,
        inputs: Scaler,
        objective: Objective,
        samples: tuple[RunSample, RunSample | None],
        batch: int,
        shuffle: bool,
        optimiser: Optimiser,
        max_norm: float | None,
    ) -> None:
        sample, validation = samples
        super().__init__(objective, sample, validation, batch, shuffle)
        self._stack, self._optimiser, self._runs = stack, optimiser, sample.runs
        self.state, self.theta = stack.state, stack.theta
        tables = {id(each.runs): each.runs for each in samples if each is not None}
        self._feeds = {key: runs.feed(inputs, stack.precision) for key, runs in tables.items()}
        self._workshop = workshop = Workshop(stack, sample.runs.lengths.max())
        judged = sample.judged()
        examples, self._weight = objective.examples(judged, stack.precision), judged.weight
        starts = np.concatenate([[0], np.cumsum(sample.answers)])
        self._answers = Answers(examples.targets, examples.width, examples.weights, starts)
        shards = shards_for(batch, workshop.flops, stack.learnt)
        self._gradients = workshop.gradients(shards, max_norm or math.inf)
        self._pacer = pacer_for(
            (workshop.flops, stack.span, batch), 3 * batch * workshop.flops, shards
        )
        self._board = aligned_zeros(self._pacer.most * SEAT, "int64")
        self._built: tuple[object, ...] = ()

    def raw_predictions(self, sample: Sample) -> Array:
        assert isinstance(sample, RunSample)
        feed = self._feeds[id(sample.runs)].in_order(sample.picked)
        longest = int(sample.runs.lengths.max())
        return raw_predictions(self._stack, longest, feed, sample.pick(sample.answers))

    def run_epoch(self, schedule: Schedule, progress: Progress) -> float:
        pace = Pace(self.batch, self.size, progress.steps, progress.seed, progress.rows)
        return self._run(self.order_for(progress), pace, self._optimiser, schedule)

    def loss_and_gradient(self) -> tuple[float, Array]:
        """For a batch of the whole sample, with no dropout. The gradient is laid out like theta."""
        still, pace = (
            self._optimiser._replace(rule=NO_UPDATE),
            Pace(self.size, self.size, 0, NO_NOISE, 0),
        )
        loss = self._run(self.sample.picked, pace, still, Schedule(CONSTANT, 0.0, 0, 0, 0))
        return loss, self._gradients.cells[: self._stack.span] * (
            self.sample.judged().size / self._weight
        )

    def _run(
        self, order: Array | None, pace: Pace, optimiser: Optimiser, schedule: Schedule
    ) -> float:
        workshop, gradients = self._workshop, self._gradients
        if not self._built:
            capacity = min(workshop.capacity, -(-self.batch // gradients.shards))
            self._built = workshop.build(capacity, self._pacer.most, max(pace.seed, 0))
        feed = self._feeds[id(self._runs)].in_order(order)
        lesson = *self._built, *feed, self._answers, self.objective.loss, gradients, pace

        def call(first: int, last: int, threads: int) -> None:
            steps = optimiser, schedule, self._board, first, last
            run(train_program, self._stack.precision, *lesson, *steps, threads)

        gradients.losses[:] = 0.0
        self._pacer.run(call, -(-pace.size // pace.batch))
        return float(gradients.losses.sum()) / self._weight
