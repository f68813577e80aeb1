"""A block of rows through the layers: forward, back, and into the gradient."""

from typing import NamedTuple

from downslope_kernels.common.activations import IDENTITY, activate, activation_slope
from downslope_kernels.common.lookahead import Upcoming, some_of
from downslope_kernels.common.matrix import (
    Matrix,
    Span,
    columns_of,
    row_at,
    rows_of,
    share,
    transposed,
)
from downslope_kernels.common.product import (
    ACCUMULATE,
    ACTIVATE,
    BIAS,
    DOTS,
    SLOPE,
    TILE_ROWS,
    UPDATE,
    Finish,
    multiply,
    simply,
)
from downslope_kernels.common.randomness import random_bits
from downslope_kernels.common.skipping import multiply_skipping
from downslope_kernels.common.table import gather
from downslope_kernels.common.updates import Step, paced, update
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Line,
    at,
    inline,
    kernel,
    line_of,
    load,
    store,
    where_less,
)
from downslope_kernels.network.embedding import add_embedding_gradient, embed
from downslope_kernels.network.layout import (
    ACTIVATION,
    EMBEDDING,
    KIND,
    SLOPES,
    VALUES,
    WIDTH,
    Block,
    Network,
    biases_in,
    field,
    level_in,
    outputs_in,
    weights_in,
)
from downslope_kernels.network.sparse import (
    Source,
    add_sparse_gradient,
    multiply_sparse,
    skips_zeros,
)

FEW = 2  # up to this many rows, dot products beat transposing the other factor
MASK_STARTS = 4096


class Dropout(NamedTuple):
    """Each row and layer takes its mask from a random start in one pool of 0s and 1 / keep."""

    keep: float
    masks: Floats
    seed: int
    seen: int  # rows that came before the block's first


@inline
def mask_for(dropout: Dropout, net: Network, r: int, i: int) -> Floats:
    bits: int = random_bits(dropout.seed, (dropout.seen + r) * net.depth + i)
    return at(dropout.masks, bits & (MASK_STARTS - 1))


@kernel
def dropout_forward(values: Matrix, net: Network, i: int, dropout: Dropout) -> None:
    for r in range(values.rows):
        mask: Floats = mask_for(dropout, net, r, i)
        for j in range(0, values.columns, LANES):
            store(row_at(values, r), j, load(row_at(values, r), j) * load(mask, j))


@kernel
def dropout_backward(
    slopes: Matrix, values: Matrix, net: Network, i: int, dropout: Dropout
) -> None:
    """Carry `slopes` back through the mask, and through the activation before it."""
    for r in range(slopes.rows):
        mask: Floats = mask_for(dropout, net, r, i)
        for j in range(0, slopes.columns, LANES):
            # Dividing undoes the mask exactly at 1, where a hard sigmoid's slope jumps.
            y: Line = load(row_at(values, r), j) / load(mask, j)
            slope: Line = activation_slope(field(net, i, ACTIVATION), y) * load(mask, j)
            slope = where_less(0.0, load(mask, j), slope * load(row_at(slopes, r), j), 0.0)
            store(row_at(slopes, r), j, slope)


@inline
def take_in(net: Network, block: Block, source: Source) -> float:
    """Fill the block's input, if it needs one. Return 0, or NaN if that is not finite."""
    if skips_zeros(source):
        return 0.0
    return gather(level_in(block, net, 0, VALUES), source.table, source.order, source.first)


@inline
def forward_units(net: Network, block: Block, i: int, units: Span) -> None:
    """Some of the values of a dense hidden layer."""
    values: Matrix = columns_of(level_in(block, net, i, VALUES), units.first, units.size)
    weights: Matrix = columns_of(weights_in(net.theta, net, i), units.first, units.size)
    biases: Matrix = columns_of(biases_in(net.theta, net, i), units.first, units.size)
    finish: Finish = simply(BIAS | ACTIVATE, field(net, i, ACTIVATION), biases)
    multiply_skipping(values, level_in(block, net, i - 1, VALUES), weights, finish, block.panel)


@inline
def forward_outputs(net: Network, block: Block) -> Matrix:
    raw: Matrix = outputs_in(block, net, VALUES)
    for o in range(raw.rows):
        for j in range(0, raw.columns, LANES):
            store(row_at(raw, o), j, line_of(biases_in(net.theta, net, net.depth).data[o]))
    how: int = ACCUMULATE | DOTS if raw.rows <= FEW else ACCUMULATE
    last: Matrix = weights_in(net.theta, net, net.depth)
    below: Matrix = level_in(block, net, net.depth - 1, VALUES)
    multiply(raw, last, transposed(below), simply(how, IDENTITY, raw), block.panel)
    return raw


@kernel
def forward(net: Network, block: Block, source: Source, dropout: Dropout) -> Matrix:
    """Carry the block's input to its raw predictions."""
    for i in range(1, net.depth):
        values: Matrix = level_in(block, net, i, VALUES)
        biases: Floats = biases_in(net.theta, net, i).data
        if field(net, i, KIND) == EMBEDDING:
            embed(values, level_in(block, net, 0, VALUES), weights_in(net.theta, net, i), biases)
            continue
        if i == 1 and skips_zeros(source):
            multiply_sparse(values, source, weights_in(net.theta, net, i), biases, block.panel)
            activate(values, field(net, i, ACTIVATION))
        else:
            forward_units(net, block, i, Span(0, values.columns))
        if dropout.keep < 1.0:
            dropout_forward(values, net, i, dropout)
    return forward_outputs(net, block)


