"""The penalty on raw coefficients, as it acts on the scaled problem."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from downslope._memory import Array

L1_SHARES = {"l1": 1.0, "l2": 0.0, None: 0.0}  # any other `penalty` follows `l1_ratio`


@dataclass(frozen=True)
class Penalty:
    """sum(l1 |theta| + l2 theta ** 2 / 2), with a strength for each column of a design."""

    l1: Array
    l2: Array
    positive: bool = False  # whether the coefs are also held at or above zero

    @classmethod
    def of(cls, factors: Array, l1: float, l2: float, positive: bool = False) -> Self:
        factors = np.append(factors[:-1], 0.0)  # the intercept goes free
        return cls(l1 * factors, l2 * factors * factors, positive)

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.positive or self.l1.any())

    @cached_property
    def kinked(self) -> Array:
        """The columns where the objective has a corner at zero."""
        return np.append((self.l1[:-1] > 0) | self.positive, False)

    def value(self, theta: Array) -> float:
        smooth = 0.5 * float(
            np.einsum("j,ij,ij", self.l2, theta, theta)
        )  # BLAS would start threads
        return smooth if self.is_smooth else smooth + self.l1_value(theta)

    def l1_value(self, theta: Array) -> float:
        return float((self.l1 * np.abs(theta)).sum())

    def steepest(self, theta: Array, gradient: Array) -> Array:
        """The shortest subgradient, given the gradient of all that is smooth."""
        if self.is_smooth:
            return gradient
        at_zero = shrunk(gradient, self.l1)
        if self.positive:
            at_zero[:, :-1] = np.minimum(at_zero[:, :-1], 0.0)
        return np.where(theta == 0, at_zero, gradient + self.l1 * np.sign(theta))


def shrunk(values: Array, by: Array) -> Array:
    """Moved towards zero, and no further: the proximal step of L1."""
    return np.asarray(values - values.clip(-by, by))
