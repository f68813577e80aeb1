"""Mini-batch descent on a network. The thread count cannot change a bit of the result.

A batch goes through in rounds, so memory does not grow with it. The shape alone decides how a
round is divided, and so the order of every sum:

- Several shards, for few parameters. Each shard of the rows has a gradient of its own. Threads
  take whole shards, then add the gradients in order. Only those and theta cross between cores.
- One shard, for many parameters. Threads split the rows to propagate them, then split the
  parameters, and sum and apply each one's gradient over all those rows.
"""

from typing import NamedTuple

from downslope_kernels.common.examples import Examples, gather_targets
from downslope_kernels.common.lookahead import Upcoming
from downslope_kernels.common.losses import Loss, apply_loss
from downslope_kernels.common.matrix import Matrix, Span, row_at, rows_of, share
from downslope_kernels.common.product import ACCUMULATE, OVERWRITE, PANEL_LINES, UPDATE
from downslope_kernels.common.schedules import Schedule, rate_at
from downslope_kernels.common.table import Table, gather, upcoming_rows
from downslope_kernels.common.team import NO_PART, Team, clear_board, next_part
from downslope_kernels.common.updates import (
    NO_UPDATE,
    Optimiser,
    Step,
    step_of,
    unpenalised,
    update,
)
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Ints,
    Line,
    at,
    entry,
    inline,
    kernel,
    load,
    prange,
    store,
)
from downslope_kernels.network.layout import (
    SLOPES,
    VALUES,
    Block,
    Network,
    biases_in,
    level_in,
    outputs_in,
    weights_in,
)
from downslope_kernels.network.passes import Dropout, add_gradient, backward, forward, part_of


class Work(NamedTuple):
    """How batches are divided, and the scratch space for it."""

    batch: int
    round_rows: int
    shards: int
    capacity: int  # rows in a block
    room: int  # numbers in a block
    blocks: Floats  # one for each thread, or one for them all if there is one shard
    span: int  # numbers in a gradient
    gradients: Floats  # one for each shard
    tallies: Doubles  # `capacity` sums of losses for each shard
    panels: Floats
    ones: Floats
    board: Ints


class Job(NamedTuple):
    net: Network
    table: Table
    examples: Examples
    loss: Loss
    dropout: Dropout
    work: Work


class Round(NamedTuple):
    first: int  # position in the epoch
    rows: int
    batch: int  # rows in the whole batch
    how: int  # whether it adds to earlier rounds' gradients, and whether an update follows


@inline
def block_of(work: Work, first: int, rows: int, part: int) -> Block:
    space: Floats = at(work.blocks, 0 if work.shards == 1 else part * work.room)
    return Block(space, work.capacity, first, rows, at(work.panels, part * PANEL_LINES * LANES))


@kernel
def propagate(job: Job, block: Block, position: int, batch: int, tally: Doubles) -> None:
    """Find the block's losses, and its slopes at every level."""
    gather(level_in(block, job.net, 0, VALUES), job.table, job.examples.order, position)
    targets: Matrix = rows_of(outputs_in(block, job.net, SLOPES), 0, job.examples.width)
    weights: Floats = row_at(targets, targets.rows)
    gather_targets(targets, weights, job.examples, position)
    d: Dropout = job.dropout
    dropout: Dropout = Dropout(d.keep, d.masks, d.seed, d.seen + position)
    apply_loss(tally, forward(job.net, block, dropout), targets, weights, 1.0 / batch, job.loss)
    backward(job.net, block, dropout, batch)


@inline
def coming_after(job: Job, now: Round, rows: Span) -> Upcoming:
    """The rows that will take the place of these in the next round."""
    first: int = now.first + now.rows + rows.first
    return upcoming_rows(
        job.table, job.examples.order, first, min(rows.size, job.examples.size - first)
    )


