"""Stochastic and mini-batch descent on a linear model. Each output is a descent of its own.

The coefs w act on centred, unscaled cells. A step on the scaled problem moves them by the gradient
times factor ** 2.

A step on sparse rows touches only their stored cells. What it owes to every column waits for the
next settlement: the penalties, and the move that centring causes, which is `drift` times DRIFTS.
"""

from typing import NamedTuple

from downslope_kernels.common.elementary import at_least, flushed
from downslope_kernels.common.examples import Examples, gather_targets, row_number
from downslope_kernels.common.losses import (
    GAIN,
    THRESHOLD,
    Loss,
    apply_loss,
    exponential_at,
    label_share,
    slope_at,
)
from downslope_kernels.common.matrix import Matrix, Span, padded, share
from downslope_kernels.common.schedules import Schedule, rate_at
from downslope_kernels.common.table import Table
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Line,
    at,
    entry,
    fma,
    inline,
    is_null,
    kernel,
    line_of,
    load,
    prange,
    prefetch,
    store,
    total,
    where_less,
)
from downslope_kernels.linear.rows import add_row, ask_for_sparse_row, bytes_ahead, row_dot

# The rows of `Descent.columns`.
FACTORS = 0
MEANS = 1  # zero for dense rows, which are centred as they are read
DRIFTS = 2  # mean * factor ** 2
SHRINKS = 3  # the L2 strength * factor ** 2
TOLLS = 4  # the L1 strength * factor ** 2
COLUMN_FIELDS = 5

# An output's state starts with a Line of these. Then come three padded vectors: w, w as it was last
# settled, and the L1 penalty that it has paid. Then five of `capacity`: losses, and scratch space.
INTERCEPT = 0
CENTRE_DOT = 1  # means . w, leaving out the drift
DRIFT = 2
OWED = 3  # the sum of the rates since the last settlement
TRAVELLED = 4  # the sum of the rates in this epoch


class Descent(NamedTuple):
    batch: int
    chunk: int  # rows whose targets are gathered together: a whole number of batches
    capacity: int  # a chunk, padded, and a spare Line
    period: int  # steps between settlements; 0 if nothing is ever owed
    # NULL for the user's own step. Ours is guarded: no row's step may overshoot that row's target,
    # by these measures of its curvature, and a short last batch takes a step in proportion.
    hefts: Doubles
    intercept_gain: float  # 1, or 0 to hold it still
    columns: Doubles
    leans: Doubles  # each sparse row . DRIFTS
    centre_lean: float  # MEANS . DRIFTS
    outputs: int
    room: int  # between the outputs' states


class Trail(NamedTuple):
    """Where to copy the first Line and w after every so many steps, a multiple of the period."""

    points: Doubles  # (points, outputs, LANES + padded columns), or NULL
    every: int


@kernel
def settle(state: Doubles, descent: Descent, step: int, rate: float) -> None:
    """Bring every coef up to date. After one step, L2 is exactly a term of the gradient. The steps
    before that one pay it as a proximal step, which is stable however many they are.

    L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009), under which a coef that
    noise has moved off zero still returns there.
    """
    w: Doubles = at(state, LANES)
    columns: Doubles = descent.columns
    drift: float = state[DRIFT]
    earlier: float = state[OWED] - rate
    travelled: float = state[TRAVELLED]
    dots: Line = line_of(0.0)
    for j in range(0, step, LANES):
        shrink: Line = load(columns, SHRINKS * step + j)
        free: Line = fma(drift, load(columns, DRIFTS * step + j), load(w, j))
        free = fma(shrink * -rate, load(w, step + j), free)
        due: Line = travelled * load(columns, TOLLS * step + j)
        paid: Line = load(w, 2 * step + j)
        above: Line = at_least(free - (due + paid), 0.0)
        new: Line = where_less(0.0, free, above, 0.0 - at_least((paid - due) - free, 0.0))
        store(w, 2 * step + j, paid + (new - free))
        if earlier > 0.0:
            new = new / fma(earlier, shrink, 1.0)
        store(w, j, new)
        store(w, step + j, new)
        dots = fma(load(columns, MEANS * step + j), new, dots)
    state[CENTRE_DOT] = total(dots)
    state[DRIFT] = 0.0
    state[OWED] = 0.0


