"""Boosting's histograms: a panel of fixed bins for each block of LANES columns."""

from typing import NamedTuple

from downslope_kernels.common.matrix import Span
from downslope_kernels.dialect import LANES, Bytes, Int32s, Ints, at, inline, kernel, prefetch
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.panels import Packing, bin_step

CHUNK_ROWS = 8192  # their words stay in the second cache, while each panel takes the first
AHEAD = 16  # rows


class Histograms(NamedTuple):
    pool: Ints  # (slots, blocks, MOST_CODES, words, LANES)
    blocks: int
    bins: Ints  # that each block uses
    codes: Bytes  # (blocks, rows, LANES)
    rows: int
    columns: int
    words: Ints  # (rows, words): what each row adds
    count_bits: int
    has_weights: bool


@inline
def packing_of(histograms: Histograms) -> Packing:
    return Packing(histograms.count_bits, 1, histograms.has_weights)


@inline
def panel_in(histograms: Histograms, slot: int, block: int) -> Ints:
    size: int = MOST_CODES * bin_step(packing_of(histograms))
    return at(histograms.pool, (slot * histograms.blocks + block) * size)


@inline
def words_used(histograms: Histograms, block: int) -> int:
    return histograms.bins[block] * bin_step(packing_of(histograms))


@inline
def add_chunk(
    panel: Ints, histograms: Histograms, block: int, rows: Int32s, size: int, lanes: int, words: int
) -> None:
    codes: Bytes = at(histograms.codes, block * histograms.rows * LANES)
    for i in range(size):
        soon: int = rows[i + AHEAD]
        prefetch(codes, soon * LANES)
        prefetch(histograms.words, soon * words)
        row: int = rows[i]
        cells: Bytes = at(codes, row * LANES)
        first: int = histograms.words[row * words]
        second: int = histograms.words[row * words + words - 1]
        for lane in range(lanes):
            cell: Ints = at(panel, cells[lane] * words * LANES + lane)
            cell[0] += first
            if words == 2:
                cell[LANES] += second


@kernel
def add_rows(histograms: Histograms, slot: int, blocks: Span, rows: Int32s, size: int) -> None:
    """`rows` can be read AHEAD places past its end."""
    for first in range(0, size, CHUNK_ROWS):
        some: Int32s = at(rows, first)
        count: int = min(CHUNK_ROWS, size - first)
        for block in range(blocks.first, blocks.first + blocks.size):
            panel: Ints = panel_in(histograms, slot, block)
            is_short: bool = histograms.columns - block * LANES <= LANES // 2
            if histograms.has_weights and is_short:
                add_chunk(panel, histograms, block, some, count, LANES // 2, 2)
            elif histograms.has_weights:
                add_chunk(panel, histograms, block, some, count, LANES, 2)
            elif is_short:
                add_chunk(panel, histograms, block, some, count, LANES // 2, 1)
            else:
                add_chunk(panel, histograms, block, some, count, LANES, 1)


@kernel
def clear_panels(histograms: Histograms, slot: int, blocks: Span) -> None:
    for block in range(blocks.first, blocks.first + blocks.size):
        panel: Ints = panel_in(histograms, slot, block)
        for i in range(words_used(histograms, block)):
            panel[i] = 0


@inline
def add_panel(histograms: Histograms, slot: int, other: int, block: int, sign: int) -> None:
    target: Ints = panel_in(histograms, slot, block)
    source: Ints = panel_in(histograms, other, block)
    for i in range(words_used(histograms, block)):
        target[i] += sign * source[i]
