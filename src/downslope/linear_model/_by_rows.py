"""Least squares with fewer rows than columns, where the coefs are a mix of the rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from downslope._data.coordinates import scaler_for
from downslope._data.rows import CHUNK_CELLS, Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler
from downslope._memory import Array
from downslope._objective import Objective
from downslope.linear_model._design import Design
from downslope_kernels.common.losses import SQUARED

USABLE = 1e-8  # reciprocal condition
COMMON = 0.1  # of the rows: a sparse column that fills more is quicker to multiply with its zeros
CELL_COST, ENTRY_COST = 3, 6000  # for each pair of rows: of a column, and of all else but factoring
FIXED_COST, MOST_ROWS = 1e9, 5000


def solve_by_rows(sample: Sample, l2: float, intercept: bool) -> tuple[Array, Array, int] | None:
    """The coefs, the intercepts and the rank. None if this way is unreliable."""
    size, moments = sample.size, sample.input_moments()
    scaler = scaler_for(moments, intercept)
    shares = np.ones(size) if sample.weights is None else sample.pick(sample.weights)
    shares = shares / shares.sum()
    roots, targets = np.sqrt(shares), sample.pick(sample.targets)
    means = shares @ targets * intercept
    with np.errstate(all="ignore"):
        matrix = _row_products(sample, moments, roots, intercept)
        matrix.flat[:: size + 1] += l2
        if intercept:  # centring leaves this direction empty, and no side has any of it
            matrix += np.outer(roots, roots * matrix.trace() / size)
    upper, failed = dpotrf(matrix.T)
    if failed or not dpocon(upper, np.abs(matrix).sum(0).max())[0] > USABLE:
        return None
    mix = np.zeros(sample.targets.shape)
    mix[sample.pick(np.arange(len(mix)))] = (
        dpotrs(upper, (targets - means) * roots[:, None])[0] / roots[:, None]
    )
    # The gradient at zero, with the mix for targets, is minus the weighted sum of the rows.
    design = Design(replace(sample, targets=mix), scaler, False)
    slopes = design.slopes(Objective.for_labels(SQUARED, len(means)).loss)
    coefs = -slopes(np.zeros((len(means), design.columns + 1)))[1][:, :-1] * design.scales[:-1]
    return coefs, means - coefs @ scaler.centre, size - intercept


def cost_by_rows(sample: Sample, l2: float) -> float:
    """For sparse rows, in the units of `row_cost`. Infinite if they are too many, or if so weak a
    penalty might leave their products unusable."""
    rows, size = sample.rows, sample.size
    if size > MOST_ROWS:
        return math.inf
    with np.errstate(over="ignore"):
        if l2 * rows.size <= USABLE * np.square(rows.data.data, dtype=float).sum():
            return math.inf
    columns = np.square(np.minimum(_filled(rows) / COMMON, 1.0)).sum()
    return float(CELL_COST * columns + ENTRY_COST + size) * size**2 + FIXED_COST


def _filled(rows: Rows) -> Array:
    return np.bincount(rows.data.indices, minlength=rows.columns) / rows.size


def _row_products(sample: Sample, moments: Moments, roots: Array, is_centred: bool) -> Array:
    """Of each pair of rows, each multiplied by the root of its share of the weight."""
    table: Any = sample.rows.data
    centre, size = moments.mean * is_centred, sample.size
    if sample.rows.is_sparse:
        is_common = (_filled(sample.rows) > COMMON) | (np.abs(centre) > moments.spread)
        rare = sparse.diags_array(roots) @ sample.pick(table[:, ~is_common])
        matrix = _column_products(rare.T.tocsr())
        if is_centred:  # the products are centred instead, so that the zeros stay
            pulls = matrix @ roots
            pulls -= roots * (roots @ pulls) / 2
            matrix -= np.column_stack([roots, pulls]) @ np.array([pulls, roots])
        table, centre = table[:, is_common], centre[is_common]
    else:
        matrix = np.zeros((size, size))
    step = max(size, 8 * CHUNK_CELLS // size)
    for first in range(0, len(centre), step):
        some = slice(first, first + step)
        cells = np.asarray(sample.pick(table[:, some]) - centre[some])  # dense, in either case
        matrix += _column_products(np.multiply(cells.T, roots, order="C"))
    return matrix


def _column_products(table: Any) -> Array:
    if not table.size:
        return np.zeros((table.shape[1],) * 2)
    sample = Sample(Rows(table), np.zeros((0, 1)))
    gram = Design(sample, Scaler.identity(table.shape[1]), False).gram(sample, None)
    return gram[:-1, :-1] * sample.size
