"""Linear regression whose prior and noise maximise the evidence (MacKay, 1992)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpstrf, dsyevd
from sklearn.utils import column_or_1d

from downslope._base import COUNT, NOT_NEGATIVE, POSITIVE, Regressor, fitting
from downslope._blas import serial_blas
from downslope._descent.watch import progress_bar
from downslope._fields import Fields
from downslope._memory import Array
from downslope.bayes._posterior import DECISIVE, MIXED_UNITS, ONE_UNIT, Posterior
from downslope.linear_model._least_squares import FEW_COLUMNS
from downslope.linear_model._normal_equations import system_of
from downslope_kernels.common.links import RAW


class Fit(NamedTuple):
    """For standardised columns and target. The prior's precision is `prior` / `units` squared."""

    scores: list[float]  # the log evidence at the end, or after each update
    noise: float
    prior: float
    units: Array
    theta: Array
    root: Array
    updates: int
    is_settled: bool


@dataclass(kw_only=True, repr=False, eq=False)
class BayesianRidge(Regressor, Posterior):
    """Ridge regression that learns its own penalty, and gives a spread for each prediction.

    docs/bayes.md has the parameters.
    """

    max_iter: int = 300
    tol: float = 1e-6
    alpha_1: float = 1e-6
    alpha_2: float = 1e-6
    lambda_1: float = 1e-6
    lambda_2: float = 1e-6
    alpha_init: float | None = None
    lambda_init: float | None = None
    compute_score: bool = False
    fit_intercept: bool = True
    copy_X: bool = True
    verbose: bool | int = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "max_iter": [COUNT],
        "tol": [POSITIVE],
        **{name: [NOT_NEGATIVE] for name in ("alpha_1", "alpha_2", "lambda_1", "lambda_2")},
        **{name: [POSITIVE, None] for name in ("alpha_init", "lambda_init")},
        **{name: ["boolean"] for name in ("compute_score", "fit_intercept", "copy_X")},
        "verbose": ["verbose"],
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (rows, features), and y has a number for each row."""
        sample = self._read(X, y, sample_weight, reset=True).plain()
        if np.asarray(y).ndim > 1:
            column_or_1d(sample.targets, warn=True)
        targets, rows = sample.target_moments(), sample.given_weight
        unit = math.hypot(targets.spread[0], 0.0 if self.fit_intercept else targets.mean[0])
        unit, variance = (unit, 1.0) if unit > 1e-300 else (1.0, 0.0)
        with serial_blas(sample.rows.columns):
            system = system_of(sample, 0.0, bool(self.fit_intercept))
            factor = system.scaler.factor
            live = factor.nonzero()[0]
            problem = system.matrix.take(live, 0).take(live, 1), system.sides[live, 0] / unit, rows
            spreads = 1 / factor[live]
            fit = self._choose(problem, variance, spreads, unit)
        self._scaler, self._root = system.scaler, np.zeros((1, len(factor) + 1, len(live) + 1))
        self._root[0, live, :-1] = fit.root * unit
        self._root[0, -1, -1] = self.fit_intercept * unit / math.sqrt(rows * fit.noise)
        self.coef_, self._prior_spreads = np.zeros(len(factor)), np.zeros(len(factor))
        self.coef_[live] = fit.theta * unit / spreads
        self.intercept_ = float(system.means[0] - self.coef_ @ self._scaler.centre)
        self._noise_spread = unit / math.sqrt(fit.noise)
        self._prior_spreads[live] = fit.units / spreads * (unit / math.sqrt(fit.prior))
        self.scores_ = np.array(fit.scores if self.compute_score else []) - rows * math.log(unit)
        self._record(fit.updates, fit.is_settled)
        return self

    def _choose(
        self, problem: tuple[Array, Array, float], variance: float, spreads: Array, unit: float
    ) -> Fit:
        """One prior for all the raw coefficients suits columns of one unit. If they are in several,
        it crushes some, and the evidence then prefers one prior for the standardised ones."""
        logs = np.log(spreads).tolist() or [0.0]
        typical, ratio = math.exp(sum(logs) / len(logs)), max(logs) - min(logs)
        starts = (
            self.alpha_init * unit**2 if self.alpha_init else 1.0,
            self.lambda_init * (unit / typical) ** 2 if self.lambda_init else 1.0,
        )
        choices = [spreads / typical] * bool(ratio < math.log(MIXED_UNITS))
        choices += [np.ones(len(spreads))] * bool(ratio > math.log(ONE_UNIT))
        first, *others = (self._maximise(*problem, variance, units, *starts) for units in choices)
        return others[0] if others and others[0].scores[-1] > first.scores[-1] + DECISIVE else first

    def _maximise(
        self,
        matrix: Array,
        sides: Array,
        rows: float,
        variance: float,
        units: Array,
        noise: float,
        prior: float,
    ) -> Fit:
        """In the eigenvectors of the Gram matrix, each round costs only a pass over the columns."""
        values, vectors = _spectrum(matrix, units)
        vectors = vectors * units[:, None]
        counted = rows * (values > 1e-14 * max(values.tolist(), default=0))
        values, pulls = counted * values, counted * sides.dot(vectors)
        scores, before = [], np.full(len(values), np.inf)
        with progress_bar(bool(self.verbose), None, "update") as show:
            for updates in range(self.max_iter + 1):
                inverses = 1 / (values + prior / noise)
                means = pulls * inverses
                length, freedom = float(means.dot(means)), float(values.dot(inverses))
                errors = rows * variance - float(means.dot(pulls)) - length * prior / noise
                errors = max(errors, 1e-14 * rows)
                is_settled = sum(np.abs(means - before).tolist()) < self.tol
                is_last = is_settled or updates == self.max_iter
                if is_last or self.compute_score:
                    volume = np.log(inverses * (prior / noise)).sum()
                    misfit = noise * errors + prior * length
                    evidence = (rows * math.log(noise / (2 * math.pi)) - misfit + volume) / 2
                    scores.append(evidence + self._log_hyperprior(noise, prior))
                show(errors / rows)
                if is_last:
                    break
                before, left = means, max(rows - freedom, 1e-6 * rows)
                prior = (freedom + 2 * self.lambda_1 + 1e-30) / (length + 2 * self.lambda_2 + 1e-30)
                noise = (left + 2 * self.alpha_1) / (errors + 2 * self.alpha_2)
        root = vectors * np.sqrt(inverses / noise)
        return Fit(scores, noise, prior, units, vectors @ means, root, updates, is_settled)

    def _log_hyperprior(self, noise: float, prior: float) -> float:
        of_noise = self.alpha_1 * math.log(noise) - self.alpha_2 * noise
        return of_noise + self.lambda_1 * math.log(prior) - self.lambda_2 * prior

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean for each row and, if asked, the standard deviation of a new observation."""
        rows = self._rows_to_predict(X)
        means = self._forward(rows, RAW).ravel()
        if not return_std:
            return means
        return means, self._score_spreads(rows, self._noise_spread).ravel()

    @property
    def alpha_(self) -> float:
        """The precision of the noise."""
        return self._noise_spread**-2

    @property
    def lambda_(self) -> Any:
        """The prior's precision: one number, or one for each coefficient if their units differ."""
        spreads = self._prior_spreads
        live = spreads[spreads > 0]
        with np.errstate(divide="ignore", over="ignore"):
            return (
                float(live[0] ** -2)
                if len(live) and np.ptp(live) < 1e-9 * live[0]
                else spreads**-2.0
            )

    def _outputs(self) -> int:
        return 1

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "noise_spread": self._noise_spread,
            "scores": self.scores_,
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._noise_spread, self.scores_ = (
            fields.take("noise_spread", float),
            fields.array("scores", None),
        )


def _spectrum(matrix: Array, units: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of the Gram matrix of columns in these units."""
    size = len(units)
    if size > FEW_COLUMNS:
        factor, order, rank, _ = dpstrf(matrix, tol=1e-13, lower=1)
        if rank < size / 2:  # as with few rows. A thin root of the matrix is far quicker to work on
            root = np.tril(factor[:, :rank])[order.argsort()] * units[:, None]
            vectors, lengths, _ = np.linalg.svd(root)
            return np.pad(lengths**2, (0, size - rank)), vectors
    return dsyevd(matrix * units * units[:, None])[:2] if size else (units, matrix)
