"""Histograms, as panels of one column to a lane.

They hold whole numbers, so a sum is exact: the order of rows and the number of threads change
nothing, and a parent less one child is the other. A bin is a few words in each lane. The first has
a count in its low bits and the first sum above them, so one addition serves both. Further sums
follow, and then the weight, unless that is the count.
"""

from typing import NamedTuple

from downslope_kernels.dialect import LANES, Ints, Line, Shorts, at, inline, is_null, load_bits
from downslope_kernels.tree.nodes import bit

WORD_BITS = 52  # as many as a float64 takes in exactly
NO_COLUMN = -1


class Packing(NamedTuple):
    count_bits: int
    sums: int
    has_weights: bool


class Panel(NamedTuple):
    words: Ints  # (bins, words, LANES). Bin 0 holds the missing cells.
    bins: int
    columns: Ints  # that each lane stands for, or NO_COLUMN
    codes: Shorts  # (bins, LANES): that each bin stands for; NULL if it is its own number


@inline
def count_bits_for(rows: int) -> int:
    bits: int = 64 - WORD_BITS
    while rows >= bit(bits - 1):
        bits += 1
    return bits


@inline
def full_scale(packing: Packing) -> float:
    """What the magnitudes of all rows may add up to. That leaves room for signs and rounding."""
    return float(bit(62 - packing.count_bits))


@inline
def whole(x: float) -> int:
    return int((x + 6755399441055744.0) - 6755399441055744.0)


@inline
def first_word(packing: Packing, amount: int) -> int:
    """What one row adds."""
    return amount * bit(packing.count_bits) + 1


@inline
def bin_step(packing: Packing) -> int:
    return (packing.sums + int(packing.has_weights)) * LANES


@inline
def cell_of(panel: Panel, packing: Packing, b: int, lane: int) -> Ints:
    return at(panel.words, b * bin_step(packing) + lane)


@inline
def code_of(panel: Panel, b: int, lane: int) -> int:
    return b if is_null(panel.codes) else int(panel.codes[b * LANES + lane])


@inline
def count_in(cell: Ints, packing: Packing) -> int:
    return cell[0] & (bit(packing.count_bits) - 1)


@inline
def weight_in(cell: Ints, packing: Packing) -> int:
    return cell[packing.sums * LANES] if packing.has_weights else count_in(cell, packing)


@inline
def sum_in(cell: Ints, packing: Packing, k: int) -> int:
    return cell[k * LANES] if k > 0 else cell[0] >> packing.count_bits


@inline
def counts_in(cells: Ints, packing: Packing) -> Line:
    return load_bits(cells, 0, 0, packing.count_bits)


@inline
def weights_in(cells: Ints, packing: Packing) -> Line:
    return load_bits(cells, packing.sums * LANES, 0, WORD_BITS)


@inline
def sums_in(cells: Ints, packing: Packing, k: int) -> Line:
    if k > 0:
        return load_bits(cells, k * LANES, 0, WORD_BITS)
    return load_bits(cells, 0, packing.count_bits, 64 - packing.count_bits)
