"""What every linear model does with its `coef_` and `intercept_`, which are plain attributes."""

from typing import Any

import numpy as np

from downslope._base import Classifier, Estimator
from downslope._data.rows import Rows
from downslope._fields import Fields
from downslope._formula import Formula
from downslope._memory import Array
from downslope.linear_model._forward import predict
from downslope_kernels.common import links


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any

    def _parameters(self, columns: int) -> tuple[Array, Array]:
        """(outputs, columns) and (outputs,), checked, since the user may have set them."""
        coefs, intercepts = checked(self.coef_, self.intercept_, columns, ("coef_", "intercept_"))
        if self._outputs() not in (None, len(coefs)):
            raise ValueError(f"coef_ has {len(coefs)} rows, where {self._outputs()} are needed.")
        return coefs, intercepts

    def _outputs(self) -> int | None:
        """None if there may be any number."""
        return None

    def _formula(self) -> Formula:
        coefs, intercepts = self._parameters(self.n_features_in_)
        return Formula([(coefs.T, intercepts)], self._link_name())

    def _link_name(self) -> str:
        return "identity"

    def _saved(self) -> dict[str, Any]:
        numbers = np.asarray(self.coef_, np.float64), np.asarray(self.intercept_, np.float64)
        return super()._saved() | {"coef": numbers[0], "intercept": numbers[1]}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self.coef_, self.intercept_ = (
            fields.array(name, *fields.take(name, np.ndarray).shape)[()]
            for name in ("coef", "intercept")
        )
        self._parameters(self.n_features_in_)

    def _infer(self, X: Any, link: int) -> Array:
        return self._forward(self._rows_to_predict(X), link)

    def _forward(self, rows: Rows, link: int) -> Array:
        return predict(rows, *self._parameters(rows.columns), link)


def checked(
    coefs: Any, intercepts: Any, columns: int, names: tuple[str, str]
) -> tuple[Array, Array]:
    coefs, intercepts = np.asarray(coefs, np.float64), np.asarray(intercepts, np.float64).ravel()
    if coefs.ndim not in (1, 2) or coefs.shape[-1] != columns or not coefs.size:
        raise ValueError(f"{names[0]} has the shape {coefs.shape}, but X has {columns} features.")
    coefs = coefs.reshape(-1, columns)
    if len(intercepts) not in (1, len(coefs)):
        raise ValueError(f"{names[1]} has {len(intercepts)} entries, for {len(coefs)} outputs.")
    return coefs, intercepts if len(intercepts) == len(coefs) else intercepts.repeat(len(coefs))


class LinearClassifier(Classifier, LinearModel):
    def decision_function(self, X: Any) -> Array:
        """Xw + b: (rows,) for two classes, in favour of the second, or else (rows, classes)."""
        scores = self._infer(X, links.RAW)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        choices = self._infer(X, links.CHOICE)
        return self.classes_[choices.ravel().astype(np.intp)]

    def _outputs(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1
