from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from downslope._base import fitting
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.heads import NumberHead
from downslope._fields import Fields
from downslope._memory import Array
from downslope._objective import Objective
from downslope.neural_network._mlp import MLP
from downslope_kernels.common.links import AFFINE, EXPONENTIAL


@dataclass(repr=False, eq=False)
class MLPRegressor(NumberHead, MLP):
    """A dense network that predicts one or more numbers. It needs no scaling of X or y.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "poisson"}
    hidden_layer_sizes : sequence of int
    activation : {"relu", "sigmoid", "logistic", "hard_sigmoid", "tanh", "identity"}
    huber_delta : float or "auto"
        Where the Huber loss turns from a square into a line, in the target's units.

    docs/api.md lists the training parameters and the fitted attributes.
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (128, 128)
    activation: str = "relu"
    _: KW_ONLY
    huber_delta: float | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        MLP._parameter_constraints | NumberHead._parameter_constraints
    )

    @available_if(MLP._has_partial_fit)
    @fitting
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows."""
        fresh = not self.__sklearn_is_fitted__()
        sample = self._read(X, y, sample_weight, reset=fresh)
        return self._train(sample, (None, None, None), fresh, partial=True)

    def predict(self, X: Any) -> Array:
        """The targets for X: (rows,) if there is one, and otherwise (rows, targets)."""
        predictions = self._infer(X, self._link)
        return predictions.ravel() if predictions.shape[1] == 1 else predictions

    def components(self, X: Any) -> Array:
        """Each last hidden unit's term of y = b + Σ cᵢ σ(bᵢ + wᵢ·x).

        The shape is (rows, units), or (rows, units, targets) if there are several targets. Summed
        over the units and added to `intercepts_[-1]`, they give the prediction, or under the
        Poisson loss its logarithm.
        """
        hidden = self.hidden_activations(X)
        if not hidden:
            raise ValueError("components needs a hidden layer, and hidden_layer_sizes is empty.")
        terms = hidden[-1][:, :, None] * self._model.raw_layers()[-1].weights
        return terms[:, :, 0] if terms.shape[2] == 1 else terms

    @property
    def out_activation_(self) -> str:
        check_is_fitted(self)
        return self._link_name()

    _link = AFFINE

    def _read(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Sample:
        sample = super()._read(X, y, sample_weight, reset=reset)
        if reset:
            self._link = EXPONENTIAL if self._is_exponential() else AFFINE
        return sample

    def _objective(self, *, calibrates: bool = False, outputs: Scaler | None = None) -> Objective:
        return self._objective_for(outputs or self._model.outputs, self.standardize and not outputs)

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._link = EXPONENTIAL if self._model.exponential else AFFINE
