from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from downslope._base import COUNT, N_JOBS, NOT_NEGATIVE, Regressor, fitting
from downslope._blas import serial_blas
from downslope._data.narrowing import Narrowing
from downslope._data.sample import Sample
from downslope._descent.loop import warn_unfinished
from downslope._descent.watch import MAX_ITER
from downslope._fields import Fields
from downslope._formula import Formula
from downslope._memory import Array
from downslope.linear_model._base import LinearModel
from downslope.linear_model._least_squares import Solution, Task, least_squares
from downslope_kernels.common import links

ITERATIONS, RIDGE_ITERATIONS = 2000, 4000
LEAST_TOL = 1e-14  # past this, conjugate gradients chase rounding and can run away
SOLVERS = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


@dataclass(kw_only=True, repr=False, eq=False)
class LeastSquares(Regressor, LinearModel):
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-12
    positive: bool = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "positive": ["boolean"],
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (rows, features), and y is (rows,) or (rows, targets)."""
        sample = self._read(X, y, sample_weight, reset=True).plain()
        narrowing = Narrowing.of(sample.rows)
        self._solve(narrowing.sample(sample), np.asarray(y).ndim == 1)
        self.coef_ = narrowing.widen(self.coef_)
        return self

    def _solve(self, sample: Sample, is_flat: bool) -> Self:
        raise NotImplementedError

    def _minimise(self, sample: Sample, is_flat: bool, alpha: Any, max_iter: int) -> Solution:
        """Returns the solution for the largest alpha."""
        alphas, (columns, width, *_) = np.asarray(alpha, np.float64).ravel().tolist(), sample.shape
        if len(alphas) not in (1, width) or not all(0 <= each < np.inf for each in alphas):
            raise ValueError(
                f"alpha must be one number that is not negative, or one for each of the {width} "
                f"targets, not {alpha}."
            )
        coefs, intercepts = np.empty((width, columns)), np.empty(width)
        options = bool(self.fit_intercept), bool(self.positive), max(self.tol, LEAST_TOL), max_iter
        for strength in sorted(set(alphas)):
            mine = [target for target in range(width) if alphas[target % len(alphas)] == strength]
            part = sample if len(mine) == width else sample.only_targets(mine)
            with serial_blas(columns):
                solution = least_squares(part, Task(strength / sample.given_weight, *options))
            coefs[mine], intercepts[mine] = solution.coefs, solution.intercepts
            if solution.reason == MAX_ITER:
                warn_unfinished(max_iter)
        self.coef_, self.intercept_ = (coefs[0], intercepts[0]) if is_flat else (coefs, intercepts)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self.stop_reason_ = solution.reason
        return solution

    def predict(self, X: Any) -> Array:
        """Xw + b, with as many dimensions as `coef_`."""
        predictions = self._infer(X, links.RAW)
        return predictions.ravel() if np.ndim(self.coef_) == 1 else predictions

    def _formula(self) -> Formula:
        return super()._formula()._replace(is_flat=np.ndim(self.coef_) == 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class LinearRegression(LeastSquares):
    """Minimises ||y - Xw - b||², whatever the units. Redundant columns get the shortest w.

    Parameters
    ----------
    fit_intercept : bool
    positive : bool
        Whether the coefficients are held at or above zero.
    tol : float
        The relative gradient at which iterations stop. Only very wide data needs them.
    copy_X : bool
        X is never changed, whatever this says.
    n_jobs : int, optional
        The most threads to use.
    """

    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LeastSquares._parameter_constraints,
        "n_jobs": N_JOBS,
    }

    def _solve(self, sample: Sample, is_flat: bool) -> Self:
        self.rank_ = self._minimise(sample, is_flat, 0.0, ITERATIONS).rank
        return self

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"rank": self.rank_}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self.rank_ = fields.take("rank", int, None)


@dataclass(repr=False, eq=False)
class Ridge(LeastSquares):
    """Minimises ||y - Xw - b||² + alpha ||w||², with w in the raw units of X.

    Parameters
    ----------
    alpha : float, or one for each target
    max_iter : int, optional
        The most iterations. Only very wide data needs them.
    solver, random_state
        They change nothing: the method is chosen from the data, and the optimum is the same.

    The other parameters are those of `LinearRegression`.
    """

    alpha: Any = 1.0
    _: KW_ONLY
    max_iter: int | None = None
    solver: str = "auto"
    random_state: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LeastSquares._parameter_constraints,
        "alpha": [NOT_NEGATIVE, "array-like"],
        "max_iter": [COUNT, None],
        "solver": [StrOptions(SOLVERS)],
        "random_state": ["random_state"],
    }

    def _solve(self, sample: Sample, is_flat: bool) -> Self:
        solution = self._minimise(sample, is_flat, self.alpha, self.max_iter or RIDGE_ITERATIONS)
        self.n_iter_ = solution.iterations
        if self.coef_.shape[:-1] == (1,):  # as scikit-learn's does
            self.coef_ = self.coef_[0]
        return self

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"iterations": self.n_iter_}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self.n_iter_ = fields.count("iterations")
