from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from downslope._base import fitting
from downslope._data.sample import Sample
from downslope._descent.heads import LabelHead, NumberHead
from downslope._fields import Fields
from downslope._formula import StackFormula
from downslope._memory import Array
from downslope._objective import Objective
from downslope._scores import choices_from, log_probabilities_from, probabilities_from
from downslope.deep._network import Network
from downslope.deep._trainer import StackTrainer


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkRegressor(NumberHead, Network):
    """A network of the given layers, and then a dense one for the targets. See docs/layers.md."""

    loss: str = "squared_error"
    huber_delta: float | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        Network._parameter_constraints | NumberHead._parameter_constraints
    )

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        return self._read_runs(X, y, sample_weight, reset, partial(super()._read, reset=reset))

    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these samples."""
        fresh = not self.__sklearn_is_fitted__()
        sample = self._read(X, y, sample_weight, reset=fresh)
        return self._train(sample, (None, None, None), fresh, partial=True)

    def _objective(self, *, calibrates: bool = False) -> Objective:
        return self._objective_for(self._scaling[1], self.standardize)

    def _numbers(self, raw: Array) -> Array:
        scaler = self._scaling[1]
        numbers = (
            np.exp(raw.clip(max=700)) if self._exponential else raw
        ) / scaler.factor + scaler.centre
        return np.asarray(numbers[:, 0] if numbers.shape[1] == 1 else numbers)

    def predict(self, X: Any) -> Any:
        """The targets for each sample, or for each of its steps."""
        return self._answer(X, self._numbers)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², over all samples or steps."""
        truth, found, weights = self._flat_for_score(X, y, sample_weight)
        return float(r2_score(truth, found, sample_weight=weights))

    def _formula(self) -> StackFormula:
        return StackFormula(self._stack, *self._scaling, "exp" if self._exponential else "identity")


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkClassifier(LabelHead, Network):
    """A network of the given layers, and then a dense one for the classes. See docs/layers.md."""

    class_weight: Any = None
    label_smoothing: float | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        Network._parameter_constraints | LabelHead._parameter_constraints
    )

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool, classes: Any = None
    ) -> Sample:
        read = partial(super()._read, reset=reset, classes=classes)
        return self._read_runs(X, y, sample_weight, reset, read)

    def _read_validation(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        return self._read_runs(X, y, sample_weight, False, super()._read_validation)

    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch. The first call must name all the `classes`."""
        fresh = not self.__sklearn_is_fitted__()
        sample = self._read_instalment(X, y, sample_weight, classes)
        return self._train(sample, (None, None, None), fresh, partial=True)

    def _calibrate(self, trainer: StackTrainer) -> None:
        factor = self._sharpening(trainer)
        for part in self._graph.parameters[-2:]:
            self._stack.view(self._stack.theta, part)[...] *= factor

    def predict(self, X: Any) -> Any:
        """The likeliest class of each sample, or of each of its steps."""
        return self._answer(X, lambda raw: self.classes_[choices_from(raw)])

    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`, along the last axis."""
        return self._answer(X, probabilities_from)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return self._answer(X, log_probabilities_from)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, over all samples or steps."""
        truth, found, weights = self._flat_for_score(X, y, sample_weight)
        return float(accuracy_score(truth, found, sample_weight=weights))

    def _formula(self) -> StackFormula:
        return StackFormula(self._stack, self._scaling[0], None, "softmax")

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        if self._graph.output.channels != self._outputs():
            raise ValueError("outputs disagrees with the number of classes")
