"""Least squares through the Gram matrix, with as much care as its condition asks for.

A Cholesky factor serves if it can be trusted. If not, the eigenvectors do, provided that the rows
confirm each weak direction to be redundant. The last resort is a QR factorisation of the rows.
Unless the condition is very good, exact residuals then refine the answer.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from downslope._data.coordinates import scaler_for
from downslope._data.sample import Sample
from downslope._data.scaling import ROUNDING_NOISE, Scaler
from downslope._memory import Array
from downslope._objective import Objective
from downslope.linear_model._design import SILENCED, Design, design_of
from downslope_kernels.common.losses import SQUARED

EPSILON = np.finfo(np.float64).eps
SQUARES = 1e-200, 1e200  # beyond these, a column must be scaled before it is squared
USABLE = 1e-10  # the least reciprocal condition of a Gram matrix that refinement can mend
# Bounds on the error that need no refinement. It costs passes for each target, so many get less.
PRECISE, ADEQUATE, FEW_TARGETS = 1e-11, 1e-8, 4
ROUNDS = 10
TRACE = 1e-9  # a smaller part in a redundancy is rounding


class System(NamedTuple):
    """matrix @ theta = sides, with the intercept eliminated and the diagonal scaled to 1."""

    scaler: Scaler
    matrix: Array
    sides: Array  # (columns, targets)
    means: Array  # of the targets
    ridge: Array  # the penalty's part of the diagonal; all of it, for a constant column
    noise: float  # how many times centring has magnified rounding


class Inverse(NamedTuple):
    solve: Callable[[Array], Array]
    root: Array  # root.T @ root is the matrix
    error: float  # the share of a solution that may be wrong


def solve_directly(
    sample: Sample, l2: float, intercept: bool, positive: bool
) -> tuple[Array, Array, int]:
    """The coefs, the intercepts and the rank."""
    system = system_of(sample, l2, intercept)
    centre, factor = system.scaler.scaling
    design = functools.cache(lambda: design_of(sample, system.scaler, intercept))
    inverse = _by_cholesky(system) or _by_spectrum(system, design())
    coefs = inverse.solve(system.sides).T * factor
    intercepts = system.means - coefs @ centre
    if inverse.error > (PRECISE if len(coefs) <= FEW_TARGETS else ADEQUATE):
        for target in range(len(coefs)):
            _refine(coefs[target], intercepts[target : target + 1], target, design(), inverse, l2)
    if positive:
        thetas = np.divide(coefs, factor, out=np.zeros(coefs.shape), where=factor > 0)
        for target in np.flatnonzero((coefs < 0).any(1)).tolist():
            wanted = inverse.root @ thetas[target]
            coefs[target] = (
                optimize.nnls(inverse.root, wanted, maxiter=30 * len(factor))[0] * factor
            )
            intercepts[target] = system.means[target] - coefs[target] @ centre
    return coefs, intercepts, len(inverse.root) - int(np.count_nonzero(factor == 0))


def _gram(sample: Sample, intercept: bool) -> tuple[Scaler, Array, Array]:
    """The scaler, the targets' origin, and the sums about them."""

    def about(scaler: Scaler, origin: Array) -> tuple[Scaler, Array, Array]:
        outputs = Scaler(np.array([origin * intercept, np.ones(len(origin))]))
        with np.errstate(all="ignore"):
            gram = design_of(sample, scaler, intercept, outputs).normal_equations()
        return scaler, outputs.centre, gram

    if not isinstance(sample, Sample) or sample.rows.is_sparse or sample.picked is not None:
        return about(scaler_for(sample.input_moments(), intercept), sample.target_moments().mean)
    # Sums about one row spare a pass to find the means.
    pivot, origin = sample.rows.row(sample.heaviest), sample.targets[sample.heaviest]
    centre = pivot if intercept else np.zeros(len(pivot))
    quick = about(Scaler(np.array([centre, np.ones(len(pivot))])), origin)
    squares = quick[2].diagonal()[:-1]
    odd = ~((SQUARES[0] < squares) & (squares < SQUARES[1]))
    if odd.any() and (careful := scaler_for(sample.input_moments(), intercept)).factor[odd].any():
        return about(careful, origin)
    return quick


def system_of(sample: Sample, l2: float, intercept: bool) -> System:
    scaler, origin, gram = _gram(sample, intercept)
    if not np.isfinite(gram).all():
        raise ValueError("X and y are too large for float64 to hold their products. Rescale them.")
    columns = len(gram) - 1
    shifts, squares = gram[-1], gram.diagonal()[:-1]
    centred = gram[:-1] - shifts[:columns, None] * shifts
    variances = np.maximum(centred.diagonal(), 0.0)
    live = scaler.factor > 0
    units = 1.0 / np.where(live, scaler.factor, 1.0)
    centre, spread = scaler.centre + shifts[:columns] * units, np.sqrt(variances) * units
    live &= spread > ROUNDING_NOISE * np.abs(centre)
    factor = 1.0 / np.where(live, np.hypot(spread, l2**0.5), np.inf)
    ratios = factor * units
    centred *= ratios[:, None]
    matrix = centred[:, :columns] * ratios
    matrix.flat[:: columns + 1] = 1.0
    return System(
        Scaler(np.array([centre, factor])),
        matrix,
        centred[:, columns + 1 :],
        origin + shifts[columns + 1 :],
        np.where(live, l2 * factor * factor, 1.0),
        max(1.0, float((squares * ratios * ratios).mean())),
    )


