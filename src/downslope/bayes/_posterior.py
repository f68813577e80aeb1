"""A Gaussian belief about a linear model's parameters."""

import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_scalar

from downslope._base import seed_from
from downslope._data.rows import CHUNK_CELLS, Rows
from downslope._data.scaling import Scaler
from downslope._descent.watch import MAX_ITER, SOLVED
from downslope._fields import Fields
from downslope._memory import Array, require_memory
from downslope.linear_model._base import LinearModel
from downslope.linear_model._forward import on_scaled_rows
from downslope_kernels.common.links import LENGTH, RAW

# Ratios of the columns' spreads: below the first they share a unit; above the second they cannot.
ONE_UNIT, MIXED_UNITS = 3.0, 1e5
DECISIVE = 3.0  # a lead in log evidence: odds of twenty to one


class Posterior(LinearModel):
    """The parameters are their means plus `_root` times a standard normal vector.

    `_root` is (outputs, columns + 1, draws). It acts on scaled columns and then a 1, so that
    neither a column's offset nor its unit costs any digits.
    """

    max_iter: int
    _root: Array
    _scaler: Scaler
    _prior_spreads: Array  # of the raw coefficients

    def _record(self, updates: int, is_settled: bool) -> None:
        self.n_iter_, self.stop_reason_ = updates, SOLVED if is_settled else MAX_ITER
        if not is_settled:
            advice = (
                "Raise max_iter" if updates == self.max_iter else "Look for wild weights or cells"
            )
            message = f"The fit had not settled after {updates} updates of its prior. {advice}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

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

    def _score_spreads(self, rows: Rows, noise: float = 0.0) -> Array:
        """The standard deviation of each row's one score, with this much more that is unrelated."""
        root = np.zeros((self._root.shape[2] + 1, rows.columns + 1))
        root[:-1], root[-1, -1] = self._root[0].T, noise
        size = np.abs(root).max() or 1.0  # so that squares neither overflow nor vanish
        root /= size
        spreads = on_scaled_rows(root, self._scaler.scaling, LENGTH)(rows)
        spreads *= size
        return spreads

    def _lead_spreads(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """For each chunk of rows, the standard deviation of each score's lead over each other."""
        root = self._root.swapaxes(1, 2).reshape(-1, rows.columns + 1)
        size, step = np.abs(root).max() or 1.0, max(64, 8 * CHUNK_CELLS // len(root))
        through_root = on_scaled_rows(root / size, self._scaler.scaling, RAW)
        for first in range(0, rows.size, step):
            where = slice(first, first + step)
            parts = through_root(Rows(rows.data[where]))
            parts = parts.reshape(len(parts), len(self._root), -1)
            products = parts @ parts.mT
            variances = np.einsum("ikk->ik", products)[..., None]
            yield where, np.sqrt((variances + variances.mT - 2 * products).clip(0)) * size

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {
            "root": self._root,
            "input_scaling": self._scaler.scaling,
            "prior_spreads": self._prior_spreads,
            "iterations": self.n_iter_,
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._root = fields.array("root", self._outputs(), self.n_features_in_ + 1, None)
        self._scaler = Scaler(fields.array("input_scaling", 2, self.n_features_in_))
        self._prior_spreads = fields.array("prior_spreads", self.n_features_in_)
        self.n_iter_ = fields.count("iterations")
