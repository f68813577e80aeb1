"""Answers a scorer as a member of the population would, from predictions that are already made."""

from typing import Any, Self

import numpy as np
from scipy.special import log_expit
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from downslope._memory import Array
from downslope._scores import choices_from, clipped_probabilities, probabilities_from

SHARED = "classes_", "n_features_in_", "feature_names_in_"


class StandIn:
    def __init__(self, model: Any) -> None:
        self._model, self._link_name = model, model._link_name()
        self._is_flat = is_classifier(model) or np.ndim(getattr(model, "coef_", ())) < 2

    def answering(self, X: Any, raw: Array) -> Self:
        self._X, self._raw = X, raw
        return self

    def __getattr__(self, name: str) -> Any:
        """The model's settings hold for every member. Its parameters would hide their changes."""
        known = getattr(self._model, name)
        if name in SHARED or name.startswith("_") or not (name.endswith("_") or callable(known)):
            return known
        raise ValueError(f"scoring may use the model's predictions, but not its {name}.")

    def _scores(self, X: Any) -> Array:
        if X is not self._X:
            raise ValueError("scoring must predict the X that it is given, and no other.")
        return self._raw[:, 0] if self._is_flat and self._raw.shape[1] == 1 else self._raw

    @available_if(lambda self: hasattr(self._model, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        if not is_classifier(self._model):
            return scores
        if self._link_name == "multilabel":
            return (scores > 0).astype(int)
        return np.asarray(self._model.classes_[choices_from(self._raw)])

    @available_if(lambda self: hasattr(self._model, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        if self._link_name == "multilabel":
            return np.asarray(np.exp(log_expit(scores)))
        if self._link_name == "clipped":
            return clipped_probabilities(self._raw)
        is_apart = self._link_name == "one_vs_rest" and scores.ndim > 1
        return probabilities_from(log_expit(scores) if is_apart else self._raw)

    @available_if(lambda self: hasattr(self._model, "predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Array:
        return np.asarray(np.log(self.predict_proba(X)))

    def score(self, *args: Any, **options: Any) -> Any:
        return type(self._model).score(self, *args, **options)
