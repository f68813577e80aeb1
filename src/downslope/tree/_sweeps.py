"""Small trees as a list of steps, each of which decides one split for a whole strip of rows."""

from typing import TYPE_CHECKING

import numpy as np

from downslope._memory import Array
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.prediction import LARGEST, MOST_SWEPT, Sweeps

if TYPE_CHECKING:
    from downslope.tree._trees import Trees

NO_SWEEPS = Sweeps(None, None, None, None, None, 0, 0)
MOST_INPUTS, WORD = 2**14, 64


def sweeps_of(trees: Trees, places: Array) -> Sweeps:
    """`places` are the nodes' numbers within their trees."""
    if trees.sizes.max() > MOST_SWEPT or trees.values.shape[1] > 1:
        return NO_SWEEPS
    is_split = trees.children > 0
    steps = np.flatnonzero(is_split | (places == 0))  # a lone leaf is both sides of a step
    columns, by_level = trees.columns[steps].astype(np.int64), trees.levels[steps].any(1)
    inputs, thresholds = np.empty_like(steps), trees.thresholds[steps].clip(max=LARGEST)
    sides = (2 * columns + trees.missing_left[steps])[~by_level]
    numbers, inputs[~by_level] = np.unique(sides, return_inverse=True)
    categories, words, bits, verdicts = _verdicts(columns[by_level], trees.levels[steps[by_level]])
    inputs[by_level], thresholds[by_level] = len(numbers) + words, bits
    read = np.r_[numbers >> 1, categories]
    if len(read) > MOST_INPUTS:
        return NO_SWEEPS

    left = steps - places[steps] + trees.children[steps]
    right = left + is_split[steps]
    starts, rows = np.searchsorted(steps, trees.roots), np.zeros(len(places), np.int64)
    rows[steps] = 1 + np.arange(len(steps)) - starts[:-1].repeat(np.diff(starts))
    operands, values = rows * is_split, np.where(is_split, 0.0, trees.values[:, 0])
    uses = inputs << 48 | operands[left] << 32 | operands[right] << 16 | rows[steps]
    table = np.column_stack([thresholds, values[left], values[right], np.zeros(len(steps))])
    table.view(np.int64)[:, 3] = uses
    fillers = np.where(numbers & 1, -np.inf, np.inf)
    return Sweeps(starts, table, read, fillers, verdicts, len(numbers), len(read))


def _verdicts(columns: Array, levels: Array) -> tuple[Array, Array, Array, Array]:
    """Each word's column; each split's word and bit; and each word's value for every code."""
    order = columns.argsort(kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - columns[order].searchsorted(columns[order])
    keys, words = np.unique(columns << 32 | ranks // WORD, return_inverse=True)
    lefts = np.zeros((len(keys), MOST_CODES, WORD), np.uint8)
    if len(keys):
        lefts[words, :, ranks % WORD] = np.unpackbits(~levels.view(np.uint8), 1, bitorder="little")
    return keys >> 32, words, ranks % WORD, np.packbits(lefts, 2, "little").view(np.int64)