@kernel
def backward(net: Network, block: Block, dropout: Dropout, batch: int) -> None:
    """Carry the slopes at the outputs back to every hidden level."""
    above: Matrix = transposed(outputs_in(block, net, VALUES))
    weights: Matrix = weights_in(net.theta, net, net.depth)
    how: int = SLOPE
    for i in range(net.depth - 1, 0, -1):
        values: Matrix = level_in(block, net, i, VALUES)
        slopes: Matrix = level_in(block, net, i, SLOPES)
        activation: int = IDENTITY if dropout.keep < 1.0 else field(net, i, ACTIVATION)
        if field(net, i, KIND) == EMBEDDING:
            multiply(slopes, above, weights, simply(how & DOTS, IDENTITY, values), block.panel)
            return
        multiply_skipping(slopes, above, weights, simply(how, activation, values), block.panel)
        if dropout.keep < 1.0:
            dropout_backward(slopes, values, net, i, dropout)
        above = slopes
        weights = transposed(weights_in(net.theta, net, i))
        how = SLOPE | DOTS if batch <= FEW else SLOPE


@inline
def share_of_rows(rows: int, part: int, parts: int) -> Span:
    """A layer's rows are columns of the values below it, which are best read in whole Lines."""
    return share(rows, LANES if rows >= 2 * LANES * parts else TILE_ROWS, part, parts)


@inline
def part_of(m: Matrix, by_rows: bool, part: int, parts: int) -> Matrix:
    mine: Span = (
        share_of_rows(m.rows, part, parts) if by_rows else share(m.columns, LANES, part, parts)
    )
    return rows_of(m, mine.first, mine.size) if by_rows else columns_of(m, mine.first, mine.size)


@kernel
def learn_embedding(
    gradient: Floats,
    net: Network,
    block: Block,
    how: int,
    for_waves: Step,
    for_scales: Step,
    mine: Span,
) -> None:
    waves: Matrix = weights_in(net.theta, net, 1)
    scales: Matrix = biases_in(net.theta, net, 1)
    wave_sums: Matrix = weights_in(gradient, net, 1)
    scale_sums: Matrix = biases_in(gradient, net, 1)
    inputs: Matrix = level_in(block, net, 0, VALUES)
    slopes: Matrix = level_in(block, net, 1, SLOPES)
    adds: bool = (how & ACCUMULATE) != 0
    add_embedding_gradient(
        wave_sums, scale_sums.data, waves, scales.data, inputs, slopes, mine, adds
    )
    if how & UPDATE:
        waves = columns_of(waves, mine.first, mine.size)
        update(waves, columns_of(wave_sums, mine.first, mine.size), for_waves)
        scales = columns_of(scales, mine.first, mine.size)
        update(scales, columns_of(scale_sums, mine.first, mine.size), for_scales)


@kernel
def add_gradient(
    gradient: Floats,
    net: Network,
    block: Block,
    source: Source,
    ones: Floats,
    how: int,
    step: Step,
    paces: Doubles,
    upcoming: Upcoming,
    part: int,
    parts: int,
) -> None:
    """Sum one part of every layer's gradient over the block. `how` may ACCUMULATE and UPDATE."""
    for i in range(1, net.depth + 1):
        for_weights: Step = paced(step, paces, 2 * i)
        for_biases: Step = paced(step, paces, 2 * i + 1)
        if field(net, i, KIND) == EMBEDDING:
            mine: Span = share(field(net, 0, WIDTH), LANES, part, parts)
            learn_embedding(gradient, net, block, how, for_weights, for_biases, mine)
            continue
        hidden: bool = i < net.depth
        below: Matrix = level_in(block, net, i - 1, VALUES)
        slopes: Matrix = transposed(outputs_in(block, net, VALUES))
        left: Matrix = transposed(slopes)
        right: Matrix = part_of(below, False, part, parts)
        if hidden:
            slopes = level_in(block, net, i, SLOPES)
            left = part_of(transposed(below), True, part, parts)
            right = slopes
        out: Matrix = part_of(weights_in(gradient, net, i), hidden, part, parts)
        theta: Matrix = part_of(weights_in(net.theta, net, i), hidden, part, parts)
        finish: Finish = Finish(how, IDENTITY, theta, for_weights, upcoming)
        if i == 1 and skips_zeros(source):
            mine = share_of_rows(below.columns, part, parts)
            add_sparse_gradient(out, source, slopes, mine.first, (how & ACCUMULATE) != 0)
            if how & UPDATE:
                update(theta, out, for_weights)
        else:
            multiply_skipping(out, left, right, finish, block.panel)
        upcoming = some_of(upcoming, 0, 0)  # the first layer's work grows with the rows' size

        out = part_of(biases_in(gradient, net, i), False, part, parts)
        theta = part_of(biases_in(net.theta, net, i), False, part, parts)
        finish = Finish(how if hidden else how | DOTS, IDENTITY, theta, for_biases, upcoming)
        left = Matrix(at(ones, block.capacity - block.rows), 1, block.rows, 0, 1)
        multiply(out, left, part_of(slopes, False, part, parts), finish, block.panel)
