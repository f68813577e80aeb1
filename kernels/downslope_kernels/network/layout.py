"""A network as data: a table of levels and one flat vector theta.

Level 0 is the input, and layer i leads from level i - 1 to level i. A hidden layer's weights are
(inputs, units). The last layer's are (outputs, inputs) and its values are (outputs, rows), so that
a few outputs waste no lanes. Each layer's biases follow its weights.
"""

from typing import NamedTuple

from downslope_kernels.common.matrix import Matrix, padded, row_at
from downslope_kernels.dialect import Floats, Ints, at, inline

# The columns of `Network.levels`.
WIDTH = 0
STRIDE = 1  # between rows of the level's values
ACTIVATION = 2
THETA = 3  # where the weights that lead to this level start
VALUES = 4  # where its values start in a block, for each row of capacity
SLOPES = 5  # likewise; the last level keeps its slopes over its values, and its targets here
KIND = 6  # of the layer that leads to it
ROWS = 7  # of that layer's weights
COLUMNS = 8
ROW_STEP = 9
BIASES = 10  # how many it has
LEVEL_FIELDS = 11

DENSE = 0
EMBEDDING = 1  # only the first layer, and never the last


class Network(NamedTuple):
    levels: Ints
    depth: int  # layers
    theta: Floats


class Block(NamedTuple):
    """Some rows of a scratch space that holds every level for `capacity` rows."""

    space: Floats
    capacity: int
    first: int
    rows: int
    panel: Floats


@inline
def field(net: Network, level: int, which: int) -> int:
    return net.levels[level * LEVEL_FIELDS + which]


@inline
def weights_in(flat: Floats, net: Network, i: int) -> Matrix:
    """Layer i's part of theta, or of a gradient."""
    start: Floats = at(flat, field(net, i, THETA))
    return Matrix(start, field(net, i, ROWS), field(net, i, COLUMNS), field(net, i, ROW_STEP), 1)


@inline
def biases_in(flat: Floats, net: Network, i: int) -> Matrix:
    weights: Matrix = weights_in(flat, net, i)
    units: int = field(net, i, BIASES)
    return Matrix(row_at(weights, weights.rows), 1, units, padded(units), 1)


@inline
def level_in(block: Block, net: Network, i: int, which: int) -> Matrix:
    """The VALUES or SLOPES of a level before the last: (rows, width)."""
    stride: int = field(net, i, STRIDE)
    start: int = field(net, i, which) * block.capacity + block.first * stride
    return Matrix(at(block.space, start), block.rows, field(net, i, WIDTH), stride, 1)


@inline
def outputs_in(block: Block, net: Network, which: int) -> Matrix:
    """The VALUES or SLOPES of the last level: (width, rows)."""
    start: Floats = at(block.space, field(net, net.depth, which) * block.capacity + block.first)
    return Matrix(start, field(net, net.depth, WIDTH), block.rows, block.capacity, 1)
