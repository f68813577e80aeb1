"""A Gaussian belief about a linear model's parameters."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted, check_scalar

from downslope._base import seed_from
from downslope._data.rows import Rows
from downslope._data.scaling import Scaler
from downslope._memory import Array, require_memory
from downslope._saving.fields import Fields
from downslope.linear_model._base import LinearModel
from downslope.linear_model._forward import predict
from downslope_kernels.common.links import RAW

CHUNK_CELLS = 2**17


class Posterior(LinearModel):
    """The parameters are their means plus `_root` times a standard normal vector.

    `_root` is (outputs, columns + 1, draws). It acts on scaled columns and then a 1, so that
    neither a column's offset nor its unit costs any digits.
    """

    _root: Array
    _scaler: Scaler

    def _raw_root(self) -> Array:
        """For the coefficients alone: (outputs * columns, draws)."""
        check_is_fitted(self)
        return (self._root[:, :-1] * self._scaler.factor[:, None]).reshape(-1, self._root.shape[2])

    @property
    def sigma_(self) -> Array:
        """The posterior covariance of the flattened `coef_`."""
        root = self._raw_root()
        return np.asarray(root @ root.T)

    def credible_intervals(self, level: float = 0.9) -> Array:
        """The shape of `coef_`, and then the low and high end of each interval."""
        check_scalar(
            level, "level", numbers.Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        spread = np.hypot.reduce(self._raw_root(), 1, initial=0.0).reshape(np.shape(self.coef_))
        reach = ndtri(0.5 + level / 2) * spread
        return np.stack([self.coef_ - reach, self.coef_ + reach], -1)

    def sample_posterior(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Draws of `coef_` and of `intercept_`, along a new first axis."""
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", numbers.Integral, min_val=1)
        require_memory(24 * n_samples * self._root.shape[2], "So many samples")
        noise = np.random.default_rng(seed_from(random_state)).normal(
            size=(n_samples, self._root.shape[2])
        )
        moves = np.tensordot(noise, self._root, (1, 2))
        coefs = moves[..., :-1] * self._scaler.factor
        intercepts = moves[..., -1] - coefs @ self._scaler.centre
        return (
            self.coef_ + coefs.reshape(n_samples, *np.shape(self.coef_)),
            self.intercept_ + intercepts.reshape(n_samples, *np.shape(self.intercept_)),
        )

    def _score_spreads(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """For each chunk of rows, the standard deviation of the one score, as (rows, 1, 1), or else
        of the difference between each two."""
        root = self._root.swapaxes(1, 2).reshape(-1, rows.columns + 1)
        size = np.abs(root).max() or 1.0  # so that squares neither overflow nor vanish
        coefs, intercepts, outputs = root[:, :-1] / size, root[:, -1] / size, len(self._root)
        step = max(64, 8 * CHUNK_CELLS // len(root))
        for first in range(0, rows.size, step):
            cells = rows.data[first : first + step]
            scaled = self._scaler.apply(cells.toarray() if rows.is_sparse else cells)
            parts = predict(Rows(scaled), coefs, intercepts, RAW).reshape(len(scaled), outputs, -1)
            variances = np.einsum("ikd,ikd->ik", parts, parts)[..., None]
            if outputs > 1:
                variances = (variances + variances.mT - 2 * parts @ parts.mT).clip(0)
            yield slice(first, first + step), np.sqrt(variances) * size

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "root": self._root,
            "input_scaling": self._scaler.scaling,
            "iterations": self.n_iter_,
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._root = fields.array("root", self._outputs(), self.n_features_in_ + 1, None)
        self._scaler = Scaler(fields.array("input_scaling", 2, self.n_features_in_))
        self.n_iter_: int = fields.count("iterations")
