"""The two public faces of `SGD`: what each one's losses and predictions are."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from downslope._base import (
    AUTO,
    CLASS_WEIGHT,
    N_JOBS,
    POSITIVE,
    Regressor,
    fitting,
)
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._memory import Array
from downslope._objective import REGRESSION_LOSSES, Objective, huber_threshold
from downslope._scores import clipped_probabilities
from downslope.linear_model._base import LinearClassifier
from downslope.linear_model._sgd import SGD
from downslope_kernels.common import links, losses

SQUARED_HINGES = {"squared_hinge": 2.0**100, "modified_huber": 2.0}  # how far each is a square


@dataclass(repr=False, eq=False)
class SGDRegressor(Regressor, SGD):
    """Minimises the mean loss plus alpha times a penalty on w, by descent. X needs no scaling.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber"}
    epsilon : float or "auto"
        Where the Huber loss turns from a square into a line, in the target's units.
    batch_size : int, "full" or "auto"
        1 is stochastic descent, and "full" is batch descent.
    eta0 : float or "auto"
        The step. "auto" chooses it from the data.

    docs/api.md lists the other parameters and the fitted attributes.
    """

    loss: str = "squared_error"
    _: KW_ONLY
    epsilon: float | str = "auto"
    power_t: float = 0.25

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SGD._parameter_constraints,
        "loss": [StrOptions(set(REGRESSION_LOSSES) - {"poisson"})],
        "epsilon": [AUTO, POSITIVE],
    }

    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows."""
        fresh = not self.__sklearn_is_fitted__()
        sample = self._read(X, y, sample_weight, reset=fresh)
        return self._train(sample, (None, None, None), fresh, True)

    def predict(self, X: Any) -> Array:
        """Xw + b."""
        return self._infer(X, links.RAW).ravel()

    def _outputs(self) -> int:
        return 1

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        if np.asarray(y).ndim == 2:
            y = column_or_1d(y, warn=True)
        return super()._read(X, y, sample_weight, reset=reset)

    def _objective(self, *, in_raw_units: bool = False) -> Objective:
        targets: Any = self._moments[1]
        scaler, scales = Scaler.identity(1), self.standardize and not in_raw_units
        if scales and self.fit_intercept:
            scaler = Scaler.of(targets.mean, targets.spread)
        elif scales:
            scaler = Scaler.of(np.zeros(1), targets.spread_about(0.0))
        threshold = huber_threshold(self.epsilon, targets)
        return Objective.for_numbers(REGRESSION_LOSSES[self.loss], scaler, threshold, scales)


@dataclass(repr=False, eq=False)
class SGDClassifier(LinearClassifier, SGD):
    """Minimises the mean loss plus alpha times a penalty on w, by descent. X needs no scaling.

    With three or more classes, each one is set against the rest.

    Parameters
    ----------
    loss : {"log_loss", "hinge", "squared_hinge", "modified_huber"}
    class_weight : dict, "balanced" or None
    batch_size : int, "full" or "auto"
        1 is stochastic descent, and "full" is batch descent.
    eta0 : float or "auto"
        The step. "auto" chooses it from the data.

    docs/api.md lists the other parameters and the fitted attributes.
    """

    loss: str = "log_loss"
    _: KW_ONLY
    class_weight: Any = None
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SGD._parameter_constraints,
        "loss": [StrOptions({"log_loss", "hinge", *SQUARED_HINGES})],
        "class_weight": CLASS_WEIGHT,
        "n_jobs": N_JOBS,
    }

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows. The first call must name all the `classes`."""
        fresh = not self.__sklearn_is_fitted__()
        sample = self._read_instalment(X, y, sample_weight, classes)
        return self._train(sample, (None, None, None), fresh, True)

    def _has_probabilities(self) -> bool:
        if self.loss not in ("log_loss", "modified_huber"):
            raise AttributeError(
                f"Probabilities need loss='log_loss' or 'modified_huber', not {self.loss!r}."
            )
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, as (rows, classes)."""
        if self.loss == "modified_huber":
            return clipped_probabilities(self._infer(X, links.RAW))
        if np.ndim(getattr(self, "coef_", 0)) < 2 or len(self.coef_) == 1:
            return self._infer(X, links.DISTRIBUTION)
        chances = self._infer(X, links.CHANCES)
        return np.asarray(chances / chances.sum(1, keepdims=True))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return super().predict_log_proba(X)

    def _link_name(self) -> str:
        if self.loss != "log_loss":
            return "clipped" if self.loss == "modified_huber" else "margin"
        return "one_vs_rest" if self._outputs() > 1 else "softmax"

    def _objective(self, *, in_raw_units: bool = False) -> Objective:
        if self.loss in SQUARED_HINGES:
            return Objective.for_squared_hinge(self._outputs(), SQUARED_HINGES[self.loss])
        kind = losses.HINGE if self.loss == "hinge" else losses.LOGISTIC
        return Objective.for_labels(kind, self._outputs())
