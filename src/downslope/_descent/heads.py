"""What a network's last layer means: numbers or labels, and the loss on them."""

from typing import Any, ClassVar

from scipy.optimize import minimize_scalar
from sklearn.utils._param_validation import StrOptions

from downslope._base import AUTO, BELOW_ONE, CLASS_WEIGHT, POSITIVE, Classifier, Regressor
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.learner import Learner
from downslope._objective import REGRESSION_LOSSES, Objective, huber_threshold
from downslope_kernels.common import losses

SMOOTHING = 0.1
SHARPENING = (0.25, 4.0)  # the range of 1 / temperature


class NumberHead(Regressor):
    loss: str
    huber_delta: float | str
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
        "huber_delta": [AUTO, POSITIVE],
    }

    def _is_exponential(self) -> bool:
        return self.loss == "poisson"

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        sample = super()._read(X, y, sample_weight, reset=reset)
        if self._is_exponential() and sample.pick(sample.targets).min() < 0:
            raise ValueError("loss='poisson' needs a y with no negative value.")
        return sample

    def _output_width(self, sample: Sample) -> int:
        return int(sample.targets.shape[1])

    def _objective_for(self, outputs: Scaler, even: bool) -> Objective:
        threshold = huber_threshold(self.huber_delta, self._moments[1])
        return Objective.for_numbers(REGRESSION_LOSSES[self.loss], outputs, threshold, even)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


class LabelHead(Classifier):
    label_smoothing: float | str
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "class_weight": CLASS_WEIGHT,
        "label_smoothing": [AUTO, BELOW_ONE],
    }

    def _is_softmax(self) -> bool:
        return len(self.classes_) > 2 and not self._multilabel

    def _output_width(self, sample: Sample) -> int:
        return self._outputs()

    def _outputs(self) -> int:
        return len(self.classes_) if self._multilabel or self._is_softmax() else 1

    def _objective(self, *, calibrates: bool = False, outputs: Scaler | None = None) -> Objective:
        usual = SMOOTHING * (calibrates and self._is_softmax())
        smoothing = usual if self.label_smoothing == "auto" else float(self.label_smoothing)
        kind = losses.SOFTMAX if self._is_softmax() else losses.LOGISTIC
        return Objective.for_labels(kind, self._outputs(), smoothing)

    def _sharpening(self, trainer: Learner) -> float:
        """A temperature to undo the timidity that automatic smoothing taught (Guo et al., 2017)."""
        is_smoothed = self.label_smoothing == "auto" and trainer.objective.loss.smoothing
        if trainer.validation is None or not is_smoothed:
            return 1.0
        raw = trainer.raw_predictions(trainer.validation)
        # Allow for one mistake more than was seen, or a clean sweep would teach certainty.
        doubt = 1 / (len(raw) + 2)
        found = minimize_scalar(
            lambda factor: trainer.validation_judge.loss(factor * raw, doubt),
            bounds=SHARPENING,
            options={"xatol": 1e-2},
        )
        return float(found.x)
