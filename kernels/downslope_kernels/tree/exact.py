"""Grows a lone tree or a forest's. Each node bins a column by the ranks of its own rows in it.

So a histogram is no longer than the node has rows, however many codes the column has, and every
cut between two of them is tried.
"""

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
    count_ones,
    entry,
    inline,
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
    bit,
    enqueue,
    may_split,
    node_at,
    plant,
    route,
    run_of,
    split_next,
)
from downslope_kernels.tree.panels import NO_COLUMN, Panel, bin_step, full_scale
from downslope_kernels.tree.scan import VARIANCE, Rules
from downslope_kernels.tree.search import search
from downslope_kernels.tree.summaries import (
    Summary,
    Targets,
    Terms,
    fill_terms,
    impurity_removed,
    summarise,
)

BITMAP_WORDS = 1024  # one bit for each code


class Limits(NamedTuple):
    min_count: int  # of a leaf
    min_weight: float
    min_gain: float
    max_features: int


class Bench(NamedTuple):
    """Scratch."""

    panel: Panel
    terms: Terms
    held: Int32s  # one column's codes, for the node's rows
    ranks: Int32s
    bitmap: Ints  # (2, BITMAP_WORDS): the codes that are there, and how many come before
    pool: Int32s  # the columns, in the order last drawn
    desk: Doubles


class Exact(NamedTuple):
    tree: Tree
    values: Doubles  # (nodes, width)
    codes: Codes
    seating: Seating
    targets: Targets
    limits: Limits
    bench: Bench
    seed: int


@kernel
def rank_rows(bench: Bench, column: Shorts, rows: Int32s, size: int) -> int:
    """Give each row a bin, in the order of the codes. Return the bins, or 0 if all are alike."""
    held: Int32s = bench.held
    ranks: Int32s = bench.ranks
    lowest: int = column[rows[0]]
    highest: int = lowest
    for i in range(size):
        code: int = column[rows[i]]
        held[i] = code
        lowest = min(lowest, code)
        highest = max(highest, code)
    if lowest == highest:
        return 0
    first: int = min(lowest, 1)  # bin 0 is for missing cells alone
    words: int = ((highest - lowest) >> 6) + 1
    if highest - lowest <= 2 * size:
        for i in range(size):
            ranks[i] = held[i] - lowest + first
        return highest - lowest + first + 1
    if size * size < 4 * words + 32:
        for i in range(size):
            below: int = first
            for j in range(size):
                below += int(held[j] < held[i])
            ranks[i] = below
        return size + first
    bitmap: Ints = bench.bitmap
    for word in range(words):
        bitmap[word] = 0
    for i in range(size):
        code = held[i] - lowest
        bitmap[code >> 6] |= bit(code & 63)
    for word in range(words):
        bitmap[BITMAP_WORDS + word] = first
        first += count_ones(bitmap[word])
    for i in range(size):
        code = held[i] - lowest
        earlier: int = bitmap[code >> 6] & (bit(code & 63) - 1)
        ranks[i] = bitmap[BITMAP_WORDS + (code >> 6)] + count_ones(earlier)
    return first


@kernel
def fill_lane(bench: Bench, summary: Summary, lane: int, size: int) -> None:
    step: int = bin_step(summary.packing)
    words: Ints = at(bench.panel.words, lane)
    for i in range(size):
        rank: int = bench.ranks[i]
        bench.panel.codes[rank * LANES + lane] = bench.held[i]
        words[rank * step] += bench.terms.amounts[i]
    for term in range(1, summary.terms):
        amounts: Ints = at(bench.terms.amounts, term * size)
        offsets: Int32s = at(bench.terms.offsets, term * size)
        for i in range(size):
            words[bench.ranks[i] * step + offsets[i]] += amounts[i]


@inline
def rules_for(job: Exact, node: Doubles, summary: Summary) -> Rules:
    criterion: int = job.targets.criterion
    scale: float = full_scale(summary.packing)
    noise: float = scale * scale * 1e-16 if criterion == VARIANCE else scale * 1e-13
    least: float = job.limits.min_weight / node[WEIGHT] * job.bench.terms.totals[1] * (1.0 - 1e-9)
    count: float = job.limits.min_count
    return Rules(criterion, count, least, 0.0, noise, 0.0, job.codes.categorical, null_doubles())


@inline
def try_columns(job: Exact, number: int, summary: Summary, rows: Int32s) -> None:
    """Search `max_features` random columns, and then more until one gives a split."""
    bench: Bench = job.bench
    node: Doubles = node_at(job.tree, number)
    rules: Rules = rules_for(job, node, summary)
    columns: int = job.codes.columns
    step: int = bin_step(summary.packing)
    lane: int = 0
    bins: int = 0
    for drawn in range(columns):
        pick: int = drawn + random_below(columns - drawn, job.seed, number * columns + drawn)
        column: int = bench.pool[pick]
        bench.pool[pick] = bench.pool[drawn]
        bench.pool[drawn] = column
        cells: Shorts = at(as_shorts(job.codes.cells), column * job.codes.rows)
        needed: int = rank_rows(bench, cells, rows, int(node[COUNT]))
        if needed:
            for i in range(bins * step, needed * step):
                bench.panel.words[i] = 0
            bins = max(bins, needed)
            fill_lane(bench, summary, lane, int(node[COUNT]))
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
