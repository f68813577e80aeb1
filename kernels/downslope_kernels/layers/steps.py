"""From the shards' gradients to a step. Shapes alone fix the shards and the pieces of theta."""

from math import sqrt
from typing import NamedTuple

from downslope_kernels.common.matrix import Matrix, Span, share
from downslope_kernels.common.updates import Step, update
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Line,
    at,
    fma,
    inline,
    kernel,
    line_of,
    load,
    store,
    total,
)

PIECES = 16
APART = 8  # doubles between two threads' results


class Gradients(NamedTuple):
    """Theta holds the weights, then what is not penalised, and then what is fixed."""

    cells: Floats  # one gradient for each shard; their sum goes in the first
    span: int
    shards: int
    weights: int
    learnt: int
    squares: Doubles  # of each piece of the sum
    losses: Doubles  # of each shard
    max_norm: float


@kernel
def sum_piece(gradients: Gradients, piece: int, shards: int) -> None:
    mine: Span = share(gradients.learnt, LANES, piece, PIECES)
    squares: Line = line_of(0.0)
    for j in range(mine.first, mine.first + mine.size, LANES):
        summed: Line = load(gradients.cells, j)
        for shard in range(1, shards):
            summed += load(gradients.cells, shard * gradients.span + j)
        store(gradients.cells, j, summed)
        squares = fma(summed, summed, squares)
    gradients.squares[piece * APART] = total(squares)


@inline
def clipping(gradients: Gradients) -> float:
    squares: float = 0.0
    for piece in range(PIECES):
        squares += gradients.squares[piece * APART]
    return gradients.max_norm / sqrt(squares) if sqrt(squares) > gradients.max_norm else 1.0


@inline
def update_run(theta: Floats, gradients: Gradients, first: int, last: int, step: Step) -> None:
    size: int = max(0, last - first)
    sums: Matrix = Matrix(at(gradients.cells, first), 1, size, size, 1)
    update(Matrix(at(theta, first), 1, size, size, 1), sums, step)


@kernel
def step_piece(theta: Floats, gradients: Gradients, piece: int, factor: float, s: Step) -> None:
    mine: Span = share(gradients.learnt, LANES, piece, PIECES)
    last: int = mine.first + mine.size
    for j in range(mine.first, last if factor < 1.0 else 0, LANES):
        store(gradients.cells, j, load(gradients.cells, j) * factor)
    update_run(theta, gradients, mine.first, min(last, gradients.weights), s)
    free: Step = Step(s.rule, s.span, s.beta1, s.beta2, s.epsilon, 0.0, 0.0, s.rate)
    update_run(theta, gradients, max(mine.first, gradients.weights), last, free)
