"""Fills a lane of a panel, binning a column by the ranks of one node's rows in it.

So a histogram is no longer than the node has rows, however many codes the column has, and every
cut between two of them is tried.
"""

from typing import NamedTuple

from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Int32s,
    Ints,
    Shorts,
    at,
    count_ones,
    inline,
    kernel,
)
from downslope_kernels.tree.nodes import bit
from downslope_kernels.tree.panels import Panel, bin_step
from downslope_kernels.tree.summaries import Summary, Terms

BITMAP_WORDS = 1024  # one bit for each code


class Bench(NamedTuple):
    """Scratch."""

    panel: Panel
    terms: Terms
    held: Int32s  # one column's codes, for the node's rows
    ranks: Int32s
    bitmap: Ints  # (2, BITMAP_WORDS): the codes that are there, and how many come before
    pool: Int32s  # the columns, in the order last drawn
    desk: Doubles


class Stored(NamedTuple):
    """The cells that a sparse table stores. The bin of its zeros gets what they leave over."""

    starts: Ints  # of each column in `rows`; NULL if the table is dense
    rows: Int32s
    row_starts: Ints  # of each row in `columns`
    columns: Int32s
    zeros: Ints  # the code of 0 in each column
    owners: Int32s  # the node that each row was last seen in
    places: Int32s  # and its place among that node's rows
    users: Int32s  # the last node that was noted to have a cell in each column
    found: Int32s  # the places of one column's cells
    everything: Ints  # a bin that holds all the node's rows


@inline
def hold_all(bench: Bench, column: Shorts, rows: Int32s, size: int) -> None:
    for i in range(size):
        bench.held[i] = column[rows[i]]


@kernel
def meet_node(
    stored: Stored, bench: Bench, summary: Summary, node: int, rows: Int32s, size: int
) -> None:
    for i in range(size):
        stored.owners[rows[i]] = node
        stored.places[rows[i]] = i
    for word in range(bin_step(summary.packing)):
        stored.everything[word] = 0
    for i in range(summary.terms * size):
        stored.everything[bench.terms.offsets[i]] += bench.terms.amounts[i]


@kernel
def note_columns(stored: Stored, node: int, rows: Int32s, size: int) -> None:
    for i in range(size):
        for k in range(stored.row_starts[rows[i]], stored.row_starts[rows[i] + 1]):
            stored.users[stored.columns[k]] = node


@inline
def hold_stored(stored: Stored, bench: Bench, cells: Shorts, column: int, node: int) -> int:
    """Hold the node's stored cells and then one zero, and return how many that makes."""
    size: int = 0
    for k in range(stored.starts[column], stored.starts[column + 1]):
        row: int = stored.rows[k]
        if stored.owners[row] == node:
            stored.found[size] = stored.places[row]
            bench.held[size] = cells[row]
            size += 1
    bench.held[size] = stored.zeros[column]
    return size + 1


@kernel
def rank_held(bench: Bench, size: int) -> int:
    """Give each held code a bin, in order. Return the bins, or 0 if all are alike."""
    held: Int32s = bench.held
    ranks: Int32s = bench.ranks
    lowest: int = held[0]
    highest: int = lowest
    for i in range(size):
        code: int = held[i]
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


@inline
def add_terms(bench: Bench, step: int, lane: int, size: int, terms: int) -> None:
    """Row by row: where most rows share a bin, each word's additions wait only for their own."""
    for i in range(size):
        rank: int = bench.ranks[i]
        cell: Ints = at(bench.panel.words, rank * step + lane)
        bench.panel.codes[rank * LANES + lane] = bench.held[i]
        cell[0] += bench.terms.amounts[i]
        for term in range(1, terms):
            cell[bench.terms.offsets[term * size + i]] += bench.terms.amounts[term * size + i]


@kernel
def fill_lane(bench: Bench, summary: Summary, lane: int, size: int) -> None:
    step: int = bin_step(summary.packing)
    if summary.terms == 1:
        add_terms(bench, step, lane, size, 1)
    elif summary.terms == 2:
        add_terms(bench, step, lane, size, 2)
    elif summary.terms == 3:
        add_terms(bench, step, lane, size, 3)
    else:
        add_terms(bench, step, lane, size, summary.terms)


@kernel
def fill_lane_sparsely(
    stored: Stored, bench: Bench, summary: Summary, lane: int, size: int, held: int
) -> None:
    step: int = bin_step(summary.packing)
    words: Ints = at(bench.panel.words, lane)
    zeros: Ints = at(words, bench.ranks[held - 1] * step)
    for word in range(0, step, LANES):
        zeros[word] = stored.everything[word]
    for i in range(held):
        bench.panel.codes[bench.ranks[i] * LANES + lane] = bench.held[i]
    for i in range(held - 1):
        for term in range(stored.found[i], summary.terms * size, size):
            words[bench.ranks[i] * step + bench.terms.offsets[term]] += bench.terms.amounts[term]
            zeros[bench.terms.offsets[term]] -= bench.terms.amounts[term]
