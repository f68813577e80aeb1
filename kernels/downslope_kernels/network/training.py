"""Mini-batch descent on a network. The thread count cannot change a bit of the result.

A batch goes through in rounds, so memory does not grow with it. The shape alone cuts a round into
shards of rows, whose gradients are added in order. Threads can reach those sums in two ways:

- Apart. Each takes whole shards, into gradients of their own, and then they split the parameters to
  add those up. Only gradients and theta cross between cores.
- Together. They split the rows to propagate them, then split the parameters, and sum and apply each
  one's gradient shard after shard. Values cross between cores, but any number of threads can help.
"""

from typing import NamedTuple

from downslope_kernels.common.examples import Examples, gather_targets
from downslope_kernels.common.lookahead import Upcoming, ask_for_share, some_of
from downslope_kernels.common.losses import Loss, apply_loss
from downslope_kernels.common.matrix import Matrix, Span, row_at, rows_of, share
from downslope_kernels.common.product import ACCUMULATE, CLAIM, OVERWRITE, PANEL_LINES, UPDATE
from downslope_kernels.common.schedules import Schedule, rate_at
from downslope_kernels.common.table import Table, upcoming_rows
from downslope_kernels.common.team import NO_PART, Team, clear_board, member_of, next_part
from downslope_kernels.common.updates import (
    NO_UPDATE,
    Optimiser,
    Step,
    ask_for_state_at,
    no_step,
    paced,
    step_of,
    update_line,
)
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Ints,
    Line,
    as_doubles,
    at,
    entry,
    inline,
    kernel,
    load,
    prange,
    prefetch,
    store,
    wide_of,
)
from downslope_kernels.network.layout import (
    SLOPES,
    Block,
    Network,
    biases_in,
    outputs_in,
    weights_in,
)
from downslope_kernels.network.passes import (
    Dropout,
    add_gradient,
    backward,
    forward,
    part_of,
    take_in,
)
from downslope_kernels.network.sparse import Source

AHEAD = 8  # Lines, so that what other cores hold arrives during the roots and quotients before it
FEW_SHARDS = 2  # their next rows are asked for as late as the update, and so are still in the cache


class Work(NamedTuple):
    """How batches are divided, and the scratch space for it."""

    batch: int
    round_rows: int
    shards: int
    apart: bool
    capacity: int  # rows in a block
    room: int  # numbers in a block
    blocks: Floats  # one for each thread if they work apart
    span: int  # numbers in a gradient
    gradients: Floats  # one for each shard, likewise
    tallies: Doubles  # a sum of losses for each row of a round
    panels: Floats
    ones: Floats  # `capacity` of them, and then a Line of zeros
    board: Ints
    paces: Doubles  # (levels, 2, 2): for each layer's weights and its biases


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
    space: Floats = at(work.blocks, part * work.room if work.apart else 0)
    return Block(space, work.capacity, first, rows, at(work.panels, part * PANEL_LINES * LANES))


@inline
def source_at(job: Job, position: int) -> Source:
    return Source(job.table, job.examples.order, position)


@kernel
def propagate(job: Job, block: Block, position: int, batch: int, tally: Doubles) -> None:
    """Find the block's losses, and its slopes at every level."""
    take_in(job.net, block, source_at(job, position))
    targets: Matrix = rows_of(outputs_in(block, job.net, SLOPES), 0, job.examples.width)
    weights: Floats = row_at(targets, targets.rows)
    gather_targets(targets, weights, job.examples, position)
    d: Dropout = job.dropout
    dropout: Dropout = Dropout(d.keep, d.masks, d.seed, d.seen + position)
    raw: Matrix = forward(job.net, block, source_at(job, position), dropout)
    losses: Doubles = as_doubles(
        block.panel
    )  # whole Lines of the tally would overlap a neighbour's
    for j in range(0, block.rows, LANES):
        store(losses, j, wide_of(0.0))
    apply_loss(losses, raw, targets, weights, 1.0 / batch, job.loss)
    for r in range(block.rows):
        tally[r] += losses[r]
    backward(job.net, block, dropout, batch)