@inline
def take_step(
    state: Doubles,
    raw: Doubles,
    table: Table,
    examples: Examples,
    loss: Loss,
    descent: Descent,
    rows: Span,
    rate: float,
) -> None:
    """The batch's targets, weights and slopes follow `raw`, each `capacity` further on."""
    w: Doubles = at(state, LANES)
    slopes: Doubles = at(raw, 3 * descent.capacity)
    distance: int = 8 if table.columns > 64 else 16  # rows: about as long as memory takes
    base: float = state[INTERCEPT] - (state[CENTRE_DOT] + state[DRIFT] * descent.centre_lean)
    for r in range(rows.size):
        row: int = row_number(examples.order, rows.first + r)
        later: int = rows.first + r + max(distance, rows.size)
        ahead: Bytes = bytes_ahead(table, examples.order, later, examples.size)
        ask_for_sparse_row(table, examples.order, rows.first + r + distance, examples.size)
        lean: float = 0.0 if is_null(descent.leans) else state[DRIFT] * descent.leans[row]
        if not is_null(descent.hefts):
            prefetch(descent.hefts, row)
        raw[r] = row_dot(table, row, w, ahead) + (base + lean)
    gain: float = -rate * loss.outputs[GAIN] / rows.size
    for j in range(0, rows.size, LANES):
        z: Line = line_of(raw[0]) if rows.size == 1 else load(raw, j)  # a load would stall
        y: Line = load(raw, descent.capacity + j)
        slope: Line = slope_at(
            loss.kind, z, exponential_at(loss.kind, z), y, loss.outputs[THRESHOLD]
        )
        store(slopes, j, flushed(slope * (load(raw, 2 * descent.capacity + j) * gain)))
    whole: float = 0.0
    for r in range(rows.size):
        row = row_number(examples.order, rows.first + r)
        ahead = bytes_ahead(
            table, examples.order, rows.first + r + max(distance, rows.size), examples.size
        )
        if not is_null(descent.hefts):
            reach: float = rate * raw[2 * descent.capacity + r] * descent.hefts[row]
            if reach > rows.size:
                slopes[r] *= rows.size / reach
        add_row(w, table, row, slopes[r], descent.columns, ahead)
        whole += slopes[r]
        if not is_null(descent.leans):
            state[CENTRE_DOT] += slopes[r] * descent.leans[row]
    state[INTERCEPT] += whole * descent.intercept_gain
    state[DRIFT] -= whole
    state[OWED] += rate
    state[TRAVELLED] += rate


@kernel
def descend_output(
    state: Doubles,
    output: int,
    table: Table,
    examples: Examples,
    loss: Loss,
    descent: Descent,
    schedule: Schedule,
    trail: Trail,
    steps: int,
    span: Span,
) -> None:
    step: int = padded(table.columns)
    tally: Doubles = at(state, LANES + 3 * step)
    raw: Doubles = at(tally, descent.capacity)
    weights: Doubles = at(raw, 2 * descent.capacity)
    taken: int = span.first // descent.batch
    since: int = taken % descent.period if descent.period > 0 else 0
    for first in range(span.first, span.first + span.size, descent.chunk):
        size: int = min(descent.chunk, examples.size - first)
        targets: Matrix = Matrix(at(raw, descent.capacity), 1, size, descent.capacity, 1)
        gather_targets(targets, weights, examples, first)
        if descent.outputs > 1:  # this class against the rest
            for j in range(0, size, LANES):
                store(targets.data, j, label_share(load(targets.data, j), output, 0.0, 1))
        for r in range(0, size, descent.batch):
            rows: Span = Span(first + r, min(descent.batch, size - r))
            rate: float = rate_at(schedule, steps + taken)
            if rows.size < descent.batch and not is_null(descent.hefts):
                rate = rate * rows.size / descent.batch
            take_step(state, at(raw, r), table, examples, loss, descent, rows, rate)
            taken += 1
            since += 1
            ends: bool = rows.first + rows.size == examples.size
            if since == descent.period or (ends and descent.period > 0):
                settle(state, descent, step, rate)
                since = 0
            if not is_null(trail.points) and taken % trail.every == 0:
                point: int = (taken // trail.every - 1) * descent.outputs + output
                for j in range(0, LANES + step, LANES):
                    store(trail.points, point * (LANES + step) + j, load(state, j))
        apply_loss(tally, Matrix(raw, 1, size, descent.capacity, 1), targets, weights, 1.0, loss)


@entry
def descend_linear(
    states: Doubles,
    table: Table,
    examples: Examples,
    loss: Loss,
    descent: Descent,
    schedule: Schedule,
    trail: Trail,
    steps: int,
    first: int,
    last: int,
    threads: int,
) -> None:
    """Train on an epoch's positions from `first` to `last`, both of them at the edges of chunks."""
    for thread in prange(threads):
        mine: Span = share(descent.outputs, 1, thread, threads)
        for output in range(mine.first, mine.first + mine.size):
            state: Doubles = at(states, output * descent.room)
            span: Span = Span(first, last - first)
            descend_output(
                state, output, table, examples, loss, descent, schedule, trail, steps, span
            )
