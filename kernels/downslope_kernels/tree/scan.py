"""The merit of every cut through a panel, in all its lanes at once."""

from typing import NamedTuple

from downslope_kernels.common.elementary import at_least, log, negligible
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Ints,
    Line,
    at,
    fma,
    inline,
    is_null,
    kernel,
    line_of,
    load,
    store,
    where_less,
)
from downslope_kernels.tree.nodes import NO_SPLIT, TIE
from downslope_kernels.tree.panels import Packing, Panel, bin_step, counts_in, sums_in, weights_in

VARIANCE = 0  # of targets, of slopes, or of class indicators, which is Gini's impurity
ENTROPY = 1
DEVIANCE = 2  # Poisson's

# The Lines of a scan's tally.
BAR = 0  # what a cut must exceed to be the best so far
PLACE = 1  # the best cut's last bin on the left, plus a half if missing cells go left
SIGNS = 2
RUNNING = 3  # one for each sum


class Rules(NamedTuple):
    """Weights and merits are in the histogram's units."""

    criterion: int
    min_count: float  # of each side
    min_weight: float
    l2: float
    noise: float  # a difference in merit that rounding could make
    level_price: float  # the gain that each level after the second would bring by chance
    categorical: Bytes
    signs: Doubles  # of each column's monotonic constraint; NULL if there is none


@inline
def surprise(found: Line, expected: Line) -> Line:
    return found * log(at_least(found, negligible()) / expected)


@inline
def divergence(left: Line, both: float, a: Line, b: Line, weight: float) -> Line:
    return surprise(left, a * (both / weight)) + surprise(both - left, b * (both / weight))


@inline
def scan_bins(
    tally: Doubles,
    panel: Panel,
    packing: Packing,
    totals: Doubles,
    rules: Rules,
    first: int,
    has_weights: bool,
    is_plain: bool,
) -> None:
    """With sides of weight a and b, a sum's variance falls by gap² / (a b), over their total."""
    whole_weight: float = totals[1] + 2.0 * rules.l2
    whole_sum: float = totals[2]
    least: float = rules.min_count if has_weights else max(rules.min_count, rules.min_weight)
    most: float = totals[0] - least
    heaviest: float = totals[1] - rules.min_weight
    count: Line = line_of(0.0)
    weight: Line = line_of(0.0)
    left: Line = line_of(0.0)
    for k in range(1, packing.sums):
        store(tally, (RUNNING + k) * LANES, left)
    bar: Line = load(tally, BAR * LANES)
    place: Line = load(tally, PLACE * LANES)
    here: Line = line_of(1.0 if first else 0.5)
    for number in range(first, panel.bins):
        cells: Ints = at(panel.words, number * bin_step(packing))
        count += counts_in(cells, packing)
        left += sums_in(cells, packing, 0)
        if has_weights:
            weight += weights_in(cells, packing)
        else:
            weight = count
        a: Line = weight + rules.l2
        b: Line = whole_weight - a
        gap: Line = left * whole_weight - a * whole_sum
        merit: Line = gap * gap
        if is_plain or rules.criterion == VARIANCE:
            for k in range(1, 1 if is_plain else packing.sums):
                other: Line = load(tally, (RUNNING + k) * LANES) + sums_in(cells, packing, k)
                store(tally, (RUNNING + k) * LANES, other)
                other = other * whole_weight - a * totals[2 + k]
                merit = fma(other, other, merit)
            merit = merit / (a * b)
        else:
            merit = line_of(0.0)
            for k in range(packing.sums):
                other = left
                if k > 0:
                    other = load(tally, (RUNNING + k) * LANES) + sums_in(cells, packing, k)
                    store(tally, (RUNNING + k) * LANES, other)
                merit += divergence(other, max(totals[2 + k], 1.0), a, b, whole_weight)
                if rules.criterion == DEVIANCE:  # no side may predict a mean of 0
                    merit = where_less(0.0, other * (totals[2 + k] - other), merit, -1e300)
            merit = where_less(merit, -1e200, NO_SPLIT, at_least(merit, 0.0))
        if not is_plain:
            merit = where_less(gap * load(tally, SIGNS * LANES), 0.0, NO_SPLIT, merit)
        merit = where_less(count, least, NO_SPLIT, where_less(most, count, NO_SPLIT, merit))
        if has_weights:
            merit = where_less(weight, rules.min_weight, NO_SPLIT, merit)
            merit = where_less(heaviest, weight, NO_SPLIT, merit)
        place = where_less(bar, merit, here, place)
        bar = where_less(bar, merit, fma(merit, 1.0 + TIE, rules.noise), bar)
        here += 1.0
    store(tally, BAR * LANES, bar)
    store(tally, PLACE * LANES, place)


@kernel
def scan(
    tally: Doubles, panel: Panel, packing: Packing, totals: Doubles, rules: Rules, first: int
) -> None:
    """Raise the tally by the cuts whose left side begins at bin `first`, which is 0 or 1.

    `totals` are the node's count, weight and sums.
    """
    if packing.sums > 1 or rules.criterion != VARIANCE or not is_null(rules.signs):
        scan_bins(tally, panel, packing, totals, rules, first, packing.has_weights, False)
    elif packing.has_weights:
        scan_bins(tally, panel, packing, totals, rules, first, True, True)
    else:
        scan_bins(tally, panel, packing, totals, rules, first, False, True)
