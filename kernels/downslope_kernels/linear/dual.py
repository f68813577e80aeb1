"""Dual coordinate ascent for a classifier with an L2 penalty (Shalev-Shwartz and Zhang, 2013).

Each row has a pull from 0 to 1, which at the optimum is the size of its loss's slope. The coefs are
the sum of the centred rows times their signed pulls. A visit sets one pull to its best value given
all the others, so there is no step to choose. Each output is an ascent of its own.
"""

from typing import NamedTuple

from downslope_kernels.common.elementary import sigmoid
from downslope_kernels.common.examples import Examples
from downslope_kernels.common.losses import HINGE
from downslope_kernels.common.matrix import Span, padded
from downslope_kernels.common.randomness import random_below, random_bits
from downslope_kernels.common.table import Table
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Ints,
    at,
    entry,
    inline,
    is_null,
    kernel,
    line_of,
    null_doubles,
    prange,
    prefetch,
    total,
)
from downslope_kernels.linear.rows import add_row, ask_for_sparse_row, bytes_ahead, row_dot

# An output's state starts with a Line of these. Then comes w, padded, which leaves out the centring
# of sparse rows, and then the fields of each row.
ANCHORED = 0  # the intercept, if the pulls were in balance
IMBALANCE = 1  # the sum of the rows' multiples in w
MEANS_DOT = 2  # means . w
GAP = 3  # the weighted sum of the duality gaps that the rows had as they were met
BAR = 4  # a row with a wider gap stays in the queue
QUEUED = 5  # rows
KEPT = 6  # of them, so far

PULL = 0
ODDS = 1  # for the log loss, the pull is sigmoid(-odds); so they start at SURE
MET = 2  # the raw prediction
ROW_FIELDS = 3

SURE = 700.0
AHEAD = 4  # rows
NEWTON_STEPS = 40
SHORT_STEP = 0.03  # of the odds; the next would be about its square


class Ascent(NamedTuple):
    kind: int
    rounding: float  # of the hinge's corner
    gain: float  # from a pull to the row's multiple in w
    slack: float  # the intercept acts as a column whose cells have this square
    hefts: Doubles  # each centred row's squared length, plus the slack
    leans: Doubles  # each sparse row . means
    centre_lean: float  # means . means
    outputs: int
    room: int  # between the outputs' states
    seed: int


@inline
def best_for_hinge(fields: Doubles, margin: float, stiffness: float, rounding: float) -> float:
    """`stiffness` is how far a whole pull moves the row's own margin. Returns the row's gap."""
    old: float = fields[PULL]
    shortfall: float = 1.0 - margin
    fields[PULL] = min(1.0, max(0.0, old + (shortfall - rounding * old) / (stiffness + rounding)))
    due: float = 1.0 if shortfall > 0.0 else 0.0  # the size of the loss's slope
    if shortfall > 0.0 and shortfall < rounding:
        due = shortfall / rounding
    return (due - old) * (shortfall - 0.5 * rounding * (due + old))


@inline
def best_for_log_loss(fields: Doubles, margin: float, stiffness: float) -> float:
    """By Newton's method, which is safe on the side of zero where the root lies.

    The gap is right to second order, which is enough once it is small.
    """
    old: float = fields[PULL]
    pull: float = old
    odds: float = fields[ODDS]
    slope: float = 1.0
    side: float = 1.0 if margin + stiffness * (0.5 - old) > 0.0 else -1.0
    for _ in range(NEWTON_STEPS):
        slope = 1.0 + stiffness * pull * (1.0 - pull)
        step: float = (odds - margin - stiffness * (pull - old)) / slope
        odds = side * max(side * (odds - step), 0.0)
        pull = total(sigmoid(line_of(-odds))) / LANES
        if step * step < SHORT_STEP * SHORT_STEP:
            break
    gap: float = 0.5 * (pull - old) * (fields[ODDS] - margin) * slope
    fields[PULL] = pull
    fields[ODDS] = odds
    return max(gap, -gap)


@kernel
def visit_rows(
    state: Doubles,
    queue: Ints,
    label: int,
    table: Table,
    examples: Examples,
    ascent: Ascent,
    span: Span,
) -> None:
    """The rows that stay in the queue are shuffled into its start."""
    w: Doubles = at(state, LANES)
    rows: Doubles = at(w, padded(table.columns))
    queued: int = int(state[QUEUED])
    kept: int = int(state[KEPT])
    stream: int = random_bits(ascent.seed, label)
    for position in range(span.first, min(span.first + span.size, queued)):
        row: int = queue[position]
        ahead: Bytes = bytes_ahead(table, queue, position + AHEAD, queued)
        ask_for_sparse_row(table, queue, position + AHEAD, queued)
        prefetch(rows, ROW_FIELDS * queue[min(position + AHEAD, queued - 1)])
        fields: Doubles = at(rows, ROW_FIELDS * row)
        lean: float = 0.0 if is_null(ascent.leans) else ascent.leans[row]
        lift: float = state[IMBALANCE] * (ascent.slack + ascent.centre_lean - lean)
        fields[MET] = row_dot(table, row, w, ahead) + (state[ANCHORED] - state[MEANS_DOT] + lift)
        sign: float = 1.0 if examples.targets[row] == label else -1.0
        margin: float = sign * fields[MET]
        weight: float = 1.0 if is_null(examples.weights) else examples.weights[row]
        stiffness: float = ascent.gain * weight * ascent.hefts[row]
        old: float = fields[PULL]
        if ascent.kind == HINGE:
            gap: float = weight * best_for_hinge(fields, margin, stiffness, ascent.rounding)
        else:
            gap = weight * best_for_log_loss(fields, margin, stiffness)
        if fields[PULL] != old:
            multiple: float = (fields[PULL] - old) * sign * ascent.gain * weight
            add_row(w, table, row, multiple, null_doubles(), ahead)
            state[IMBALANCE] += multiple
            state[MEANS_DOT] += multiple * lean
        state[GAP] += gap
        if gap > state[BAR]:
            place: int = min(kept, random_below(kept + 1, stream, position))
            queue[kept] = queue[place]
            queue[place] = row
            kept += 1
    state[KEPT] = kept


@entry
def ascend_dual(
    states: Doubles,
    queues: Ints,
    table: Table,
    examples: Examples,
    ascent: Ascent,
    first: int,
    last: int,
    threads: int,
) -> None:
    """Visit each output's queue from `first` to `last`. `queues` is (outputs, examples)."""
    for thread in prange(threads):
        for output in range(int(thread), ascent.outputs, threads):
            visit_rows(
                at(states, output * ascent.room),
                at(queues, output * examples.size),
                output if ascent.outputs > 1 else 1,
                table,
                examples,
                ascent,
                Span(first, last - first),
            )
