"""What an instalment does to the columns that it lacks: it thins their moments, and the penalty
wears their coefs down. These are most of a stream of hashed words, so each is visited only twice.
"""

from typing import NamedTuple

from downslope_kernels.common.elementary import at_least, magnitude
from downslope_kernels.common.matrix import Span, share
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Line,
    entry,
    fma,
    inline,
    kernel,
    line_of,
    load,
    nonzero_lanes,
    prange,
    root,
    store,
    where_less,
)

COMMON = 0.1  # a mean over a spread: that of a word in about one row of a hundred
TINY = 1e-305


class Columns(NamedTuple):
    means: Doubles
    spreads: Doubles
    coefs: Doubles  # (outputs, size)
    outputs: int
    size: int  # at least a Line


class Wear(NamedTuple):
    earlier: float  # the share of all the weight that came before this instalment
    rate: float  # the mean over its steps
    steps: int
    l1: float  # in the units of the coefs
    l2: float
    floor: float
    is_scaled: int  # whether steps are divided by each column's variance plus the floor


@kernel
def mark_span(marks: Bytes, columns: Columns, span: Span) -> None:
    for start in range(span.first, span.first + span.size, LANES):
        j: int = min(start, columns.size - LANES)
        size: Line = magnitude(load(columns.means, j))
        lanes: int = nonzero_lanes(where_less(COMMON * load(columns.spreads, j), size, 1.0, 0.0))
        for lane in range(LANES if lanes != 0 else 0):
            marks[j + lane] = (lanes >> lane) & 1


@entry
def mark_common(marks: Bytes, columns: Columns, threads: int) -> None:
    """Among zeros, put a 1 for each column in which a zero is far enough from the mean to teach."""
    for thread in prange(threads):
        mark_span(marks, columns, share(columns.size, LANES, thread, threads))


@inline
def power(base: Line, times: int) -> Line:
    result: Line = line_of(1.0)
    while times > 0:
        if (times & 1) != 0:
            result = result * base
        base = base * base
        times >>= 1
    return result


@kernel
def wear_span(out: Columns, columns: Columns, wear: Wear, span: Span) -> None:
    for start in range(span.first, span.first + span.size, LANES):
        j: int = min(start, columns.size - LANES)
        mean: Line = load(columns.means, j)
        spread: Line = load(columns.spreads, j)
        ratio: Line = mean / at_least(spread, TINY)
        spread = spread * root(wear.earlier * fma(ratio * ratio, 1.0 - wear.earlier, 1.0))
        store(out.means, j, mean * wear.earlier)
        store(out.spreads, j, spread)
        step: Line = line_of(wear.rate)
        if wear.is_scaled != 0:
            step = step / at_least(fma(spread, spread, wear.floor), 1e-290)
        left: Line = power(at_least(1.0 - step * wear.l2, 0.0), wear.steps)
        toll: Line = fma(step, wear.l1 * wear.steps, TINY)  # so that none ends as a subnormal
        for place in range(j, columns.outputs * columns.size, columns.size):
            coef: Line = load(columns.coefs, place) * left
            store(out.coefs, place, at_least(coef - toll, 0.0) - at_least((0.0 - coef) - toll, 0.0))


@entry
def wear_columns(out: Columns, columns: Columns, wear: Wear, threads: int) -> None:
    """The results hold only for columns that are not common."""
    for thread in prange(threads):
        wear_span(out, columns, wear, share(columns.size, LANES, thread, threads))
