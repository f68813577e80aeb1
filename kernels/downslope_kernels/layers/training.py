"""Mini-batch descent on a program, and prediction. Each thread takes whole shards of a batch."""

from typing import NamedTuple

from downslope_kernels.common.examples import row_number
from downslope_kernels.common.losses import Loss
from downslope_kernels.common.matrix import Matrix, Span, clear_cells, row_at, share
from downslope_kernels.common.schedules import Schedule, rate_at
from downslope_kernels.common.table import Table
from downslope_kernels.common.team import NO_PART, Team, clear_board, member_of, next_part
from downslope_kernels.common.updates import NO_UPDATE, Optimiser, Step, step_of
from downslope_kernels.dialect import (
    Doubles,
    Floats,
    Ints,
    at,
    entry,
    inline,
    is_null,
    kernel,
    prange,
)
from downslope_kernels.layers.ends import Items, blank_targets, find_slopes, place_items
from downslope_kernels.layers.passes import NO_NOISE, Noise, run_back, run_forward
from downslope_kernels.layers.program import Program, Rooms, Space, space_for
from downslope_kernels.layers.steps import APART, PIECES, Gradients, clipping, step_piece, sum_piece


class Answers(NamedTuple):
    """One row for each sample, or for each of its steps."""

    targets: Floats
    width: int
    weights: Floats  # NULL if all are 1
    starts: Ints


class Pace(NamedTuple):
    batch: int
    size: int  # positions in the epoch
    steps: int  # taken before it
    seed: int  # of dropout, or NO_NOISE
    seen: int  # samples before it


class Lesson(NamedTuple):
    program: Program
    rooms: Rooms
    table: Table
    items: Items
    answers: Answers
    loss: Loss
    gradients: Gradients
    pace: Pace


@inline
def answers_to(lesson: Lesson, position: int) -> Span:
    item: int = row_number(lesson.items.order, position)
    first: int = lesson.answers.starts[item]
    return Span(first, lesson.answers.starts[item + 1] - first)


@kernel
def place_answers(lesson: Lesson, space: Space, first: int) -> Matrix:
    answers: Answers = lesson.answers
    targets: Matrix = blank_targets(lesson.program, space, answers.width)
    r: int = 0
    for n in range(space.samples):
        own: Span = answers_to(lesson, first + n)
        for k in range(own.first, own.first + own.size):
            for o in range(answers.width):
                row_at(targets, o)[r] = answers.targets[k * answers.width + o]
            row_at(targets, answers.width)[r] = (
                1.0 if is_null(answers.weights) else answers.weights[k]
            )
            r += 1
    return targets


@kernel
def learn_shard(lesson: Lesson, batch: Span, shard: int, shards: int, thread: int) -> None:
    gradient: Floats = at(lesson.gradients.cells, shard * lesson.gradients.span)
    clear_cells(gradient, lesson.gradients.learnt)
    rows: int = 0
    for position in range(batch.first, batch.first + batch.size):
        rows += answers_to(lesson, position).size
    mine: Span = share(batch.size, 1, shard, shards)
    last: int = batch.first + mine.first + mine.size
    for first in range(batch.first + mine.first, last, lesson.rooms.capacity):
        space: Space = space_for(
            lesson.rooms, lesson.program, thread, min(lesson.rooms.capacity, last - first)
        )
        noise: Noise = Noise(lesson.pace.seed, lesson.pace.seen + first, 1)
        place_items(lesson.program, space, lesson.table, lesson.items, first)
        run_forward(lesson.program, space, noise)
        targets: Matrix = place_answers(lesson, space, first)
        summed: float = find_slopes(lesson.program, space, targets, 1.0 / rows, lesson.loss)
        lesson.gradients.losses[shard * APART] += summed
        run_back(gradient, lesson.program, space, noise, True)


@kernel
def take_batches(
    lesson: Lesson, optimiser: Optimiser, schedule: Schedule, numbers: Span, team: Team
) -> None:
    phase: int = 0
    pace: Pace = lesson.pace
    for number in range(numbers.first, numbers.first + numbers.size):
        batch: Span = Span(number * pace.batch, min(pace.batch, pace.size - number * pace.batch))
        shards: int = min(lesson.gradients.shards, batch.size)
        steps: int = pace.steps + number
        step: Step = step_of(optimiser, rate_at(schedule, steps), steps, batch.size)
        for stage in range(2 if step.rule == NO_UPDATE else 3):
            phase += 1
            part: int = next_part(team, phase, NO_PART)
            while part != NO_PART:
                mine: Span = share(PIECES if stage else shards, 1, part, team.size)
                for k in range(mine.first, mine.first + mine.size):
                    if stage == 0:
                        learn_shard(lesson, batch, k, shards, part)
                    elif stage == 1:
                        sum_piece(lesson.gradients, k, shards)
                    else:
                        factor: float = clipping(lesson.gradients)
                        step_piece(lesson.program.theta, lesson.gradients, k, factor, step)
                part = next_part(team, phase, part)


@entry
def train_program(
    program: Program,
    rooms: Rooms,
    table: Table,
    items: Items,
    answers: Answers,
    loss: Loss,
    gradients: Gradients,
    pace: Pace,
    optimiser: Optimiser,
    schedule: Schedule,
    board: Ints,
    first: int,
    last: int,
    threads: int,
) -> None:
    """Take an epoch's batches from `first` to `last`."""
    clear_board(board, threads)
    for thread in prange(threads):
        lesson: Lesson = Lesson(program, rooms, table, items, answers, loss, gradients, pace)
        team: Team = member_of(board, threads, thread)
        take_batches(lesson, optimiser, schedule, Span(first, last - first), team)


@kernel
def answer_span(
    out: Doubles,
    places: Ints,
    program: Program,
    rooms: Rooms,
    table: Table,
    items: Items,
    mine: Span,
    thread: int,
) -> None:
    last: int = mine.first + mine.size
    for first in range(mine.first, last, rooms.capacity):
        space: Space = space_for(rooms, program, thread, min(rooms.capacity, last - first))
        probe: float = place_items(program, space, table, items, first)
        raw: Matrix = run_forward(program, space, Noise(NO_NOISE, 0, 1))
        for r in range(raw.rows):
            for o in range(raw.columns):
                out[(places[first] + r) * raw.columns + o] = row_at(raw, r)[o] + probe


@entry
def run_program(
    out: Doubles,
    places: Ints,
    program: Program,
    rooms: Rooms,
    table: Table,
    items: Items,
    first: int,
    last: int,
    threads: int,
) -> None:
    """`places` has the first row of `out` for each position. Bad rows of the table leave NaN."""
    for thread in prange(threads):
        mine: Span = share(last - first, 1, thread, threads)
        answer_span(
            out, places, program, rooms, table, items, Span(first + mine.first, mine.size), thread
        )
