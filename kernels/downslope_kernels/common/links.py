"""From raw predictions, held as (outputs, rows), to what the user asked for, in float64."""

from typing import NamedTuple

from downslope_kernels.common.elementary import at_least, exp, sigmoid
from downslope_kernels.common.losses import largest
from downslope_kernels.common.matrix import Matrix, row_at
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Line,
    Wide,
    fma,
    inline,
    kernel,
    lane_numbers,
    line_of,
    load,
    root,
    store,
    total,
    where_less,
    widen,
)

RAW = 0
AFFINE = 1  # raw * scale + centre
EXPONENTIAL = 2  # exp(raw) * scale + centre
CHANCES = 3  # each output's own probability
DISTRIBUTION = 4  # probabilities that add up to 1; a lone output gives two
CHOICE = 5  # the number of the likeliest class
LENGTH = 6  # the root of the sum of the squares of the outputs
KINDS = 7

ALMOST_SURE = 0.9999999999999999  # so that log(1 - p) is finite


class Link(NamedTuple):
    kind: int
    width: int  # of a row of results
    units: Doubles  # (2, outputs): centre and scale


@inline
def result_width(kind: int, outputs: int) -> int:
    if kind == CHOICE or kind == LENGTH:
        return 1
    return max(outputs, 2) if kind == DISTRIBUTION else outputs


@inline
def transform(raw: Matrix, j: int, kind: int) -> None:
    """Do the part of the link that needs vectors. A lone output has a spare row below it."""
    top: Line = largest(raw, j)
    if kind == CHOICE:
        choice: Line = where_less(0.0, top, 1.0, 0.0)
        if raw.rows > 1:
            for o in range(raw.rows - 1, -1, -1):
                choice = where_less(load(row_at(raw, o), j), top, choice, float(o))
        store(raw.data, j, choice)
    elif kind == LENGTH:
        squares: Line = line_of(0.0)
        for o in range(raw.rows):
            squares = fma(load(row_at(raw, o), j), load(row_at(raw, o), j), squares)
        store(raw.data, j, root(squares))
    elif kind == DISTRIBUTION and raw.rows == 1:
        store(raw.data, j, exp(0.0 - at_least(top, 0.0)))
        store(row_at(raw, 1), j, exp(top - at_least(top, 0.0)))
    else:
        for o in range(raw.rows):
            z: Line = load(row_at(raw, o), j)
            if kind == CHANCES:
                store(row_at(raw, o), j, sigmoid(z))
            else:
                store(row_at(raw, o), j, exp(z - top if kind == DISTRIBUTION else z))


@kernel
def apply_link(out: Doubles, raw: Matrix, link: Link) -> float:
    """Fill `out`, (rows, link.width), using up `raw`. Return 0, or NaN if that is not finite."""
    probe: Line = line_of(0.0)
    for j in range(0, raw.columns, LANES):
        for o in range(raw.rows):
            zeros: Line = load(row_at(raw, o), j) * 0.0
            probe += where_less(lane_numbers(), float(raw.columns - j), zeros, 0.0)
        if link.kind > AFFINE:
            transform(raw, j, link.kind)
    has_units: bool = link.kind == AFFINE or link.kind == EXPONENTIAL
    done: int = raw.columns & -LANES if link.width == 1 and link.kind != CHANCES else 0
    for j in range(0, done, LANES):
        values: Wide = widen(load(raw.data, j))
        store(out, j, values * link.units[1] + link.units[0] if has_units else values)
    for r in range(done, raw.columns):
        whole: float = 0.0
        for o in range(link.width):
            value: float = row_at(raw, o)[r]
            if has_units:
                value = value * link.units[link.width + o] + link.units[o]
            elif link.kind == CHANCES:
                value = min(value, ALMOST_SURE)
            out[r * link.width + o] = value
            whole += value
        if link.kind == DISTRIBUTION:
            for o in range(link.width):
                out[r * link.width + o] /= whole
    return total(probe)
