"""Grows one of boosting's trees on a team of threads.

Each split takes four phases: route the rows, fill the smaller child's histogram, subtract that from
the parent's and search both, and choose the next leaf. The first half of the segments are the
shards of the rows that train. The rest only ride along, to learn their leaves.
"""

from typing import NamedTuple

from downslope_kernels.common.matrix import Span, share
from downslope_kernels.common.randomness import random_below
from downslope_kernels.common.team import NO_PART, Team, clear_board, member_of, next_part
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Int32s,
    Ints,
    as_ints,
    as_shorts,
    at,
    entry,
    inline,
    kernel,
    null_doubles,
    observe,
    prange,
    publish,
)
from downslope_kernels.tree.histograms import (
    Histograms,
    add_panel,
    add_rows,
    clear_panels,
    packing_of,
    panel_in,
)
from downslope_kernels.tree.nodes import (
    CHILD,
    COUNT,
    HIGH,
    LEFT,
    LEVELS,
    LOW,
    MERIT,
    NO_SPLIT,
    NODES,
    SUM,
    WEIGHT,
    Codes,
    Seating,
    Tree,
    beats,
    enqueue,
    may_split,
    node_at,
    plant,
    route,
    run_of,
    split_next,
)
from downslope_kernels.tree.panels import NO_COLUMN, Packing, Panel, first_word, whole
from downslope_kernels.tree.scan import Rules
from downslope_kernels.tree.search import search

# The cells of `Crew.state`. The new leaves are the root alone, or a pair of sides.
LAST_PHASE = 0
PARENT = 1  # -1 for the root
BY_SHARDS = 2  # whether each shard fills a histogram of its own
SLOT = 3  # of each side's histogram, or NO_SLOT if it needs none
SUBTRACTED = 5  # the side that has its parent's histogram, or -1
STATE_CELLS = 6

NO_SLOT = -1
SHARD_ROWS = 2048  # fewer do not repay adding up the shards' histograms


class Slopes(NamedTuple):
    first: Doubles
    second: Doubles  # NULL if all are 1
    first_scale: float
    second_scale: float


class Crew(NamedTuple):
    """What the threads share."""

    start: Int32s  # the order at the root
    slots: int  # in the pool, which has one more for each shard after the first
    owners: Ints  # the node in each slot, or -1
    max_features: int
    allowed: Ints  # (2, blocks * LANES): the columns that each side may use
    candidates: Doubles  # (blocks, 2, stride)
    desks: Doubles
    desk_room: int
    state: Ints
    board: Ints


class Boosted(NamedTuple):
    tree: Tree
    codes: Codes
    seating: Seating  # with the root's runs filled in
    histograms: Histograms
    crew: Crew


@inline
def shards_of(job: Boosted) -> int:
    return job.seating.segments // 2


@inline
def new_leaf(job: Boosted, side: int) -> int:
    return side if job.crew.state[PARENT] < 0 else job.tree.sizes[NODES] - 2 + side


@inline
def candidate(job: Boosted, block: int, side: int) -> Doubles:
    return at(job.crew.candidates, (2 * block + side) * job.tree.stride)


@kernel
def seat_rows(job: Boosted, slopes: Slopes, segment: int) -> None:
    """Put a segment in its first order, and turn a shard's slopes into whole numbers."""
    run: Int32s = run_of(job.seating, 0, segment)
    first: int = run[0]
    last: int = run[1]
    for i in range(first, last):
        job.seating.order[i] = job.crew.start[i]
    if segment >= shards_of(job):
        return
    packing: Packing = packing_of(job.histograms)
    words: Ints = job.histograms.words
    amounts: int = 0
    weights: int = 0
    for i in range(first, last):
        row: int = job.crew.start[i]
        amount: int = whole(slopes.first[row] * slopes.first_scale)
        amounts += amount
        if packing.has_weights:
            words[2 * row] = first_word(packing, amount)
            words[2 * row + 1] = whole(slopes.second[row] * slopes.second_scale)
            weights += words[2 * row + 1]
        else:
            words[row] = first_word(packing, amount)
    totals: Doubles = at(job.crew.desks, segment * job.crew.desk_room)
    totals[0] = last - first
    totals[1] = weights if packing.has_weights else last - first
    totals[2] = amounts


@inline
def add_up_root(job: Boosted) -> None:
    for k in range(3):
        job.tree.nodes[COUNT + k] = 0.0
        for shard in range(shards_of(job)):
            job.tree.nodes[COUNT + k] += job.crew.desks[shard * job.crew.desk_room + k]


