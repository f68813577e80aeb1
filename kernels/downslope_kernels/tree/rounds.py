"""Boosting's work between trees: the loss and its derivatives, and the step that a tree takes."""

from typing import NamedTuple

from downslope_kernels.common.elementary import at_least, magnitude
from downslope_kernels.common.losses import GAMMA, POISSON, Loss, apply_loss
from downslope_kernels.common.matrix import Matrix, Span, padded, row_at, share
from downslope_kernels.common.randomness import random_below
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Int32s,
    Line,
    at,
    entry,
    inline,
    is_null,
    kernel,
    line_of,
    load,
    prange,
    store,
    total,
    where_less,
)
from downslope_kernels.tree.nodes import CHILD, NODES, Seating, Tree, node_at, run_of

TOTALS = 3  # the sums of |slopes|, of their squares, and of curvatures
PIECE = 512  # rows that are summed together, whatever the threads


class Derivatives(NamedTuple):
    raw: Doubles
    raw_step: int
    outputs: int
    rows: int
    targets: Doubles
    weights: Doubles  # padded with zeros
    slopes: Doubles  # (outputs, padded rows)
    curvatures: Doubles  # laid out as the slopes; NULL if they are just the weights
    totals: Doubles  # for each piece: the loss, then each output's TOTALS
    tallies: Doubles  # a piece for each thread


@inline
def curvature_at(kind: int, slope: Line, target: Line, weight: Line) -> Line:
    """Each loss's second derivative follows from its first."""
    if kind == POISSON:
        return slope + weight * target
    if kind == GAMMA:
        return weight - slope
    return magnitude(slope) * (1.0 - magnitude(slope) / weight)


@kernel
def differentiate_piece(job: Derivatives, loss: Loss, piece: int, tally: Doubles) -> None:
    first: int = piece * PIECE
    rows: int = min(PIECE, job.rows - first)
    slopes: Matrix = Matrix(at(job.slopes, first), job.outputs, rows, padded(job.rows), 1)
    targets: Matrix = Matrix(at(job.targets, first), 1, rows, 0, 1)
    weights: Doubles = at(job.weights, first)
    totals: Doubles = at(job.totals, piece * (1 + TOTALS * slopes.rows))
    for j in range(0, slopes.columns, LANES):
        store(tally, j, line_of(0.0))
        for o in range(slopes.rows):
            store(row_at(slopes, o), j, load(job.raw, o * job.raw_step + first + j))
    apply_loss(tally, slopes, targets, weights, 1.0, loss)
    losses: Line = line_of(0.0)
    for j in range(0, slopes.columns, LANES):
        losses += load(tally, j)
    totals[0] = total(losses)
    for o in range(slopes.rows):
        sizes: Line = line_of(0.0)
        squares: Line = line_of(0.0)
        bends: Line = line_of(0.0)
        for j in range(0, slopes.columns, LANES):
            slope: Line = load(row_at(slopes, o), j)
            bend: Line = load(weights, j)
            if not is_null(job.curvatures):
                curvature: Line = curvature_at(loss.kind, slope, load(targets.data, j), bend)
                bend = where_less(0.0, bend, at_least(curvature, 0.0), 0.0)
                store(job.curvatures, o * slopes.row_step + first + j, bend)
            sizes += magnitude(slope)
            squares += slope * slope
            bends += bend
        totals[1 + TOTALS * o] = total(sizes)
        totals[2 + TOTALS * o] = total(squares)
        totals[3 + TOTALS * o] = total(bends)


@entry
def differentiate(job: Derivatives, loss: Loss, threads: int) -> None:
    for thread in prange(threads):
        mine: Span = share((job.rows + PIECE - 1) // PIECE, 1, thread, threads)
        for piece in range(mine.first, mine.first + mine.size):
            differentiate_piece(job, loss, piece, at(job.tallies, thread * 2 * PIECE))


@entry
def draw_rows(order: Int32s, size: int, wanted: int, seed: int, threads: int) -> None:
    """Put `wanted` random rows first, and the others after them."""
    drawn: int = 0
    for row in range(size):
        is_drawn: int = int(random_below(size - row, seed, row) < wanted - drawn)
        order[drawn * is_drawn + (wanted + row - drawn) * (1 - is_drawn)] = row
        drawn += is_drawn


@kernel
def advance_segment(
    raw: Doubles, tree: Tree, seating: Seating, steps: Doubles, segment: int
) -> None:
    for node in range(tree.sizes[NODES]):
        if node_at(tree, node)[CHILD] == 0.0:
            run: Int32s = run_of(seating, node, segment)
            step: float = steps[node]
            for i in range(run[0], run[1]):
                raw[seating.order[i]] += step


@entry
def advance(raw: Doubles, tree: Tree, seating: Seating, steps: Doubles, threads: int) -> None:
    """Add its leaf's step to each row's raw prediction."""
    for thread in prange(threads):
        for segment in range(int(thread), seating.segments, threads):
            advance_segment(raw, tree, seating, steps, segment)
