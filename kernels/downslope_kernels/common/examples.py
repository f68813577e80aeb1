"""Which rows a pass visits, in what order, and their targets and weights."""

from typing import NamedTuple

from downslope_kernels.common.losses import Loss, apply_loss
from downslope_kernels.common.matrix import Matrix, columns_of, padded, row_at
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Ints,
    at,
    entry,
    inline,
    is_null,
    kernel,
    line_of,
    store,
)


class Examples(NamedTuple):
    order: Ints  # the row at each position; NULL if it is the position itself
    size: int  # positions
    targets: Floats  # (rows, width)
    width: int
    weights: Floats  # NULL if all are 1


@inline
def row_number(order: Ints, position: int) -> int:
    return position if is_null(order) else order[position]


@kernel
def gather_targets(targets: Matrix, weights: Floats, examples: Examples, first: int) -> None:
    """Fill `targets`, which is (width, rows), and `weights`, whose padding becomes zero."""
    store(weights, padded(targets.columns) - LANES, line_of(0.0))
    if is_null(examples.weights) and examples.width == 1:  # the usual case, in loops that vectorise
        for r in range(targets.columns):
            weights[r] = 1.0
        for r in range(targets.columns):
            targets.data[r] = examples.targets[row_number(examples.order, first + r)]
        return
    for r in range(targets.columns):
        row: int = row_number(examples.order, first + r)
        weights[r] = 1.0 if is_null(examples.weights) else examples.weights[row]
        for o in range(targets.rows):
            row_at(targets, o)[r] = examples.targets[row * examples.width + o]


@entry
def total_loss(
    raw: Floats, outputs: int, examples: Examples, loss: Loss, scratch: Doubles, threads: int
) -> float:
    """The summed loss of `raw`, which is (positions, outputs).

    `scratch` holds 2 * outputs + 2 Lines of zeros.
    """
    weights: Floats = at(scratch, LANES)
    slopes: Matrix = Matrix(at(scratch, 2 * LANES), outputs, LANES, LANES, 1)
    targets: Matrix = Matrix(row_at(slopes, outputs), examples.width, LANES, LANES, 1)
    for first in range(0, examples.size, LANES):
        rows: int = min(LANES, examples.size - first)
        gather_targets(columns_of(targets, 0, rows), weights, examples, first)
        for r in range(rows):
            for o in range(outputs):
                row_at(slopes, o)[r] = raw[(first + r) * outputs + o]
        apply_loss(scratch, slopes, targets, weights, 1.0, loss)
    result: float = 0.0
    for r in range(LANES):
        result += scratch[r]
    return result
