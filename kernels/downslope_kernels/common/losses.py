"""Losses on raw predictions, each beside its slope.

Predictions and targets are held as (outputs, rows), so that a Line spans rows and even a single
output fills it.
"""

from typing import NamedTuple

from downslope_kernels.common.elementary import (
    at_least,
    clip,
    exp,
    flushed,
    log,
    log_one_plus,
    magnitude,
    negligible,
)
from downslope_kernels.common.matrix import Matrix, row_at
from downslope_kernels.dialect import (
    DOUBLE,
    LANES,
    Doubles,
    Floats,
    Line,
    Wide,
    fma,
    inline,
    kernel,
    line_of,
    load,
    load_like,
    store,
    where_less,
    wide_of,
    widen,
)

SQUARED = 0
ABSOLUTE = 1
HUBER = 2
POISSON = 3  # half the deviance, of a mean exp(raw)
LOGISTIC = 4  # one yes-or-no label for each output
SOFTMAX = 5  # one target: the number of the class
HINGE = 6  # labels as for LOGISTIC
QUANTILE = 7
GAMMA = 8  # half the deviance, of a mean exp(raw)

# The columns of `Loss.outputs`.
THRESHOLD = 0  # Huber's, the quantile, or the width over which the hinge's corner is rounded
GAIN = 1  # multiplies the slope
UNIT = 2  # multiplies the loss
OUTPUT_FIELDS = 3


class Loss(NamedTuple):
    kind: int
    smoothing: float  # the share of each label that is spread evenly over the classes
    outputs: Doubles


@inline
def poisson_cap() -> float:
    """Past this, exp goes on as a straight line, and cannot overflow."""
    return 300.0 if DOUBLE else 30.0


@inline
def exponential_at(kind: int, raw: Line) -> Line:
    """The costly term that a loss shares with its slope, if it has one."""
    if kind != POISSON and kind != LOGISTIC and kind != GAMMA:
        return raw
    if kind == GAMMA:
        raw = 0.0 - raw
    capped: Line = where_less(poisson_cap(), raw, poisson_cap(), raw)
    return exp(0.0 - magnitude(raw) if kind == LOGISTIC else capped)


@inline
def loss_at(kind: int, raw: Line, exponential: Line, target: Line, threshold: float) -> Line:
    error: Line = raw - target
    if kind == SQUARED:
        return 0.5 * error * error
    if kind == ABSOLUTE:
        return magnitude(error)
    if kind == HUBER:
        near: Line = clip(error, -threshold, threshold)
        return near * (error - 0.5 * near)
    if kind == POISSON:
        mean: Line = exponential * (1.0 + at_least(raw - poisson_cap(), 0.0))
        return fma(target, log(at_least(target, negligible())) - raw, mean - target)
    if kind == HINGE:
        shortfall: Line = at_least(fma(1.0 - 2.0 * target, raw, 1.0), 0.0)
        if threshold == 0.0:
            return shortfall
        rounded: Line = clip(shortfall, 0.0, threshold)
        return rounded * (shortfall - 0.5 * rounded) / threshold
    if kind == QUANTILE:
        return error * where_less(error, 0.0, -threshold, 1.0 - threshold)
    if kind == GAMMA:
        return fma(target, exponential, raw - log(at_least(target, negligible())) - 1.0)
    # Written from the side on which nothing cancels.
    likely: Line = where_less(raw, 0.0, 0.0, 1.0)
    return fma(likely - target, raw, log_one_plus(exponential))