@inline
def coming_after(job: Job, now: Round, rows: Span, is_due: bool) -> Upcoming:
    """The rows that will take the place of these in the next round, or none."""
    first: int = now.first + now.rows + rows.first
    count: int = min(rows.size, job.examples.size - first) if is_due else 0
    return upcoming_rows(job.table, job.examples.order, first, count)


@inline
def shards_in(work: Work, now: Round) -> int:
    """The last batch may be very short."""
    return min(work.shards, now.rows)


@inline
def split_rows(job: Job, now: Round, step: Step, part: int, parts: int) -> None:
    work: Work = job.work
    runs: int = shards_in(work, now) if work.apart else parts
    mine: Span = share(runs, 1, part, parts)
    for run in range(mine.first, mine.first + mine.size):
        rows: Span = share(now.rows, 1 if work.apart else LANES, run, runs)
        block: Block = block_of(work, 0 if work.apart else rows.first, rows.size, part)
        if rows.size > 0:
            propagate(job, block, now.first + rows.first, now.batch, at(work.tallies, rows.first))
        if work.apart:
            gradient: Floats = at(work.gradients, run * work.span)
            how: int = CLAIM | (now.how & ACCUMULATE if run == 0 else OVERWRITE)
            soon: Upcoming = coming_after(job, now, rows, runs > FEW_SHARDS)
            source: Source = source_at(job, now.first + rows.first)
            add_gradient(
                gradient, job.net, block, source, work.ones, how, step, work.paces, soon, 0, 1
            )


@kernel
def merge_shards(
    parameters: Matrix, gradient: Matrix, shards: int, span: int, step: Step, soon: Upcoming
) -> None:
    """Add up the shards' gradients, and take the step, or else keep the sum in the first."""
    for r in range(gradient.rows):
        ask_for_share(soon, r, 1, gradient.rows)
        theta: Floats = row_at(parameters, r)
        sums: Floats = row_at(gradient, r)
        for j in range(0, gradient.columns, LANES):
            later: int = j + AHEAD * LANES
            ask_for_state_at(theta, later, step)
            prefetch(sums, later)
            g: Line = load(sums, j)
            for shard in range(1, shards):
                prefetch(sums, shard * span + later)
                g += load(sums, shard * span + j)
            if step.rule == NO_UPDATE:
                store(sums, j, g)
            else:
                update_line(theta, j, g, step)


@inline
def split_parameters(job: Job, now: Round, step: Step, part: int, parts: int) -> None:
    net: Network = job.net
    work: Work = job.work
    shards: int = shards_in(work, now)
    if (now.how & UPDATE) == 0:
        step = no_step()
    if work.apart:
        mine: Span = share(now.rows, 1, part, parts)
        soon: Upcoming = coming_after(job, now, mine, shards <= FEW_SHARDS)
        for i in range(1, net.depth + 1):
            theta: Matrix = part_of(weights_in(net.theta, net, i), i < net.depth, part, parts)
            sums: Matrix = part_of(weights_in(work.gradients, net, i), i < net.depth, part, parts)
            merge_shards(theta, sums, shards, work.span, paced(step, work.paces, 2 * i), soon)
            soon = some_of(soon, 0, 0)
            theta = part_of(biases_in(net.theta, net, i), False, part, parts)
            sums = part_of(biases_in(work.gradients, net, i), False, part, parts)
            merge_shards(theta, sums, shards, work.span, paced(step, work.paces, 2 * i + 1), soon)
        return
    upcoming: Upcoming = coming_after(job, now, share(now.rows, LANES, part, parts), True)
    for shard in range(shards):
        rows: Span = share(now.rows, 1, shard, shards)
        how: int = ACCUMULATE if shard > 0 else now.how & ACCUMULATE
        if shard == shards - 1 and step.rule != NO_UPDATE:
            how |= UPDATE
        block: Block = block_of(work, rows.first, rows.size, part)
        due: Span = share(upcoming.rows, 1, shard, shards)
        soon = some_of(upcoming, due.first, due.size)
        source: Source = source_at(job, now.first + rows.first)
        add_gradient(
            work.gradients, net, block, source, work.ones, how, step, work.paces, soon, part, parts
        )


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
        team: Team = member_of(work.board, threads, thread)
        take_rounds(job, optimiser, schedule, steps, Span(first, last - first), team)
