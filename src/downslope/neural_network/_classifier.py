from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from downslope._base import fitting
from downslope._descent.heads import LabelHead
from downslope._fields import Fields
from downslope._memory import Array
from downslope.neural_network._mlp import MLP
from downslope.neural_network._trainer import Trainer
from downslope_kernels.common import links


@dataclass(repr=False, eq=False)
class MLPClassifier(LabelHead, MLP):
    """A dense network that predicts a class, or several yes-or-no labels. X needs no scaling.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
    activation : {"relu", "sigmoid", "logistic", "hard_sigmoid", "tanh", "identity"}
    class_weight : dict, "balanced" or None
    label_smoothing : float or "auto"
        The share of each label that is spread over all classes. "auto" smooths three or more
        classes if there are validation rows, on which the probabilities are then calibrated.

    docs/api.md lists the training parameters and the fitted attributes.
    """

    hidden_layer_sizes: Any = (128, 128)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: Any = None
    label_smoothing: float | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        MLP._parameter_constraints | LabelHead._parameter_constraints
    )
    _takes_several_labels: ClassVar[bool] = True
    _fewest_classes: ClassVar[int] = 1

    @available_if(MLP._has_partial_fit)
    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch, on these rows. The first call must name all the `classes`."""
        fresh = not self.__sklearn_is_fitted__()
        sample = self._read_instalment(X, y, sample_weight, classes)
        return self._train(sample, (None, None, None), fresh, partial=True)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or a (rows, labels) table of 0 and 1."""
        if self._multilabel:
            return (self._infer(X, links.RAW) > 0).astype(int)
        choices = self._infer(X, links.CHOICE)
        return self.classes_.take(choices.ravel().astype(np.intp), mode="clip")  # for a lone class

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, as (rows, classes)."""
        chances = self._infer(X, links.CHANCES if self._multilabel else links.DISTRIBUTION)
        return chances if len(self.classes_) > 1 else np.ones((len(chances), 1))

    @property
    def out_activation_(self) -> str:
        check_is_fitted(self)
        return "softmax" if self._is_softmax() else "logistic"

    def _calibrate(self, trainer: Trainer) -> None:
        factor = self._sharpening(trainer)
        for part in self._model.network.layers[-1]:
            part *= factor

    def _link_name(self) -> str:
        return "multilabel" if self._multilabel else "softmax"

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        if self.n_outputs_ != self._outputs():
            raise ValueError("widths disagrees with the number of classes")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
