"""The scaled problem that linear solvers work on, and the way back to raw units.

A row is (x - centre) * factor, and then a 1. Theta is (outputs, columns + 1), with the intercepts
last. A factor of 0 takes a column out, and the intercept has a factor too.
"""

import numpy as np

from downslope._data.scaling import Moments, Scaler, hypot
from downslope._memory import Array


def scaler_for(moments: Moments, intercept: bool, l2: Array | float = 0.0) -> Scaler:
    """Scales each column's variance plus `l2` to 1. Without an intercept, nothing is centred."""
    centre = moments.mean if intercept else np.zeros(len(moments.mean))
    spread = moments.spread if intercept else moments.spread_about(0.0)
    scale = np.where(spread > 1e-300, hypot(spread, np.sqrt(l2)), np.inf)
    return Scaler(np.array([centre, 1.0 / scale]))


class Coordinates:
    def __init__(self, scaler: Scaler, intercept: bool) -> None:
        self.scaler, self.columns = scaler, len(scaler.factor)
        self.factors = np.append(scaler.factor, float(intercept))

    @property
    def scales(self) -> Array:
        """One over each factor, and 0 for a column that is taken out."""
        return 1.0 / np.where(self.factors > 0, self.factors, np.inf)

    def to_raw(self, theta: Array) -> tuple[Array, Array]:
        """The coefs and intercepts that act on the user's rows."""
        both = theta * self.factors
        coefs = np.ascontiguousarray(both[:, :-1])
        return coefs, both[:, -1] - np.einsum("ij,j", coefs, self.scaler.centre)

    def from_raw(self, coefs: Array, intercepts: Array) -> Array:
        both = np.column_stack([coefs, intercepts + np.einsum("ij,j", coefs, self.scaler.centre)])
        return np.divide(both, self.factors, out=np.zeros(both.shape), where=self.factors > 0)
