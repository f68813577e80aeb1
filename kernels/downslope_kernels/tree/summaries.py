"""What a node of a lone tree predicts, and what each of its rows adds to a histogram.

Both are worked out afresh in each node, so small differences deep in a tree keep all their digits.
"""

from typing import NamedTuple

from downslope_kernels.common.elementary import log
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Int32s,
    Ints,
    at,
    inline,
    is_null,
    kernel,
    line_of,
    total,
)
from downslope_kernels.tree.nodes import COUNT, IMPURITY, WEIGHT
from downslope_kernels.tree.panels import Packing, count_bits_for, first_word, full_scale, whole
from downslope_kernels.tree.scan import DEVIANCE, ENTROPY, VARIANCE

LOG_2 = 0.6931471805599453


class Targets(NamedTuple):
    values: Doubles  # (rows, width), or the number of each row's class
    width: int  # of a prediction
    are_classes: bool
    criterion: int
    weights: Doubles  # NULL if all are 1


class Terms(NamedTuple):
    """Each of a node's rows adds a few amounts to a bin. Both arrays are (terms, rows)."""

    amounts: Ints
    offsets: Int32s  # of the word within the bin
    totals: Doubles  # the count, the weight and the sums
    tallies: Ints  # the sums, while they are added up
    words: Int32s  # that of each class which the node holds


class Summary(NamedTuple):
    packing: Packing  # with no sums if the node is pure
    terms: int
    scale: float  # from weighted targets to amounts
    heft: float  # the weight of a row, on an average by weight


@inline
def weight_of(targets: Targets, row: int) -> float:
    return 1.0 if is_null(targets.weights) else targets.weights[row]


@inline
def x_log(x: float, ratio: float) -> float:
    return x * total(log(line_of(ratio))) / LANES if ratio > 1e-300 else 0.0


@kernel
def describe_numbers(node: Doubles, means: Doubles, targets: Targets, rows: Int32s) -> float:
    """Return the summed distance from the means, which is exactly 0 if all targets are equal."""
    spread: float = 0.0
    impurity: float = 0.0
    for o in range(targets.width):
        y: Doubles = at(targets.values, o)
        anchor: float = y[rows[0] * targets.width]
        shift: float = 0.0
        for i in range(int(node[COUNT])):
            shift += weight_of(targets, rows[i]) * (y[rows[i] * targets.width] - anchor)
        mean: float = anchor + shift / node[WEIGHT]
        for i in range(int(node[COUNT])):
            value: float = y[rows[i] * targets.width]
            weight: float = weight_of(targets, rows[i])
            spread += weight * abs(value - mean)
            if targets.criterion == DEVIANCE:
                impurity += x_log(weight * value, value / mean)
            else:
                impurity += weight * (value - mean) * (value - mean)
        means[o] = mean
    node[IMPURITY] = impurity / (node[WEIGHT] * targets.width)
    return spread


@kernel
def describe_classes(
    node: Doubles, shares: Doubles, targets: Targets, rows: Int32s, words: Int32s
) -> int:
    """Number the classes that are present in `words`, and return how many there are."""
    for k in range(targets.width):
        shares[k] = 0.0
    for i in range(int(node[COUNT])):
        shares[int(targets.values[rows[i]])] += weight_of(targets, rows[i])
    present: int = 0
    impurity: float = 0.0
    for k in range(targets.width):
        words[k] = present
        if shares[k] > 0.0:
            present += 1
            p: float = shares[k] / node[WEIGHT]
            shares[k] = p
            impurity += -x_log(p, p) / LOG_2 if targets.criterion == ENTROPY else p * (1.0 - p)
    node[IMPURITY] = impurity
    return present


@inline
def set_term(terms: Terms, place: int, word: int, amount: int) -> None:
    terms.amounts[place] = amount
    terms.offsets[place] = word * LANES


@kernel
def fill_terms(
    terms: Terms, summary: Summary, node: Doubles, means: Doubles, targets: Targets, rows: Int32s
) -> None:
    packing: Packing = summary.packing
    size: int = int(node[COUNT])
    terms.totals[0] = size
    terms.totals[1] = 0.0 if packing.has_weights else size
    for k in range(packing.sums + 1):
        terms.tallies[k] = 0
    if targets.are_classes:
        for i in range(size):
            word: int = terms.words[int(targets.values[rows[i]])]
            amount: int = whole(weight_of(targets, rows[i]) * summary.scale)
            terms.tallies[word] += amount
            set_term(terms, i, 0, first_word(packing, amount * int(word == 0)))
            if packing.sums > 1:
                set_term(terms, size + i, word, amount * int(word > 0))
        for k in range(packing.sums):
            terms.totals[2 + k] = terms.tallies[k]
    else:
        for o in range(targets.width):
            centre: float = means[o] if targets.criterion == VARIANCE else 0.0
            summed: int = 0
            for i in range(size):
                value: float = targets.values[rows[i] * targets.width + o] - centre
                amount = whole(weight_of(targets, rows[i]) * value * summary.scale)
                summed += amount
                set_term(terms, o * size + i, o, amount if o else first_word(packing, amount))
            terms.totals[2 + o] = summed
    if packing.has_weights:
        scale: float = full_scale(packing) / node[WEIGHT]
        summed = 0
        for i in range(size):
            amount = max(1, whole(targets.weights[rows[i]] * scale))
            summed += amount
            set_term(terms, (summary.terms - 1) * size + i, packing.sums, amount)
        terms.totals[1] = summed


@inline
def summarise(
    node: Doubles, values: Doubles, targets: Targets, rows: Int32s, size: int, terms: Terms
) -> Summary:
    """Fill in the node's statistics and its prediction."""
    weight: float = 0.0
    squares: float = 0.0
    for i in range(size):
        weight += weight_of(targets, rows[i])
        squares += weight_of(targets, rows[i]) * weight_of(targets, rows[i])
    node[COUNT] = size
    node[WEIGHT] = weight
    sums: int = targets.width
    count: int = sums
    extent: float = weight
    if targets.are_classes:
        sums = describe_classes(node, values, targets, rows, terms.words)
        if sums == 1 or (sums == 2 and targets.criterion == VARIANCE):  # one mirrors the other
            sums -= 1
        count = min(sums, 2)
    else:
        extent = describe_numbers(node, values, targets, rows)
        if extent == 0.0:
            sums = 0
        if targets.criterion == DEVIANCE:
            extent = 0.0
            for o in range(targets.width):
                extent += values[o] * weight
    packing: Packing = Packing(count_bits_for(size), sums, not is_null(targets.weights))
    scale: float = full_scale(packing) / max(extent, 1e-280)
    return Summary(packing, count + int(packing.has_weights), scale, squares / weight)


@inline
def impurity_removed(merit: float, summary: Summary, targets: Targets, weight: float) -> float:
    """A scan's merit, as the fall in weight times impurity."""
    if targets.criterion == ENTROPY:
        return merit / summary.scale / LOG_2
    if targets.criterion == DEVIANCE:
        return merit / summary.scale / targets.width
    fall: float = merit / summary.scale / summary.scale / weight
    if targets.are_classes:
        return 2.0 * fall if summary.packing.sums == 1 else fall
    return fall / targets.width


@inline
def chance_gain(node: Doubles, summary: Summary, targets: Targets) -> float:
    """What one free parameter would remove of the impurity, were the targets pure noise."""
    if targets.criterion == ENTROPY:
        return summary.heft / (2.0 * LOG_2)
    free: int = summary.packing.sums - int(targets.are_classes)
    return summary.heft * node[IMPURITY] / max(free, 1)
