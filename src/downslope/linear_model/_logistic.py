import math
import numbers
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from downslope._base import CLASS_WEIGHT, COUNT, FRACTION, N_JOBS, NOT_NEGATIVE, fitting
from downslope._blas import serial_blas
from downslope._data.coordinates import scaler_for
from downslope._data.narrowing import Narrowing
from downslope._data.sample import Sample
from downslope._descent.loop import warn_unfinished
from downslope._descent.watch import MAX_ITER, progress_bar
from downslope._fields import Fields
from downslope._memory import Array, require_memory
from downslope._objective import Objective, log_loss_for
from downslope.linear_model._base import LinearClassifier
from downslope.linear_model._design import Design, design_of
from downslope.linear_model._newton import minimise
from downslope.linear_model._penalty import L1_SHARES, Penalty
from downslope_kernels.common import links

SOLVERS = {"auto", "lbfgs", "liblinear", "sag", "saga"}
SOLVERS |= {"newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"}
CURVATURE = 0.1  # of the log loss at a typical row; it weighs the penalty against a column's spread
COPIES = 36  # of theta, that the solver holds
RUNAWAY = 0.1  # a last step that still moves a score this far, and gains nothing, would never end


@dataclass(repr=False, eq=False)
class LogisticRegression(LinearClassifier):
    """Minimises the summed log loss, plus alpha times a penalty on w in the raw units of X.

    The penalty is l1_ratio ||w||₁ + (1 - l1_ratio) ||w||² / 2. Three or more classes share one
    softmax. X needs no scaling.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}
        "auto" and "elasticnet" follow `l1_ratio`.
    alpha, C : float
        Two ways to give one strength: C is 1 / alpha.
    l1_ratio : float
    tol : float
        The largest entry of the mean gradient on the scaled problem, at the end.
    max_iter : int
    fit_intercept, warm_start, verbose : bool
    class_weight : dict, "balanced" or None
    n_jobs : int, optional
        The most threads to use.
    solver, dual, random_state
        They change nothing: the method is chosen from the data, and the optimum is the same.
    """

    penalty: str | None = "auto"
    _: KW_ONLY
    alpha: float = 1.0
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-6
    fit_intercept: bool = True
    class_weight: Any = None
    random_state: Any = None
    solver: str = "auto"
    max_iter: int = 2000
    verbose: bool | int = False
    warm_start: bool = False
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "penalty": [StrOptions({"auto", "l1", "l2", "elasticnet"}), None],
        "alpha": [NOT_NEGATIVE],
        "C": [Interval(numbers.Real, 0, math.inf, closed="right")],
        "l1_ratio": [FRACTION, None],
        "dual": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "fit_intercept": ["boolean"],
        "class_weight": CLASS_WEIGHT,
        "random_state": ["random_state"],
        "solver": [StrOptions(SOLVERS)],
        "max_iter": [COUNT],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": N_JOBS,
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (rows, features), and y holds a label for each row."""
        sample = self._read(X, y, sample_weight, reset=True).plain()
        narrowing = Narrowing.of(sample.rows)
        if self.warm_start and np.shape(getattr(self, "coef_", ()))[1:] == (narrowing.columns,):
            self.coef_ = narrowing.narrow(np.asarray(self.coef_))
        self._solve(narrowing.sample(sample))
        self.coef_ = narrowing.widen(self.coef_)
        return self

    def _solve(self, sample: Sample, is_flat: bool = True) -> Self:
        (l1, l2), outputs = self._strengths(sample), self._outputs()
        require_memory(8 * COPIES * outputs * sample.shape.columns, f"A fit of {outputs:,} classes")
        scaler = scaler_for(sample.input_moments(), self.fit_intercept, l2 / CURVATURE)
        design = design_of(sample, scaler, self.fit_intercept)
        penalty, theta = Penalty.of(design.factors, l1, l2), self._start(design)
        kind = log_loss_for(outputs)
        loss = Objective.for_labels(kind, outputs).loss

        def shortest(theta: Array) -> Array:
            """Of all the parameters that give the same probabilities."""
            return np.asarray(theta - theta.mean(0) * (penalty.l1 == 0)) if outputs > 1 else theta

        with serial_blas(theta.size), progress_bar(bool(self.verbose), None) as show:
            optimum = minimise(
                design, loss, penalty, shortest(theta), self.tol, self.max_iter, show
            )
        if optimum.reason == MAX_ITER:
            warn_unfinished(self.max_iter)
        elif not (l1 or l2) and design.largest_prediction(optimum.last_step) > RUNAWAY:
            warnings.warn(
                "Some classes are separable, so with no penalty there is no optimum: the loss "
                "falls for ever as the coefficients grow. The fit has stopped at finite ones, "
                "whose size means nothing. Use an alpha above 0, or a finite C.",
                ConvergenceWarning,
                stacklevel=4,
            )
        self.coef_, self.intercept_ = design.to_raw(shortest(optimum.theta))
        if outputs > 1:
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_, self.stop_reason_ = np.array([optimum.iterations]), optimum.reason
        return self

    def _strengths(self, sample: Sample) -> tuple[float, float]:
        """Of L1 and L2, on the mean loss."""
        share = L1_SHARES.get(self.penalty, self.l1_ratio or 0.0)
        if self.penalty in ("l1", "l2") and self.l1_ratio and self.l1_ratio != share:
            raise ValueError(f"penalty={self.penalty!r} contradicts l1_ratio={self.l1_ratio}.")
        if self.alpha != 1 and self.C != 1 and self.alpha != 1 / self.C:
            raise ValueError(f"alpha={self.alpha} contradicts C={self.C}. Give one of them.")
        alpha = self.alpha if self.C == 1 else 1 / self.C
        strength = (self.penalty is not None) * alpha / sample.given_weight
        return share * strength, (1 - share) * strength

    def _start(self, design: Design) -> Array:
        """The last fit, if it is wanted and has this shape, or else the classes' frequencies."""
        outputs = self._outputs()
        if self.warm_start and np.shape(getattr(self, "coef_", ())) == (outputs, design.columns):
            return design.from_raw(*self._parameters(design.columns))
        theta, logs = np.zeros((outputs, design.columns + 1)), np.log(design.sample.class_totals())
        theta[:, -1] = (logs if outputs > 1 else logs[1] - logs[0]) * design.factors[-1]
        return theta

    def _link_name(self) -> str:
        return "softmax"

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"iterations": int(self.n_iter_[0])}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self.n_iter_ = np.array([fields.count("iterations")])

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, as (rows, classes)."""
        return self._infer(X, links.DISTRIBUTION)
