"""From a panel to the best split in it."""

from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Ints,
    as_ints,
    as_shorts,
    at,
    inline,
    is_null,
    kernel,
    line_of,
    store,
)
from downslope_kernels.tree.levels import MOST_CODES, rank_levels
from downslope_kernels.tree.nodes import (
    COLUMN,
    HIGH,
    LEFT,
    LEVEL_WORDS,
    LEVELS,
    LOW,
    MERIT,
    MISSING_LEFT,
    NO_SPLIT,
    TIE,
    beats,
    bit,
)
from downslope_kernels.tree.panels import (
    NO_COLUMN,
    Packing,
    Panel,
    bin_step,
    cell_of,
    code_of,
    count_in,
    sum_in,
    weight_in,
)
from downslope_kernels.tree.scan import BAR, PLACE, RUNNING, SIGNS, Rules, scan


@inline
def desk_size(words: int, lanes: int) -> int:
    """A thread's scratch: keys and codes for ranked levels, their words, and a scan's tally."""
    return MOST_CODES * (4 + words * lanes) + (RUNNING + words) * lanes


@inline
def last_filled(panel: Panel, packing: Packing, b: int, lane: int) -> int:
    while b > 0 and count_in(cell_of(panel, packing, b, lane), packing) == 0:
        b -= 1
    return b


@inline
def record_levels(split: Doubles, panel: Panel, packing: Packing, lane: int, cut: int) -> None:
    """A level that the node has not met goes the way of missing cells."""
    levels: Ints = as_ints(at(split, LEVELS))
    for word in range(LEVEL_WORDS):
        levels[word] = int(split[MISSING_LEFT]) - 1
    for b in range(1, panel.bins):
        is_apart: bool = (b > cut) == (split[MISSING_LEFT] > 0.0)
        if is_apart and count_in(cell_of(panel, packing, b, lane), packing) > 0:
            code: int = code_of(panel, b, lane)
            levels[code >> 6] ^= bit(code & 63)


@inline
def record(
    split: Doubles, panel: Panel, packing: Packing, totals: Doubles, lane: int, place: float
) -> int:
    """Describe the cut at `place`, and return its last bin on the left."""
    missing_left: bool = place > int(place)
    cut: int = last_filled(panel, packing, int(place), lane)
    if cut == 0:  # missing cells that stand alone always go right
        missing_left = False
        cut = last_filled(panel, packing, panel.bins - 1, lane)
    count: int = 0
    weight: int = 0
    amount: int = 0
    for b in range(0 if missing_left else 1, cut + 1):
        cell: Ints = cell_of(panel, packing, b, lane)
        count += count_in(cell, packing)
        weight += weight_in(cell, packing)
        amount += sum_in(cell, packing, 0)
    if count_in(cell_of(panel, packing, 0, lane), packing) == 0:  # any later ones follow the crowd
        missing_left = 2.0 * weight > totals[1] * (1.0 + TIE)
    beyond: int = cut + 1
    while beyond < panel.bins and count_in(cell_of(panel, packing, beyond, lane), packing) == 0:
        beyond += 1
    split[COLUMN] = panel.columns[lane]
    split[LOW] = code_of(panel, cut, lane)
    split[HIGH] = code_of(panel, beyond, lane) if beyond < panel.bins else 0
    split[MISSING_LEFT] = 1.0 if missing_left else 0.0
    split[LEFT] = count
    split[LEFT + 1] = weight
    split[LEFT + 2] = amount
    return cut


@kernel
def search_lanes(
    split: Doubles,
    panel: Panel,
    packing: Packing,
    totals: Doubles,
    rules: Rules,
    tally: Doubles,
    chosen: int,
) -> None:
    """`chosen` has a bit for each lane to look at."""
    store(tally, BAR * LANES, line_of(NO_SPLIT))
    has_missing: bool = False
    for lane in range(LANES):
        is_chosen: bool = (chosen >> lane & 1) == 1
        is_bound: bool = is_chosen and not is_null(rules.signs)
        tally[SIGNS * LANES + lane] = rules.signs[panel.columns[lane]] if is_bound else 0.0
        has_missing = has_missing or (is_chosen and panel.words[lane] != 0)
    scan(tally, panel, packing, totals, rules, 1)
    if has_missing:
        scan(tally, panel, packing, totals, rules, 0)
    best: int = -1
    for lane in range(LANES):
        bar: float = tally[BAR * LANES + lane]
        merit: float = max(bar - rules.noise, 0.0) / (1.0 + TIE) if bar >= 0.0 else NO_SPLIT
        if (chosen >> lane & 1) == 0:
            continue
        if rules.level_price > 0.0 and rules.categorical[panel.columns[lane]]:
            levels: int = last_filled(panel, packing, panel.bins - 1, lane)
            merit -= rules.level_price * max(levels - 2, 0) * (totals[1] + 2.0 * rules.l2)
        if beats(merit, split[MERIT], rules.noise):
            split[MERIT] = merit
            best = lane
    if best >= 0:
        cut: int = record(split, panel, packing, totals, best, tally[PLACE * LANES + best])
        if rules.categorical[panel.columns[best]]:
            record_levels(split, panel, packing, best, cut)


@kernel
def search(
    split: Doubles, panel: Panel, packing: Packing, totals: Doubles, rules: Rules, desk: Doubles
) -> None:
    """Replace the split in a node's fields, if the panel has a better one."""
    words: Ints = as_ints(at(desk, 4 * MOST_CODES))
    tally: Doubles = at(desk, MOST_CODES * (4 + bin_step(packing)))
    ranked: Panel = Panel(
        words, min(panel.bins, MOST_CODES), panel.columns, as_shorts(at(desk, 2 * MOST_CODES))
    )
    numbers: int = 0
    categories: int = 0
    bins: int = 0
    for lane in range(LANES):
        if panel.columns[lane] == NO_COLUMN:
            continue
        if rules.categorical[panel.columns[lane]]:
            categories |= 1 << lane
            bins = max(bins, rank_levels(ranked, panel, packing, totals, lane, desk))
        else:
            numbers |= 1 << lane
    if numbers:
        search_lanes(split, panel, packing, totals, rules, tally, numbers)
    if categories:
        ranked = Panel(words, bins, panel.columns, ranked.codes)
        search_lanes(split, ranked, packing, totals, rules, tally, categories)
