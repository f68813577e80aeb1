"""Grows a lone tree or a forest's, with fresh histograms in each node."""

from typing import NamedTuple

from downslope_kernels.common.randomness import random_below
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Int32s,
    Ints,
    Shorts,
    as_shorts,
    at,
    entry,
    inline,
    is_null,
    kernel,
    null_doubles,
)
from downslope_kernels.tree.nodes import (
    CHILD,
    COUNT,
    MERIT,
    NODES,
    WEIGHT,
    Codes,
    Seating,
    Tree,
    enqueue,
    may_split,
    node_at,
    plant,
    route,
    run_of,
    split_next,
)
from downslope_kernels.tree.panels import NO_COLUMN, Panel, bin_step, full_scale
from downslope_kernels.tree.ranks import (
    Bench,
    Stored,
    fill_lane,
    fill_lane_sparsely,
    hold_all,
    hold_stored,
    meet_node,
    note_columns,
    rank_held,
)
from downslope_kernels.tree.scan import VARIANCE, Rules
from downslope_kernels.tree.search import search
from downslope_kernels.tree.summaries import (
    Summary,
    Targets,
    chance_gain,
    fill_terms,
    impurity_removed,
    summarise,
)

CELLS_PER_DRAW = 8  # that can be noted in the time that a look at an empty column takes


class Limits(NamedTuple):
    min_count: int  # of a leaf
    min_weight: float
    min_gain: float
    max_features: int
    charges_levels: bool


class Exact(NamedTuple):
    tree: Tree
    values: Doubles  # (nodes, width)
    codes: Codes
    seating: Seating
    targets: Targets
    limits: Limits
    bench: Bench
    stored: Stored
    seed: int


@inline
def rules_for(job: Exact, node: Doubles, summary: Summary) -> Rules:
    criterion: int = job.targets.criterion
    scale: float = full_scale(summary.packing)
    noise: float = scale * scale * 1e-16 if criterion == VARIANCE else scale * 1e-13
    least: float = job.limits.min_weight / node[WEIGHT] * job.bench.terms.totals[1] * (1.0 - 1e-9)
    count: float = job.limits.min_count
    price: float = 0.0
    if job.limits.charges_levels:
        price = chance_gain(node, summary, job.targets) / job.bench.terms.totals[1]
        price /= impurity_removed(1.0, summary, job.targets, node[WEIGHT])
    return Rules(criterion, count, least, 0.0, noise, price, job.codes.categorical, null_doubles())


@inline
def try_columns(job: Exact, number: int, summary: Summary, rows: Int32s) -> None:
    """Search `max_features` random columns, and then more until one gives a split."""
    bench: Bench = job.bench
    node: Doubles = node_at(job.tree, number)
    rules: Rules = rules_for(job, node, summary)
    columns: int = job.codes.columns
    step: int = bin_step(summary.packing)
    size: int = int(node[COUNT])
    starts: Ints = job.stored.starts
    noted_from: int = columns  # the draw by which noting the node's columns would have paid
    if not is_null(starts):
        meet_node(job.stored, bench, summary, number, rows, size)
        noted_from = size * (starts[columns] // job.codes.rows + 1) // CELLS_PER_DRAW
    lane: int = 0
    bins: int = 0
    for drawn in range(columns):
        pick: int = drawn + random_below(columns - drawn, job.seed, number * columns + drawn)
        column: int = bench.pool[pick]
        bench.pool[pick] = bench.pool[drawn]
        bench.pool[drawn] = column
        cells: Shorts = at(as_shorts(job.codes.cells), column * job.codes.rows)
        is_sparse: bool = not is_null(starts) and starts[column + 1] - starts[column] < size
        held: int = size
        if drawn == noted_from:
            note_columns(job.stored, number, rows, size)
        if drawn >= noted_from and job.stored.users[column] != number:
            held = 0
        elif is_sparse:
            held = hold_stored(job.stored, bench, cells, column, number)
        else:
            hold_all(bench, cells, rows, size)
        needed: int = rank_held(bench, held) if held > 1 else 0
        if needed:
            for i in range(bins * step, needed * step):
                bench.panel.words[i] = 0
            bins = max(bins, needed)
            if is_sparse:
                fill_lane_sparsely(job.stored, bench, summary, lane, size, held)
            else:
                fill_lane(bench, summary, lane, size)
            bench.panel.columns[lane] = column
            lane += 1
        is_enough: bool = drawn + 1 >= job.limits.max_features
        if lane == LANES or (lane > 0 and is_enough):
            for unused in range(lane, LANES):
                bench.panel.columns[unused] = NO_COLUMN
            panel: Panel = Panel(bench.panel.words, bins, bench.panel.columns, bench.panel.codes)
            search(node, panel, summary.packing, bench.terms.totals, rules, bench.desk)
            lane = 0
            bins = 0
        if is_enough and node[MERIT] >= 0.0:
            break


@kernel
def examine(job: Exact, number: int) -> None:
    """Describe a new leaf, and queue it if it has a split worth making."""
    node: Doubles = node_at(job.tree, number)
    run: Int32s = run_of(job.seating, number, 0)
    rows: Int32s = at(job.seating.order, run[0])
    values: Doubles = at(job.values, number * job.targets.width)
    summary: Summary = summarise(node, values, job.targets, rows, run[1] - run[0], job.bench.terms)
    if summary.packing.sums == 0 or not may_split(job.tree, node):
        return
    fill_terms(job.bench.terms, summary, node, values, job.targets, rows)
    try_columns(job, number, summary, rows)
    if node[MERIT] >= 0.0:
        node[MERIT] = impurity_removed(node[MERIT], summary, job.targets, node[WEIGHT])
        if node[MERIT] >= job.limits.min_gain:
            enqueue(job.tree, number)


@entry
def grow_exactly(job: Exact, budget: int, threads: int) -> bool:
    """Route about `budget` more rows, and say whether the tree is grown. No nodes means begin."""
    if job.tree.sizes[NODES] == 0:
        for column in range(job.codes.columns):
            job.bench.pool[column] = column
        plant(job.tree)
        examine(job, 0)
    while budget > 0:
        parent: int = split_next(job.tree)
        if parent < 0:
            return True
        route(job.tree, job.codes, job.seating, parent, 0)
        node: Doubles = node_at(job.tree, parent)
        examine(job, int(node[CHILD]))
        examine(job, int(node[CHILD]) + 1)
        budget -= int(node[COUNT])
    return False
