"""Passes over a sample through the training kernel: how batches are divided, and the scratch."""

from dataclasses import replace

import numpy as np

from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.pacing import pacer_for
from downslope._memory import (
    ITEM_BYTES,
    PAGE_BYTES,
    Array,
    aligned_zeros,
    lanes,
    power_of_two_within,
    require_memory,
    round_up,
    scratch_zeros,
    skewed,
)
from downslope._objective import Objective
from downslope.neural_network._model import Model
from downslope.neural_network._network import Shape
from downslope_kernels.backend import run
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.common.schedules import CONSTANT, Schedule
from downslope_kernels.common.team import SEAT
from downslope_kernels.common.updates import NO_UPDATE, Optimiser
from downslope_kernels.network.passes import Dropout
from downslope_kernels.network.training import Work, train

SHARD_ROWS, MOST_SHARDS, SHARDED_BATCH = 256, 64, 128
LEAST_SHARDED_BATCH, SHARDED_TERMS = 32, 2**17  # for a smaller batch, if it is still this much work
FEW_PARAMETERS = 2**15  # a gradient for each shard stays in the L2 cache
MANY_PARAMETERS = 2**19  # it would not even stay in the L3
THREAD_PARAMETERS = 2**12  # whose update may repay a thread, however few the rows
BLOCK_ROWS, BLOCK_NUMBERS = 1024, 2**24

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
            copy[where] = model.standardised(chunk.data)
    view = Model(model.network, Scaler.identity(rows.columns), model.outputs, model.exponential)
    return view, replace(sample, rows=Rows(copy))


def shards_for(shape: Shape, batch: int) -> int:
    """Shards send gradients between cores in place of values, which pays if they are fewer."""
    if shape.size > min(MANY_PARAMETERS, batch * sum(shape.widths)):
        return 1
    if shape.size > FEW_PARAMETERS:
        return 2 if batch >= SHARDED_BATCH else 1
    if batch < SHARDED_BATCH:
        return 2 if batch >= LEAST_SHARDED_BATCH and batch * shape.size >= SHARDED_TERMS else 1
    return min(MOST_SHARDS, max(2, power_of_two_within(batch // SHARD_ROWS)))


class Passes:
    def __init__(self, model: Model, objective: Objective, sample: Sample, batch: int) -> None:
        shape = model.network.shape
        self._network, self._loss, self._weight = model.network, objective.loss, sample.weight
        self._table = model.table(sample.rows)
        self._examples = objective.examples(sample, shape.precision)
        precision, line = shape.precision, lanes(shape.precision)
        shards = shards_for(shape, batch)
        most_rows = SHARD_ROWS * shards if shards > 1 else BLOCK_ROWS
        most_rows = min(most_rows, round_up(BLOCK_NUMBERS // shape.room_per_row + 1, 48))
        self._rounds_per_batch = -(-batch // most_rows)
        round_rows = min(batch, round_up(-(-batch // self._rounds_per_batch), line))
        self._rounds_per_batch = -(-batch // round_rows)
        self._batch, self._round_rows, self._shards = batch, round_rows, shards
        self._pacer = pacer_for(
            (shape, batch),
            (6 * round_rows + 600) * shape.size,  # an update takes as long as 100 rows
            max(1, round_rows // line, shape.size // THREAD_PARAMETERS),
        )
        self._gradients = aligned_zeros(shards * shape.span, precision)
        self._tallies = aligned_zeros(round_up(round_rows, line), "float64")
        self._works: dict[bool, Work] = {}

    def _work_for(self, threads: int) -> Work:
        shape, shards = self._network.shape, self._shards
        spares_cache = shape.size <= FEW_PARAMETERS and self._batch >= SHARDED_BATCH
        apart = 1 < shards >= threads and (threads > 1 or spares_cache)
        is_sparse = self._table.centred is not None
        apart |= shards > 1 and is_sparse  # it could not add them in order
        if apart not in self._works:
            precision, line, most = shape.precision, lanes(shape.precision), self._pacer.most
            rows = -(-self._round_rows // shards) if apart else self._round_rows
            capacity = skewed(rows, precision)
            room = capacity * shape.room_per_row + PAGE_BYTES // ITEM_BYTES[precision]
            blocks = room * (1 if not apart else most if is_sparse else min(most, shards))
            needed = (blocks + (3 + shards) * shape.span) * ITEM_BYTES[precision]
            require_memory(needed, f"Training a network of widths {shape.widths}")
            self._works[apart] = Work(
                self._batch,
                self._round_rows,
                shards,
                apart,
                capacity,
                room,
                blocks=aligned_zeros(blocks, precision),
                span=shape.span,
                gradients=self._gradients,
                tallies=self._tallies,
                panels=scratch_zeros(most, PANEL_LINES * line, 0, precision),
                ones=(np.arange(capacity + line) < capacity).astype(precision),
                board=aligned_zeros(most * SEAT, "int64"),
                paces=self._network.paces,
            )
        return self._works[apart]

    def run(
        self,
        order: Array | None,
        optimiser: Optimiser,
        schedule: Schedule,
        dropout: Dropout,
        steps: int,
    ) -> float:
        """One epoch. Returns the mean of the losses met on the way."""
        size, precision = self._examples.size, self._network.shape.precision
        examples = self._examples._replace(order=order)
        job = self._network.for_kernels, self._table, examples, self._loss, dropout

        def position(round_number: int) -> int:
            batches, rounds = divmod(round_number, self._rounds_per_batch)
            return min(size, batches * self._batch + rounds * self._round_rows)

        def call(first: int, last: int, threads: int) -> None:
            span = position(first), position(last)
            run(
                train,
                precision,
                *job,
                self._work_for(threads),
                optimiser,
                schedule,
                steps,
                *span,
                threads,
            )

        self._tallies[:] = 0.0
        batches, rest = divmod(size, self._batch)
        self._pacer.run(call, batches * self._rounds_per_batch + -(-rest // self._round_rows))
        return float(self._tallies.sum()) / self._weight

    def loss_and_gradient(self) -> tuple[float, Array]:
        """For a batch of the whole sample. The gradient is laid out like theta."""
        still = Optimiser(NO_UPDATE, 0, 0.0, 0.0, 0.0, 0.0, 0.0)
        loss = self.run(
            self._examples.order, still, Schedule(CONSTANT, 0.0, 0, 0, 0), NO_DROPOUT, 0
        )
        return loss, self._gradients[: self._network.shape.span] * (
            self._examples.size / self._weight
        )