@inline
def slope_at(kind: int, raw: Line, exponential: Line, target: Line, threshold: float) -> Line:
    if kind == SQUARED:
        return raw - target
    if kind == ABSOLUTE:
        return where_less(raw, target, -1.0, where_less(target, raw, 1.0, 0.0))
    if kind == HUBER:
        return clip(raw - target, -threshold, threshold)
    if kind == POISSON:
        return exponential - target
    if kind == HINGE:
        if threshold > 0.0:
            wrong: Line = 1.0 - 2.0 * target
            return wrong * clip(fma(wrong, raw, 1.0) / threshold, 0.0, 1.0)
        return where_less((2.0 * target - 1.0) * raw, 1.0, 1.0 - 2.0 * target, 0.0)
    if kind == QUANTILE:
        return where_less(raw, target, -threshold, where_less(target, raw, 1.0 - threshold, 0.0))
    if kind == GAMMA:
        return 1.0 - target * exponential
    unlikely: Line = exponential / (1.0 + exponential)
    return where_less(raw, 0.0, unlikely - target, (1.0 - target) - unlikely)


@inline
def weighted(x: Line, weight: Line) -> Line:
    """Padding has no weight, and may hold anything."""
    return where_less(0.0, weight, x * weight, 0.0)


@inline
def largest(raw: Matrix, j: int) -> Line:
    top: Line = load(raw.data, j)
    for o in range(1, raw.rows):
        top = where_less(top, load(row_at(raw, o), j), load(row_at(raw, o), j), top)
    return top


@inline
def label_share(label: Line, o: int, smoothing: float, classes: int) -> Line:
    spread: float = smoothing / classes
    return where_less(magnitude(label - float(o)), 0.5, 1.0 - smoothing + spread, spread)


@inline
def target_of(targets: Matrix, o: int, j: int, outputs: int) -> Line:
    """One target for several outputs is the number of a class, and each stands against the rest."""
    if targets.rows < outputs:
        return label_share(load(targets.data, j), o, 0.0, outputs)
    return load(row_at(targets, o), j)


@inline
def softmax_loss(raw: Matrix, j: int, label: Line, weight: Line, smoothing: float) -> Line:
    top: Line = largest(raw, j)
    odds: Line = line_of(0.0)
    shortfall: Line = line_of(0.0)
    for o in range(raw.rows):
        gap: Line = load(row_at(raw, o), j) - top
        shortfall = fma(label_share(label, o, smoothing, raw.rows), gap, shortfall)
        store(row_at(raw, o), j, exp(gap))
        odds += load(row_at(raw, o), j)
    inverse: Line = 1.0 / odds
    for o in range(raw.rows):
        slope: Line = load(row_at(raw, o), j) * inverse - label_share(label, o, smoothing, raw.rows)
        store(row_at(raw, o), j, flushed(weighted(slope, weight)))
    return log(odds) - shortfall


@kernel
def apply_loss(
    tally: Doubles, raw: Matrix, targets: Matrix, weights: Floats, scale: float, loss: Loss
) -> None:
    """Add each row's weighted loss to `tally`, and turn `raw` into slopes times weight * scale."""
    for j in range(0, raw.columns, LANES):
        weight: Line = load(weights, j)
        sums: Wide = load_like(wide_of(0.0), tally, j)
        if loss.kind == SOFTMAX:
            value: Line = softmax_loss(
                raw, j, load(targets.data, j), weight * scale, loss.smoothing
            )
            sums += widen(weighted(value, weight))
        else:
            for o in range(raw.rows):
                z: Line = load(row_at(raw, o), j)
                y: Line = target_of(targets, o, j, raw.rows)
                y = fma(y, 1.0 - loss.smoothing, loss.smoothing / 2)
                threshold: float = loss.outputs[o * OUTPUT_FIELDS + THRESHOLD]
                shared: Line = exponential_at(loss.kind, z)
                value = weighted(loss_at(loss.kind, z, shared, y, threshold), weight)
                sums += widen(value) * loss.outputs[o * OUTPUT_FIELDS + UNIT]
                gain: float = scale * loss.outputs[o * OUTPUT_FIELDS + GAIN]
                slope: Line = weighted(slope_at(loss.kind, z, shared, y, threshold), weight * gain)
                store(row_at(raw, o), j, flushed(slope))
        store(tally, j, sums)