@inline
def add_shard(job: Boosted, side: int, shard: int, slot: int, blocks: Span) -> None:
    run: Int32s = run_of(job.seating, new_leaf(job, side), shard)
    add_rows(job.histograms, slot, blocks, at(job.seating.order, run[0]), run[1] - run[0])


@kernel
def fill_side(job: Boosted, side: int, part: int, parts: int) -> None:
    if job.crew.state[BY_SHARDS]:
        for shard in range(part, shards_of(job), parts):
            slot: int = job.crew.slots + shard - 1 if shard else job.crew.state[SLOT + side]
            clear_panels(job.histograms, slot, Span(0, job.histograms.blocks))
            add_shard(job, side, shard, slot, Span(0, job.histograms.blocks))
        return
    mine: Span = share(job.histograms.blocks, 1, part, parts)
    clear_panels(job.histograms, job.crew.state[SLOT + side], mine)
    for shard in range(shards_of(job)):
        add_shard(job, side, shard, job.crew.state[SLOT + side], mine)


@inline
def is_filled(job: Boosted, side: int) -> bool:
    return job.crew.state[SLOT + side] != NO_SLOT and job.crew.state[SUBTRACTED] != side


@kernel
def search_block(job: Boosted, rules: Rules, block: int, desk: Doubles) -> None:
    histograms: Histograms = job.histograms
    for side in range(2):
        if job.crew.state[BY_SHARDS] and is_filled(job, side):
            for other in range(job.crew.slots, job.crew.slots + shards_of(job) - 1):
                add_panel(histograms, job.crew.state[SLOT + side], other, block, 1)
    heir: int = job.crew.state[SUBTRACTED]
    if heir >= 0:
        add_panel(
            histograms, job.crew.state[SLOT + heir], job.crew.state[SLOT + 1 - heir], block, -1
        )
    for side in range(2):
        candidate(job, block, side)[MERIT] = NO_SPLIT
        node: Doubles = node_at(job.tree, new_leaf(job, side))
        if job.crew.state[SLOT + side] != NO_SLOT and may_split(job.tree, node):
            panel: Panel = Panel(
                panel_in(histograms, job.crew.state[SLOT + side], block),
                histograms.bins[block],
                at(job.crew.allowed, (side * histograms.blocks + block) * LANES),
                as_shorts(null_doubles()),
            )
            totals: Doubles = at(node, COUNT)
            search(candidate(job, block, side), panel, packing_of(histograms), totals, rules, desk)


@inline
def adopt_best(job: Boosted, rules: Rules, side: int) -> None:
    best: Doubles = candidate(job, 0, side)
    for block in range(1, job.histograms.blocks):
        if beats(candidate(job, block, side)[MERIT], best[MERIT], rules.noise):
            best = candidate(job, block, side)
    node: Doubles = node_at(job.tree, new_leaf(job, side))
    penalty: float = node[SUM] * node[SUM] * rules.l2 / (node[WEIGHT] + rules.l2)
    if not best[MERIT] - penalty > rules.noise:
        return
    for field in range(MERIT, LEVELS):
        node[field] = best[field]
    for field in range(LEVELS, job.tree.stride):
        as_ints(node)[field] = as_ints(best)[field]
    node[MERIT] = (best[MERIT] - penalty) / (node[WEIGHT] + 2.0 * rules.l2)
    # Cut at an edge of the bins, so that rows which ride along go where their values would.
    node[LOW] = (int(best[LOW] + best[HIGH]) - 1) // 2 if best[HIGH] else 255
    node[HIGH] = node[LOW] + 1.0 if best[HIGH] else 0.0
    enqueue(job.tree, new_leaf(job, side))


@inline
def take_slot(job: Boosted, node: int) -> int:
    """From the waiting leaf that is least likely to be split, if none is free."""
    cheapest: int = NO_SLOT
    least: float = 0.0
    for slot in range(job.crew.slots):
        owner: int = job.crew.owners[slot]
        worth: float = -2.0
        if owner >= 0 and node_at(job.tree, owner)[CHILD] == 0.0:
            worth = node_at(job.tree, owner)[MERIT]
        if owner < new_leaf(job, 0) and (cheapest == NO_SLOT or worth < least):
            cheapest = slot
            least = worth
    job.crew.owners[cheapest] = node
    return cheapest


@inline
def draw_columns(job: Boosted, side: int, seed: int) -> None:
    columns: int = job.codes.columns
    wanted: int = job.crew.max_features
    if wanted == columns:
        return
    for column in range(columns):
        counter: int = new_leaf(job, side) * columns + column
        is_drawn: bool = random_below(columns - column, seed, counter) < wanted
        job.crew.allowed[side * job.histograms.blocks * LANES + column] = (
            column if is_drawn else NO_COLUMN
        )
        wanted -= int(is_drawn)


