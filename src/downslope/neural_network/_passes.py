"""Passes over a sample through the training kernel: how batches are divided, and the scratch."""

from dataclasses import replace

import numpy as np

from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.pacing import pacer_for
from downslope._memory import (
    ITEM_BYTES,
    Array,
    aligned_zeros,
    lanes,
    require_memory,
    round_up,
    skewed,
)
from downslope._objective import Objective
from downslope.neural_network._model import Model
from downslope_kernels.backend import run
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.common.schedules import CONSTANT, Schedule
from downslope_kernels.common.team import SEAT
from downslope_kernels.common.updates import NO_UPDATE, Optimiser
from downslope_kernels.network.passes import Dropout
from downslope_kernels.network.training import Work, train

FEW_PARAMETERS = 2**15  # up to here, it is cheaper to send gradients between cores than values
SHARD_ROWS, MOST_SHARDS = 256, 64
BLOCK_ROWS, BLOCK_NUMBERS = 1024, 2**24
PAGE_BYTES = 4096  # between threads' buffers, or each core's prefetcher steals the other's lines

NO_DROPOUT = Dropout(1.0, None, 0, 0)


def readable(model: Model, sample: Sample) -> tuple[Model, Sample]:
    """The pair as it is, if kernels can read its rows. If not, the rows are standardised into one
    copy in the network's precision, and the model is a view that expects them so."""
    rows, precision = sample.rows, model.network.shape.precision
    if rows.is_plain:
        return model, sample
    require_memory(rows.cells * ITEM_BYTES[precision], f"A {precision} copy of X")
    copy = np.empty(rows.data.shape, precision)
    with np.errstate(over="ignore"):  # a row of no weight may hold anything
        for where, chunk in rows.chunks():
            copy[where] = model.inputs.apply(chunk.data)
    view = Model(model.network, Scaler.identity(rows.columns), model.outputs, model.exponential)
    return view, replace(sample, rows=Rows(copy))


class Passes:
    def __init__(self, model: Model, objective: Objective, sample: Sample, batch: int) -> None:
        shape = model.network.shape
        self._network, self._loss, self._weight = model.network, objective.loss, sample.weight
        self._table = sample.rows.table(model.inputs.scaling)
        self._examples = objective.examples(sample, shape.precision)
        precision, line = shape.precision, lanes(shape.precision)
        shards = 1
        if shape.size <= FEW_PARAMETERS and batch >= 128:
            shards = min(MOST_SHARDS, max(2, 1 << (batch // SHARD_ROWS).bit_length() >> 1))
        most_rows = SHARD_ROWS * shards if shards > 1 else BLOCK_ROWS
        most_rows = min(most_rows, round_up(BLOCK_NUMBERS // shape.room_per_row + 1, 48))
        self._rounds_per_batch = -(-batch // most_rows)
        round_rows = min(batch, round_up(-(-batch // self._rounds_per_batch), line))
        self._rounds_per_batch = -(-batch // round_rows)
        capacity = skewed(-(-round_rows // shards), precision)
        self._pacer = pacer_for(
            (shape, batch),
            (6 * round_rows + 600) * shape.size,  # an update takes as long as 100 rows
            shards if shards > 1 else max(1, round_rows // line, shape.size // FEW_PARAMETERS),
        )
        threads = self._pacer.most
        room = capacity * shape.room_per_row + PAGE_BYTES // ITEM_BYTES[precision]
        blocks = room * (threads if shards > 1 else 1)
        needed = (blocks + (3 + shards) * shape.span) * ITEM_BYTES[precision]
        require_memory(needed, f"Training a network of widths {shape.widths}")
        self._work = Work(
            batch,
            round_rows,
            shards,
            capacity,
            room,
            blocks=aligned_zeros(blocks, precision),
            span=shape.span,
            gradients=aligned_zeros(shards * shape.span, precision),
            tallies=aligned_zeros(shards * capacity, "float64"),
            panels=aligned_zeros(threads * PANEL_LINES * line, precision),
            ones=np.ones(capacity, precision),
            board=aligned_zeros(threads * SEAT, "int64"),
        )

    def run(
        self,
        order: Array | None,
        optimiser: Optimiser,
        schedule: Schedule,
        dropout: Dropout,
        steps: int,
    ) -> float:
        """One epoch. Returns the mean of the losses met on the way."""
        work, size, precision = self._work, self._examples.size, self._network.shape.precision
        examples = self._examples._replace(order=order)
        job = self._network.for_kernels, self._table, examples, self._loss, dropout, work

        def position(round_number: int) -> int:
            batches, rounds = divmod(round_number, self._rounds_per_batch)
            return min(size, batches * work.batch + rounds * work.round_rows)

        def call(first: int, last: int, threads: int) -> None:
            span = position(first), position(last)
            run(train, precision, *job, optimiser, schedule, steps, *span, threads)

        work.tallies[:] = 0.0
        batches, rest = divmod(size, work.batch)
        self._pacer.run(call, batches * self._rounds_per_batch + -(-rest // work.round_rows))
        return float(work.tallies.sum()) / self._weight

    def loss_and_gradient(self) -> tuple[float, Array]:
        """For a batch of the whole sample. The gradient is laid out like theta."""
        still = Optimiser(NO_UPDATE, 0, 0.0, 0.0, 0.0, 0.0, 0.0)
        loss = self.run(
            self._examples.order, still, Schedule(CONSTANT, 0.0, 0, 0, 0), NO_DROPOUT, 0
        )
        return loss, self._work.gradients[: self._work.span] * (self._examples.size / self._weight)
