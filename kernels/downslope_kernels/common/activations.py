"""Activations, each beside its slope. A slope is found from the activation's own output."""

from downslope_kernels.common.elementary import at_least, clip, flushed, sigmoid, tanh
from downslope_kernels.common.matrix import Matrix, row_at
from downslope_kernels.dialect import (
    LANES,
    Line,
    fma,
    inline,
    kernel,
    lane_numbers,
    line_of,
    load,
    store,
    where_less,
)

IDENTITY = 0
RELU = 1
SIGMOID = 2
HARD_SIGMOID = 3
TANH = 4
LEAKY_RELU = 5
LEAK = 0.2


@inline
def activation_of(kind: int, x: Line) -> Line:
    if kind == RELU:
        return at_least(x, 0.0)
    if kind == SIGMOID:
        return flushed(sigmoid(x))
    if kind == HARD_SIGMOID:
        return clip(fma(x, 1.0 / 6.0, 0.5), 0.0, 1.0)
    if kind == TANH:
        return tanh(x)
    if kind == LEAKY_RELU:
        return where_less(x, 0.0, x * LEAK, x)
    return x


@inline
def activation_slope(kind: int, y: Line) -> Line:
    if kind == RELU:
        return where_less(0.0, y, 1.0, 0.0)
    if kind == SIGMOID:
        return y * (1.0 - y)
    if kind == HARD_SIGMOID:
        return where_less(0.0, y, where_less(y, 1.0, 1.0 / 6.0, 0.0), 0.0)
    if kind == TANH:
        return 1.0 - y * y
    if kind == LEAKY_RELU:
        return where_less(0.0, y, 1.0, LEAK)
    return line_of(1.0)


@inline
def store_within(m: Matrix, r: int, j: int, line: Line) -> None:
    """Store a Line, with zeros in the padding."""
    store(row_at(m, r), j, where_less(lane_numbers(), float(m.columns - j), line, 0.0))


@kernel
def activate(values: Matrix, kind: int) -> None:
    for r in range(values.rows):
        for j in range(0, values.columns, LANES):
            store_within(values, r, j, activation_of(kind, load(row_at(values, r), j)))


@kernel
def apply_slope(slopes: Matrix, values: Matrix, kind: int) -> None:
    """Carry `slopes` back through the activation that gave `values`."""
    for r in range(slopes.rows):
        for j in range(0, slopes.columns, LANES):
            slope: Line = activation_slope(kind, load(row_at(values, r), j))
            store_within(slopes, r, j, load(row_at(slopes, r), j) * slope)
