"""Logistic regression with Laplace's approximation to its posterior (MacKay, 1992)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import logsumexp

from downslope._base import AUTO, CLASS_WEIGHT, COUNT, POSITIVE, fitting
from downslope._blas import serial_blas
from downslope._data.coordinates import scaler_for
from downslope._descent.watch import MAX_ITER
from downslope._memory import Array, require_memory
from downslope._objective import Objective, log_loss_for
from downslope._scores import log_probabilities_from, probabilities_from
from downslope.bayes._posterior import DECISIVE, MIXED_UNITS, ONE_UNIT, Posterior
from downslope.linear_model._base import LinearClassifier
from downslope.linear_model._design import Design
from downslope.linear_model._newton import minimise
from downslope.linear_model._penalty import Penalty
from downslope_kernels.common import links
from downslope_kernels.common.losses import Loss

# A Gamma prior on the precision. It bounds it both for separable classes and for pure noise.
PRIOR_SHAPE, PRIOR_RATE = 0.05, 0.001
PROBIT = math.sqrt(math.pi / 8)  # gives the normal integral the slope of a sigmoid
NEWTON_TOL, NEWTON_STEPS, COPIES = 1e-9, 500, 6
LONGEST_LEAP = 4.0  # in updates of the prior
MOST_FAILURES = 3  # of Newton's method; then rounding is the cause, and no other prior will help


class Fit(NamedTuple):
    """On the scaled problem."""

    theta: Array
    root: Array
    precisions: Array
    evidence: float  # its logarithm
    iterations: int
    is_settled: bool


@dataclass(kw_only=True, repr=False, eq=False)
class BayesianLogisticRegression(LinearClassifier, Posterior):
    """Logistic regression that learns its own penalty, and is less sure far from the data.

    docs/bayes.md has the parameters.
    """

    prior_precision: float | str = "auto"
    max_iter: int = 300
    tol: float = 1e-3
    fit_intercept: bool = True
    class_weight: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "prior_precision": [AUTO, POSITIVE],
        "max_iter": [COUNT],
        "tol": [POSITIVE],
        "fit_intercept": ["boolean"],
        "class_weight": CLASS_WEIGHT,
    }

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is (rows, features), and y holds a label for each row."""
        sample, outputs = self._read(X, y, sample_weight, reset=True).plain(), self._outputs()
        size, rows = outputs * (sample.rows.columns + 1), sample.given_weight
        require_memory(8 * COPIES * size**2, f"The covariance of {size:,} parameters")
        fixed = 0.0 if self.prior_precision == "auto" else float(self.prior_precision)
        self._scaler = scaler_for(sample.input_moments(), self.fit_intercept, fixed / rows)
        design = Design(sample, self._scaler, self.fit_intercept)
        loss = Objective.for_labels(log_loss_for(outputs), outputs).loss
        with serial_blas(size):
            fit = self._choose(design, loss, fixed)
        theta, root, factor = fit.theta, fit.root, self._scaler.factor
        self._record(fit.iterations, fit.is_settled)
        if outputs > 1:  # only differences between the classes' scores mean anything
            theta, root = theta - theta.mean(0), root - root.mean(0)
        self.coef_, self.intercept_ = design.to_raw(theta)
        self._root = root * (design.factors > 0)[:, None]
        self._prior_spreads = factor / np.sqrt(np.where(factor > 0, fit.precisions[:-1], 1.0))
        return self

    def _choose(self, design: Design, loss: Loss, fixed: float) -> Fit:
        """One prior for the standardised coefficients suits mixed units. If the columns share one,
        as counts of words do, it inflates the rare ones, and the evidence prefers a raw prior."""
        factor = design.scaler.factor
        if fixed:
            return self._maximise(design, loss, factor**2, fixed)
        fit, logs = self._maximise(design, loss, 1.0 * (factor > 0)), np.log(factor[factor > 0])
        if len(logs) and math.log(ONE_UNIT) < np.ptp(logs) < math.log(MIXED_UNITS):
            raw = self._maximise(design, loss, np.square(factor / np.exp(logs.mean())))
            return raw if raw.evidence > fit.evidence + DECISIVE else fit
        return fit

    def _maximise(self, design: Design, loss: Loss, shape: Array, fixed: float = 0.0) -> Fit:
        """The scaled coefficients' precisions are `shape` times a prior, which may be `fixed`."""
        shape, rows = np.append(shape, 0.0), design.sample.given_weight
        better, theta = fixed or 1.0, np.zeros((len(loss.outputs), len(shape)))
        failures, last_move, last_pull = 0, 0.0, 0.0
        for iterations in range(1, self.max_iter + 1):  # noqa: B007
            prior, precisions = better, better * shape
            penalty = Penalty(np.zeros(len(shape)), precisions / rows)
            theta, _, _, reason = minimise(design, loss, penalty, theta, NEWTON_TOL, NEWTON_STEPS)
            root = _root_at(design, theta, loss, precisions)
            pull = math.log((fixed or _better_prior(prior, theta, root, shape)) / prior)
            is_settled = abs(pull) < self.tol and reason != MAX_ITER
            failures += reason == MAX_ITER
            if is_settled or failures == MOST_FAILURES:
                break
            # The updates close in slowly, so a secant says where they will end.
            fading = (last_pull - pull) / last_move if last_move else 0.0
            last_move = pull / max(fading, 1 / LONGEST_LEAP) if fading > 0 else pull
            better, last_pull = fixed or prior * math.exp(last_move), pull
        evidence = -rows * (design.slopes(loss)(theta)[0] + penalty.value(theta))
        evidence += np.log(root.reshape(theta.size, -1).diagonal()).sum()
        evidence += len(theta) * np.log(precisions[precisions > 0]).sum() / 2
        return Fit(theta, root, precisions, float(evidence), iterations, is_settled)

    @property
    def lambda_(self) -> Array:
        """The prior's precision for each column's coefficients."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(self._prior_spreads**-2.0)

    def _softened(self, X: Any) -> Array:
        """The mean of a sigmoid over a Gaussian score is nearly the sigmoid of a smaller score."""
        rows = self._rows_to_predict(X)
        scores = self._forward(rows, links.RAW)
        if scores.shape[1] == 1:
            return np.asarray(scores / np.hypot(1, PROBIT * self._score_spreads(rows)))
        # A class's probability is a function of its lead over each of the others.
        for where, spreads in self._lead_spreads(rows):
            leads = scores[where, None] - scores[where, :, None]
            scores[where] = -logsumexp(leads / np.hypot(1, PROBIT * spreads), 2)
        return scores

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        if self.__sklearn_is_fitted__() and self._outputs() > 1:
            return self.classes_.take(self._softened(X).argmax(1))
        return super().predict(X)

    def decision_function(self, X: Any) -> Array:
        """The scores behind `predict_proba`: Xw + b, shrunk by their uncertainty."""
        scores = self._softened(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, averaged over the posterior."""
        return probabilities_from(self._softened(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return log_probabilities_from(self._softened(X))

    def _formula(self) -> Any:
        raise TypeError("to_onnx cannot express a posterior. Export a LogisticRegression.")


def _root_at(design: Design, theta: Array, loss: Loss, precisions: Array) -> Array:
    """Of the inverse of the log posterior's curvature."""
    outputs, width = theta.shape
    curvature = design.hessian(theta, design.size, loss) * design.sample.given_weight
    if outputs > 1:  # a shift of every intercept changes nothing, so any spread will do for it
        curvature[:, -1, :, -1] += curvature[:, -1, :, -1].trace() / outputs
    matrix = curvature.reshape(theta.size, -1)
    matrix.flat[:: theta.size + 1] += np.tile(precisions + (design.factors == 0), outputs)
    matrix.flat[:: theta.size + 1] *= 1 + 1e-12
    upper = linalg.cholesky(matrix, check_finite=False)
    return np.asarray(linalg.lapack.dtrtri(upper)[0].reshape(outputs, width, -1))


def _better_prior(prior: float, theta: Array, root: Array, shape: Array) -> float:
    """The parameters that the data determines, over their squared length."""
    freedom = len(theta) * np.count_nonzero(shape) - prior * np.einsum(
        "j,kjd,kjd", shape, root, root
    )
    length = np.einsum("j,kj,kj", shape, theta, theta)
    return float((max(freedom, 0.0) + 2 * PRIOR_SHAPE) / (length + 2 * PRIOR_RATE))