def _by_cholesky(system: System) -> Inverse | None:
    upper, failed = dpotrf(system.matrix.T)
    trust = 0.0 if failed else dpocon(upper, np.abs(system.matrix).sum(0).max())[0] / system.noise
    if trust < USABLE:
        return None
    return Inverse(lambda sides: dpotrs(upper, sides)[0], upper, EPSILON / trust)


def _by_spectrum(system: System, design: Design) -> Inverse:
    values, vectors = linalg.eigh(system.matrix, driver="evd")
    lengths, weak = np.sqrt(np.abs(values)), values < USABLE * system.noise * values[-1]
    centre, factor = system.scaler.scaling

    def rounding(directions: Array) -> Array:
        """The length that rounding alone can give: of the sums, and of cells far from zero."""
        sums = np.clip(max(design.size, design.columns), 32, 1000) * lengths.max()
        cells = np.linalg.norm(directions * (centre * factor)[:, None], axis=0)
        return np.asarray(EPSILON * (sums + 4 * cells))

    error = EPSILON * system.noise * values[-1] / values[~weak].min()
    if weak.any():
        # The Gram matrix's rounding has tilted them. One pass over the rows takes that out.
        kept, pulls = vectors[:, ~weak], _times_matrix(system, design, vectors[:, weak])
        vectors[:, weak] -= (kept / values[~weak]) @ (kept.T @ pulls)
        suspects = vectors[:, weak] / rounding(vectors[:, weak])
        square = design.mean_square(_thetas(suspects))
        if square + system.ridge @ np.square(suspects).sum(1) > weak.sum():
            stacked = np.vstack([design.triangle(), np.diag(np.sqrt(system.ridge))])
            _, lengths, rows = linalg.svd(stacked, full_matrices=False)
            vectors, error = rows.T, 1.0
            weak = lengths <= rounding(vectors)
    kept, shortest = vectors[:, ~weak], _shortener(vectors[:, weak], factor)
    return Inverse(
        lambda sides: shortest((kept / lengths[~weak] ** 2) @ (kept.T @ sides)),
        (kept * lengths[~weak]).T,
        error,
    )


def _thetas(directions: Array) -> Array:
    return np.vstack([directions, np.zeros(directions.shape[1])]).T


def _times_matrix(system: System, design: Design, directions: Array) -> Array:
    """From the rows themselves. The squared loss's gradient is linear in theta."""
    thetas, blank = _thetas(directions), design.sample.only_targets([0])
    loss = Objective.for_labels(SQUARED, len(thetas)).loss
    slopes = design_of(blank, system.scaler, False, SILENCED).slopes(loss)
    products = (slopes(thetas)[1] - slopes(0 * thetas)[1])[:, :-1].T
    return np.asarray(products + system.ridge[:, None] * directions)


def _shortener(redundant: Array, factor: Array) -> Callable[[Array], Array]:
    """Gives the move along `redundant` directions that makes the raw coefs shortest."""
    if not redundant.size:
        return lambda theta: theta
    # In echelon form, each redundancy holds only its own columns. A trace of any other could be
    # magnified by its units until it took over. From there on, zeros stay exact.
    basis = _echelon(redundant)
    basis[np.abs(basis) < TRACE] = 0.0
    basis *= factor[:, None]
    basis = _echelon(basis / np.abs(basis).max(0))
    shares = np.linalg.solve(basis.T @ basis, basis.T) * factor
    basis /= np.where(factor > 0, factor, 1.0)[:, None]
    return lambda theta: theta - basis @ (shares @ theta)


def _echelon(basis: Array) -> Array:
    """The same span, with the identity in its weightiest rows."""
    pivots = linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    return np.asarray(np.linalg.solve(basis[pivots].T, basis.T).T)


def _refine(
    coefs: Array, intercept: Array, target: int, design: Design, inverse: Inverse, l2: float
) -> None:
    """In place, until a correction is too small to leave an error, or stops shrinking."""
    before, factor = np.inf, design.scaler.factor
    for _ in range(ROUNDS):
        gradient = design.exact_gradient(coefs, float(intercept[0]), target)
        move = inverse.solve(gradient[:-1] + l2 * factor * coefs)
        size = float(np.abs(move).max())
        if not size < before:
            return
        coefs -= move * factor
        intercept -= gradient[-1] - (move * factor) @ design.scaler.centre
        scale = np.abs(design.from_raw(coefs[None], intercept)[0, :-1]).max()
        if size * min(1.0, 100 * inverse.error) <= EPSILON * scale:
            return
        before = size