@inline
def suits_shards(job: Boosted, rows: float) -> int:
    shards: int = shards_of(job)
    return int(job.histograms.blocks < 8 * shards and rows > SHARD_ROWS * shards)


@kernel
def choose_next(job: Boosted, rules: Rules, seed: int) -> bool:
    """Queue the new leaves, split the best of all, and plan its children's histograms."""
    for side in range(2):
        if job.crew.state[SLOT + side] != NO_SLOT:
            adopt_best(job, rules, side)
    parent: int = split_next(job.tree)
    if parent < 0:
        return False
    job.crew.state[PARENT] = parent
    node: Doubles = node_at(job.tree, parent)
    left: Doubles = node_at(job.tree, new_leaf(job, 0))
    right: Doubles = node_at(job.tree, new_leaf(job, 1))
    for k in range(3):
        left[COUNT + k] = node[LEFT + k]
        right[COUNT + k] = node[COUNT + k] - node[LEFT + k]
    job.crew.state[SLOT] = NO_SLOT
    job.crew.state[SLOT + 1] = NO_SLOT
    job.crew.state[SUBTRACTED] = -1
    job.crew.state[BY_SHARDS] = 0
    if not (may_split(job.tree, left) or may_split(job.tree, right)):
        return True
    larger: int = int(right[COUNT] > left[COUNT])
    for slot in range(job.crew.slots):
        if job.crew.owners[slot] == parent:
            job.crew.owners[slot] = new_leaf(job, larger)
            job.crew.state[SLOT + larger] = slot
            job.crew.state[SUBTRACTED] = larger
            job.crew.state[BY_SHARDS] = suits_shards(job, min(left[COUNT], right[COUNT]))
    for side in range(2):
        draw_columns(job, side, seed)
        if job.crew.state[SLOT + side] == NO_SLOT:
            job.crew.state[SLOT + side] = take_slot(job, new_leaf(job, side))
    return True


@kernel
def do_part(
    job: Boosted, slopes: Slopes, rules: Rules, seed: int, phase: int, part: int, parts: int
) -> None:
    if phase % 4 == 1:
        for segment in range(part, job.seating.segments, parts):
            if phase == 1:
                seat_rows(job, slopes, segment)
            else:
                route(job.tree, job.codes, job.seating, job.crew.state[PARENT], segment)
    elif phase % 4 == 2:
        if phase == 2 and part == 0:
            add_up_root(job)
        for side in range(2):
            if is_filled(job, side):
                fill_side(job, side, part, parts)
    elif phase % 4 == 3:
        mine: Span = share(job.histograms.blocks, 1, part, parts)
        for block in range(mine.first, mine.first + mine.size):
            search_block(job, rules, block, at(job.crew.desks, part * job.crew.desk_room))
    elif part == 0 and not choose_next(job, rules, seed):
        publish(at(job.crew.state, LAST_PHASE), phase)


@kernel
def work_in_team(job: Boosted, slopes: Slopes, rules: Rules, seed: int, team: Team) -> None:
    phase: int = 0
    while phase < observe(at(job.crew.state, LAST_PHASE)):
        phase += 1
        part: int = next_part(team, phase, NO_PART)
        while part != NO_PART:
            do_part(job, slopes, rules, seed, phase, part, team.size)
            part = next_part(team, phase, part)


@kernel
def begin_tree(job: Boosted, seed: int) -> None:
    plant(job.tree)
    for slot in range(job.crew.slots):
        job.crew.owners[slot] = 0 if slot == 0 else -1
    job.crew.state[LAST_PHASE] = 0x7FFFFFFFFFFFFFFF
    job.crew.state[PARENT] = -1
    job.crew.state[BY_SHARDS] = suits_shards(job, float(run_of(job.seating, 0, shards_of(job))[0]))
    job.crew.state[SLOT] = 0
    job.crew.state[SLOT + 1] = NO_SLOT
    job.crew.state[SUBTRACTED] = -1
    draw_columns(job, 0, seed)


@entry
def grow_boosted(
    tree: Tree,
    codes: Codes,
    seating: Seating,
    histograms: Histograms,
    crew: Crew,
    slopes: Slopes,
    rules: Rules,
    seed: int,
    threads: int,
) -> int:
    """Return the number of nodes. There may be no more threads than shards."""
    begin_tree(Boosted(tree, codes, seating, histograms, crew), seed)
    clear_board(crew.board, threads)
    for thread in prange(threads):
        job: Boosted = Boosted(tree, codes, seating, histograms, crew)
        work_in_team(job, slopes, rules, seed, member_of(crew.board, threads, thread))
    return tree.sizes[NODES]