@inline
def split_rows(job: Job, now: Round, step: Step, part: int, parts: int) -> None:
    work: Work = job.work
    if work.shards == 1:
        rows: Span = share(now.rows, LANES, part, parts)
        block: Block = block_of(work, rows.first, rows.size, part)
        if rows.size > 0:
            propagate(job, block, now.first + rows.first, now.batch, at(work.tallies, rows.first))
        return
    shards: int = min(work.shards, now.rows)  # the last batch may be very short
    mine: Span = share(shards, 1, part, parts)
    for shard in range(mine.first, mine.first + mine.size):
        rows = share(now.rows, 1, shard, shards)
        block = block_of(work, 0, rows.size, part)
        tally: Doubles = at(work.tallies, shard * work.capacity)
        propagate(job, block, now.first + rows.first, now.batch, tally)
        gradient: Floats = at(work.gradients, shard * work.span)
        upcoming: Upcoming = coming_after(job, now, rows)
        add_gradient(
            gradient, job.net, block, work.ones, now.how & ACCUMULATE, step, upcoming, 0, 1
        )


@kernel
def merge_shards(parameters: Matrix, gradient: Matrix, shards: int, span: int, step: Step) -> None:
    """Add the other shards' gradients to the first's, and take the step."""
    for r in range(gradient.rows):
        sums: Floats = row_at(gradient, r)
        for j in range(0, gradient.columns, LANES):
            g: Line = load(sums, j)
            for shard in range(1, shards):
                g += load(sums, shard * span + j)
            store(sums, j, g)
    if step.rule != NO_UPDATE:
        update(parameters, gradient, step)


@inline
def split_parameters(job: Job, now: Round, step: Step, part: int, parts: int) -> None:
    net: Network = job.net
    work: Work = job.work
    if work.shards == 1:
        how: int = now.how & ACCUMULATE if step.rule == NO_UPDATE else now.how
        block: Block = block_of(work, 0, now.rows, part)
        upcoming: Upcoming = coming_after(job, now, share(now.rows, LANES, part, parts))
        add_gradient(work.gradients, net, block, work.ones, how, step, upcoming, part, parts)
    elif now.how & UPDATE:
        shards: int = min(work.shards, now.batch)
        for i in range(1, net.depth + 1):
            theta: Matrix = part_of(weights_in(net.theta, net, i), i < net.depth, part, parts)
            sums: Matrix = part_of(weights_in(work.gradients, net, i), i < net.depth, part, parts)
            merge_shards(theta, sums, shards, work.span, step)
            theta = part_of(biases_in(net.theta, net, i), False, part, parts)
            sums = part_of(biases_in(work.gradients, net, i), False, part, parts)
            merge_shards(theta, sums, shards, work.span, unpenalised(step))


@kernel
def take_rounds(
    job: Job, optimiser: Optimiser, schedule: Schedule, steps: int, span: Span, team: Team
) -> None:
    phase: int = 0
    first: int = span.first
    while first < span.first + span.size:
        number: int = first // job.work.batch
        start: int = number * job.work.batch
        batch: int = min(job.work.batch, job.examples.size - start)
        rows: int = min(job.work.round_rows, start + batch - first)
        how: int = ACCUMULATE if first > start else OVERWRITE
        now: Round = Round(
            first, rows, batch, how | UPDATE if first + rows == start + batch else how
        )
        step: Step = step_of(optimiser, rate_at(schedule, steps + number), steps + number, batch)
        for half in range(2):
            phase += 1
            part: int = next_part(team, phase, NO_PART)
            while part != NO_PART:
                if half == 0:
                    split_rows(job, now, step, part, team.size)
                else:
                    split_parameters(job, now, step, part, team.size)
                part = next_part(team, phase, part)
        first += rows


@entry
def train(
    net: Network,
    table: Table,
    examples: Examples,
    loss: Loss,
    dropout: Dropout,
    work: Work,
    optimiser: Optimiser,
    schedule: Schedule,
    steps: int,
    first: int,
    last: int,
    threads: int,
) -> None:
    """Train on an epoch's positions from `first` to `last`, both of them at the edges of rounds.

    `steps` were taken before this epoch. With NO_UPDATE, the last batch's gradient is left in the
    first shard.
    """
    clear_board(work.board, threads)
    for thread in prange(threads):
        job: Job = Job(net, table, examples, loss, dropout, work)
        team: Team = Team(work.board, threads, int(thread))
        take_rounds(job, optimiser, schedule, steps, Span(first, last - first), team)
