"""Two programs in turn: a discriminator learns to tell samples from real rows, and a generator to
pass for real, by the loss that does not saturate (Goodfellow et al., 2014).

The discriminator is also charged for its steepness, which keeps the pair from circling (Mescheder,
Geiger and Nowozin, 2018). A finite difference in a random direction measures that.
"""

from typing import NamedTuple

from downslope_kernels.common.losses import Loss
from downslope_kernels.common.matrix import Matrix, Span, clear_cells, row_at, share
from downslope_kernels.common.randomness import random_below, random_bits
from downslope_kernels.common.team import NO_PART, Team, clear_board, member_of, next_part
from downslope_kernels.common.updates import Optimiser, Step, step_of
from downslope_kernels.dialect import (
    LANES,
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
from downslope_kernels.layers.ends import blank_targets, find_slopes, place_sample
from downslope_kernels.layers.passes import Noise, run_back, run_forward
from downslope_kernels.layers.program import (
    COLUMNS,
    SLOPES,
    Program,
    Rooms,
    Space,
    about,
    copy_rows,
    sample_in,
    space_for,
    starts_of,
    tensor,
)
from downslope_kernels.layers.steps import APART, PIECES, Gradients, step_piece, sum_piece

NORMAL_PLACES = 65536
VIEWS = 4  # that the discriminator takes of each draw: real, that nudged, fake, and that nudged


class Contest(NamedTuple):
    real: Floats  # (size, cells), with a Line to spare
    size: int
    cells: int
    normals: Floats  # NORMAL_PLACES of them, and then enough for any sample
    average: Floats  # of the generator's theta
    memory: float  # the share of that which each step keeps
    nudge: float
    charge: float
    batch: int
    seed: int
    rate: float
    steps: int  # in all; the rate falls to zero over the second half


class Player(NamedTuple):
    program: Program
    rooms: Rooms
    gradients: Gradients
    optimiser: Optimiser


@inline
def add_normals(
    out: Floats, base: Floats, count: int, scale: float, contest: Contest, seed: int
) -> None:
    """Two runs from the pool, added, give billions of different draws."""
    first: Floats = at(contest.normals, seed & (NORMAL_PLACES - 1))
    second: Floats = at(contest.normals, seed >> 20 & (NORMAL_PLACES - 1))
    for j in range(0, count, LANES):
        store(
            out,
            j,
            load(base, j) + (load(first, j) + load(second, j)) * (scale * 0.7071067811865476),
        )


@kernel
def generate(maker: Player, space: Space, contest: Contest, noise: Noise) -> Matrix:
    latent: int = about(maker.program, 0, COLUMNS)
    for n in range(space.samples):
        clear_cells(space.scratch, latent)
        seed: int = random_bits(noise.seed, -1 - noise.seen - n)
        add_normals(space.scratch, space.scratch, latent, 1.0, contest, seed)
        place_sample(maker.program, space, n, space.scratch, 1)
    return run_forward(maker.program, space, noise)


@inline
def show(judge: Player, space: Space, n: int, cells: Floats, contest: Contest) -> None:
    place_sample(judge.program, space, n, cells, contest.cells // about(judge.program, 0, COLUMNS))


@kernel
def teach_judge(
    maker: Player,
    judge: Player,
    contest: Contest,
    loss: Loss,
    noise: Noise,
    size: int,
    shard: int,
    thread: int,
) -> None:
    fakes: Matrix = generate(
        maker, space_for(maker.rooms, maker.program, thread, size), contest, noise
    )
    space: Space = space_for(judge.rooms, judge.program, thread, VIEWS * size)
    for n in range(size):
        seed: int = random_bits(noise.seed + 1, noise.seen + n)
        for view in range(VIEWS):
            cells: Floats = row_at(fakes, n)
            if view < 2:
                cells = at(contest.real, random_below(contest.size, seed, 0) * contest.cells)
            if view % 2:
                add_normals(
                    space.scratch,
                    cells,
                    contest.cells,
                    contest.nudge,
                    contest,
                    random_bits(seed, view),
                )
                cells = space.scratch
            show(judge, space, VIEWS * n + view, cells, contest)
    heard: Noise = Noise(noise.seed + 2, VIEWS * noise.seen, 2)
    scores: Matrix = run_forward(judge.program, space, heard)
    targets: Matrix = blank_targets(judge.program, space, 1)
    for n in range(0, VIEWS * size, VIEWS):
        targets.data[n] = 1.0
        row_at(targets, 1)[n] = 1.0
        row_at(targets, 1)[n + 2] = 1.0
    judge.gradients.losses[shard * APART] += find_slopes(
        judge.program, space, targets, 1.0 / contest.batch, loss
    )
    slopes: Matrix = tensor(judge.program, space, judge.program.last, SLOPES)
    stiffness: float = 2.0 * contest.charge / (contest.nudge * contest.nudge * contest.batch)
    for r in range(0, VIEWS * size, 2):
        plain: float = row_at(scores, r)[0]
        pull: float = stiffness * (row_at(scores, r + 1)[0] - plain)
        row_at(slopes, r + 1)[0] = pull
        row_at(slopes, r)[0] = float(row_at(slopes, r)[0]) - pull
    gradient: Floats = at(judge.gradients.cells, shard * judge.gradients.span)
    clear_cells(gradient, judge.gradients.learnt)
    run_back(gradient, judge.program, space, heard, True)


@kernel
def teach_maker(
    maker: Player,
    judge: Player,
    contest: Contest,
    loss: Loss,
    noise: Noise,
    size: int,
    shard: int,
    thread: int,
) -> None:
    own: Space = space_for(maker.rooms, maker.program, thread, size)
    fakes: Matrix = generate(maker, own, contest, noise)
    space: Space = space_for(judge.rooms, judge.program, thread, size)
    for n in range(size):
        show(judge, space, n, row_at(fakes, n), contest)
    heard: Noise = Noise(noise.seed + 2, noise.seen, 1)
    run_forward(judge.program, space, heard)
    targets: Matrix = blank_targets(judge.program, space, 1)
    for n in range(size):
        targets.data[n] = 1.0
        row_at(targets, 1)[n] = 1.0
    maker.gradients.losses[shard * APART] += find_slopes(
        judge.program, space, targets, 1.0 / contest.batch, loss
    )
    run_back(
        at(judge.gradients.cells, shard * judge.gradients.span), judge.program, space, heard, False
    )
    wishes: Matrix = tensor(judge.program, space, 0, SLOPES)
    slopes: Matrix = tensor(maker.program, own, maker.program.last, SLOPES)
    for n in range(size):
        copy_rows(row_at(slopes, n), wishes.columns, sample_in(wishes, starts_of(space, 0), n))
    gradient: Floats = at(maker.gradients.cells, shard * maker.gradients.span)
    clear_cells(gradient, maker.gradients.learnt)
    run_back(gradient, maker.program, own, noise, True)


@kernel
def move(player: Player, contest: Contest, number: int, piece: int) -> None:
    rate: float = contest.rate * min(1.0, 2.0 * (contest.steps - number) / contest.steps)
    step: Step = step_of(player.optimiser, rate, number, contest.batch)
    sum_piece(player.gradients, piece, player.gradients.shards)
    step_piece(player.program.theta, player.gradients, piece, 1.0, step)


@kernel
def follow(maker: Player, contest: Contest, piece: int) -> None:
    mine: Span = share(maker.gradients.learnt, LANES, piece, PIECES)
    for j in range(mine.first, mine.first + mine.size, LANES):
        gap: Line = load(contest.average, j) - load(maker.program.theta, j)
        store(contest.average, j, load(maker.program.theta, j) + gap * contest.memory)


@kernel
def play(
    maker: Player, judge: Player, contest: Contest, loss: Loss, numbers: Span, team: Team
) -> None:
    shards: int = maker.gradients.shards
    for turn in range(4 * numbers.size):
        number: int = numbers.first + turn // 4
        part: int = next_part(team, turn + 1, NO_PART)
        while part != NO_PART:
            mine: Span = share(PIECES if turn % 2 else shards, 1, part, team.size)
            for k in range(mine.first, mine.first + mine.size):
                rows: Span = share(contest.batch, 1, k, shards)
                noise: Noise = Noise(
                    contest.seed, (2 * number + turn // 2 % 2) * contest.batch + rows.first, 1
                )
                if turn % 4 == 0:
                    teach_judge(maker, judge, contest, loss, noise, rows.size, k, part)
                elif turn % 4 == 1:
                    move(judge, contest, number, k)
                elif turn % 4 == 2:
                    teach_maker(maker, judge, contest, loss, noise, rows.size, k, part)
                else:
                    move(maker, contest, number, k)
                    follow(maker, contest, k)
            part = next_part(team, turn + 1, part)


@entry
def contend(
    maker: Program,
    maker_rooms: Rooms,
    maker_gradients: Gradients,
    maker_optimiser: Optimiser,
    judge: Program,
    judge_rooms: Rooms,
    judge_gradients: Gradients,
    judge_optimiser: Optimiser,
    contest: Contest,
    loss: Loss,
    board: Ints,
    first: int,
    last: int,
    threads: int,
) -> None:
    clear_board(board, threads)
    for thread in prange(threads):
        one: Player = Player(maker, maker_rooms, maker_gradients, maker_optimiser)
        other: Player = Player(judge, judge_rooms, judge_gradients, judge_optimiser)
        play(
            one, other, contest, loss, Span(first, last - first), member_of(board, threads, thread)
        )
