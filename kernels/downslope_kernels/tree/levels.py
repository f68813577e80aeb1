"""Puts a category's levels in order of their means, so that a scan finds the best set of them."""

from downslope_kernels.dialect import LANES, Doubles, Ints, as_ints, at, inline, kernel
from downslope_kernels.tree.panels import (
    Packing,
    Panel,
    bin_step,
    cell_of,
    code_of,
    count_in,
    sum_in,
    weight_in,
)

MOST_CODES = 256


@inline
def excess(cell: Ints, packing: Packing, totals: Doubles, k: int) -> float:
    return sum_in(cell, packing, k) - weight_in(cell, packing) * (totals[2 + k] / totals[1])


@inline
def most_varied_sum(panel: Panel, packing: Packing, totals: Doubles, lane: int) -> int:
    """No order is sure to be best for several sums. That of the most varied one is a good guess."""
    best: int = 0
    widest: float = 0.0
    for k in range(packing.sums if packing.sums > 1 else 0):
        spread: float = 0.0
        for b in range(1, min(panel.bins, MOST_CODES)):
            cell: Ints = cell_of(panel, packing, b, lane)
            gap: float = excess(cell, packing, totals, k)
            spread += gap * gap / max(weight_in(cell, packing), 1)
        if spread > widest:
            best = k
            widest = spread
    return best


@inline
def shell_sort(keys: Doubles, items: Ints, size: int) -> None:
    step: int = 40
    while step > 0:
        for i in range(step, size):
            key: float = keys[i]
            item: int = items[i]
            j: int = i
            while j >= step and keys[j - step] > key:
                keys[j] = keys[j - step]
                items[j] = items[j - step]
                j -= step
            keys[j] = key
            items[j] = item
        step //= 3


@kernel
def rank_levels(
    ranked: Panel,
    panel: Panel,
    packing: Packing,
    totals: Doubles,
    lane: int,
    keys: Doubles,
) -> int:
    """Copy one lane into `ranked`, and return the bins that it fills. `keys` is two tables long."""
    items: Ints = as_ints(at(keys, MOST_CODES))
    k: int = most_varied_sum(panel, packing, totals, lane)
    items[0] = 0
    size: int = 1
    for b in range(1, ranked.bins):
        cell: Ints = cell_of(panel, packing, b, lane)
        if count_in(cell, packing) > 0:
            keys[size] = excess(cell, packing, totals, k) / max(weight_in(cell, packing), 1)
            items[size] = b
            size += 1
    shell_sort(at(keys, 1), at(items, 1), size - 1)
    for b in range(ranked.bins):
        source: Ints = cell_of(panel, packing, items[b] if b < size else 0, lane)
        for word in range(0, bin_step(packing), LANES):
            cell_of(ranked, packing, b, lane)[word] = source[word] if b < size else 0
        if b < size:
            ranked.codes[b * LANES + lane] = code_of(panel, items[b], lane)
    return size
