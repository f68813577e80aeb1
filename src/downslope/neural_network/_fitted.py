"""A fitted network as an estimator holds it: prediction, its attributes, and what is saved."""

import copy
from typing import Any, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from downslope._data.reading import is_unnamed_table
from downslope._data.rows import is_plain
from downslope._descent.optimised import Optimised
from downslope._fields import Fields
from downslope._formula import Formula
from downslope._memory import Array
from downslope.neural_network._model import Model
from downslope.neural_network._raw_weights import RawWeights


class FittedNetwork(Optimised):
    _model: Model
    _solver: str  # whose memory the network's state holds
    _set_by_user: bool
    _lent = cast(Any, None)  # the RawWeights, from when the user reads or sets them

    def _as_it_stands(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _model=self._model.copy())
        return twin

    def _formula(self) -> Formula:
        model = self._current_model()
        shape = model.network.shape
        layers: Any = model.network.layers
        is_flat, link = shape.widths[-1] == 1, self._link_name()
        return Formula(layers, link, shape.activation, model.inputs, model.outputs, is_flat)

    def _link_name(self) -> str:
        return "exp" if self._model.exponential else "identity"

    def _become_mean(self, twins: list[Self], shares: Array) -> None:
        """Take the mean parameters of models that have trained on from one start."""
        states = [twin._model.network.state for twin in twins]
        self._model.network.state[:] = np.average(states, 0, shares)

    def _saved(self) -> dict[str, Any]:
        network = self._current_model().saved()
        return (
            super()._saved() | network | {"solver": self._solver, "set_by_user": self._set_by_user}
        )

    def _restore(self, fields: Fields) -> None:
        self._model = Model.restored(fields)
        super()._restore(fields)
        self._solver, self._set_by_user = (
            fields.take("solver", str),
            fields.take("set_by_user", bool),
        )
        if self._model.network.shape.widths[0] != self.n_features_in_:
            raise ValueError("widths disagrees with the number of features")

    def _targets_in(self, fields: Fields) -> int:
        return self._model.network.shape.widths[-1]

    def _current_model(self) -> Model:
        """The fitted model, with whatever the user has since done to `coefs_` and `intercepts_`."""
        lent = self._lent
        if lent is not None and lent.is_edited():
            model = self._model.copy()
            model.set_raw_layers(lent.checked_layers(model.network.shape.widths))
            self._model, self._lent, self._set_by_user = model, lent.settled(), True
        return self._model

    def _infer(self, X: Any, link: int) -> Array:
        if (
            self._lent is None
            and "_model" in self.__dict__
            and is_unnamed_table(self, X)
            and is_plain(X)
        ):
            result = self._model.predict_briefly(X, link)
            if result is not None:
                return result
        rows = self._rows_to_predict(X)
        return self._current_model().predict(rows, link)

    def hidden_activations(self, X: Any) -> list[Array]:
        """The values of each hidden layer for X, as arrays of shape (rows, units)."""
        rows = self._rows_to_predict(X)
        return self._current_model().hidden_activations(rows)

    def _raw_weights(self) -> RawWeights:
        if self._lent is None:
            check_is_fitted(self)
            self._lent = RawWeights.of(self._model.raw_layers())
        lent: RawWeights = self._lent
        return lent

    def _assign(self, **arrays: Any) -> None:
        earlier = (
            self._raw_weights() if self.__sklearn_is_fitted__() else self._lent or RawWeights()
        )
        self._lent = copy.copy(earlier)
        vars(self._lent).update({name: list(parts) for name, parts in arrays.items()})

    @property
    def coefs_(self) -> list[Array]:
        """Each layer's weights, (inputs, units), in raw units. They may be set or edited."""
        return self._raw_weights().coefs

    @coefs_.setter
    def coefs_(self, coefs: Any) -> None:
        self._assign(coefs=coefs)

    @property
    def intercepts_(self) -> list[Array]:
        """Each layer's biases, in raw units. They may be set or edited."""
        return self._raw_weights().intercepts

    @intercepts_.setter
    def intercepts_(self, intercepts: Any) -> None:
        self._assign(intercepts=intercepts)

    @property
    def n_layers_(self) -> int:
        check_is_fitted(self)
        return len(self._model.network.shape.widths)

    @property
    def n_outputs_(self) -> int:
        check_is_fitted(self)
        return self._model.network.shape.widths[-1]
