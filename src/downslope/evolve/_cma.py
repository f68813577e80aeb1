"""The evolution strategy that adapts its covariance, with negative weights (Hansen, 2016)."""

import math
import numbers
from collections import deque
from typing import Any

import numpy as np
from scipy.linalg.lapack import dsyevd
from sklearn.utils.validation import check_scalar

from downslope._base import seed_from
from downslope._memory import Array, require_memory

MOST_FULL = 200  # dimensions; in more, a whole covariance takes too long to learn
SMALLEST_STEP, FLATTEST, LARGEST_STEP, WORST_CONDITION = 1e-12, 1e-12, 1e20, 1e14


class CMA:
    """CMA-ES, a generation at a time: `ask` for points, and `tell` their values.

    Parameters
    ----------
    x0 : array of shape (dimensions,)
    sigma : float, or one for each dimension
        About a third of the distance from x0 to the minimum.
    bounds : (low, high), such a pair for each dimension, scipy.optimize.Bounds or None
        Points are reflected to lie within them.
    population : int, optional
    diagonal : bool or "auto"
        Whether to learn only a scale for each dimension. "auto" does above 200 of them.
    """

    def __init__(
        self,
        x0: Any,
        sigma: Any,
        *,
        bounds: Any = None,
        population: int | None = None,
        diagonal: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self._origin = np.array(x0, np.float64)
        n = self._origin.size
        if self._origin.ndim != 1 or not n or not np.isfinite(self._origin).all():
            raise ValueError("x0 must be a vector of finite numbers.")
        self._units = _for_each(sigma, n, "sigma")
        if not (np.isfinite(self._units).all() and self._units.min() > 0):
            raise ValueError("sigma must be positive and finite.")
        self._bounds = _read_bounds(bounds, self._origin)
        if diagonal not in ("auto", True, False):
            raise ValueError(f"diagonal must be True, False or 'auto', not {diagonal!r}.")
        self._is_diagonal = n > MOST_FULL if diagonal == "auto" else bool(diagonal)
        usual = 4 + int(3 * math.log(n))
        self.population: int = check_scalar(
            usual if population is None else population, "population", numbers.Integral, min_val=4
        )
        require_memory(32 * n * (self.population + n * (not self._is_diagonal)), "This search")
        self._rng = np.random.default_rng(seed_from(random_state))
        self._set_rates(n)
        self._mean, self._path, self._white_path = np.zeros((3, n))
        self._step, self._lengths = 1.0, np.ones(n)
        self._covariance: Array = np.ones(n) if self._is_diagonal else np.eye(n)
        self._axes = self._covariance.copy()
        self._asked: tuple[Array, Array, Array] | None = None
        self._recent: deque[float] = deque(maxlen=10 + math.ceil(30 * n / self.population))
        self._range = math.inf
        self.generations, self.x, self.fun = 0, self._origin.copy(), math.nan

    def _set_rates(self, n: int) -> None:
        ranks = math.log((self.population + 1) / 2) - np.log(np.arange(1, self.population + 1))
        self._parents = self.population // 2
        good, bad = ranks[: self._parents], ranks[self._parents :]
        self._mass = mass = float(good.sum() ** 2 / (good @ good))
        self._path_rate = (4 + mass / n) / (n + 4 + 2 * mass / n)
        self._white_rate = (mass + 2) / (n + mass + 5)
        self._damping = 1 + self._white_rate + 2 * max(0.0, math.sqrt((mass - 1) / (n + 1)) - 1)
        haste = max(1.0, (n + 1.5) / 3) if self._is_diagonal else 1.0  # it has less to learn
        self._rank_one = one = haste * 2 / ((n + 1.3) ** 2 + mass)
        self._rank_many = many = min(
            1 - one, haste * 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass)
        )
        limits = (
            1 + one / many,
            1 + 2 * bad.sum() ** 2 / (bad @ bad) / (mass + 2),
            (1 - one - many) / (n * many),
        )
        self._weights = np.r_[good / good.sum(), -np.min(limits) * bad / bad.sum()]
        self._idle = max(1, int(0.5 / (n * (one + many))))  # generations between factorisations

    @property
    def mean(self) -> Array:
        """The centre of the search. With a noisy objective, trust it before the best point."""
        return self._within_bounds(self._origin + self._units * self._mean)

    def ask(self) -> Array:
        """A generation of points, (population, dimensions)."""
        white = self._rng.standard_normal((self.population, len(self._mean)))
        moves = (
            white * self._lengths if self._is_diagonal else (white * self._lengths) @ self._axes.T
        )
        points = self._within_bounds(self._origin + self._units * (self._mean + self._step * moves))
        self._asked = white, moves, points
        return points.copy()

    def tell(self, values: Any) -> None:
        """The objective at each point of the last `ask`. Lower is better, and NaN is worst."""
        values = np.asarray(values, np.float64)
        if self._asked is None or values.shape != (self.population,):
            raise ValueError(
                f"tell needs one number for each of the {self.population} points of an ask."
            )
        order = values.argsort(kind="stable")
        (white, moves, points), self._asked = self._asked, None
        self.generations += 1
        best = float(values[order[0]])
        if best < self.fun or math.isnan(self.fun):
            self.x, self.fun = points[order[0]], best
        self._recent.append(best)
        self._range = float(values[order[-1]]) - best
        if not best < math.inf:  # nothing to rank: look further afield
            self._step *= 1.2
            return
        self._adapt(white[order], moves[order])

    def _adapt(self, white: Array, moves: Array) -> None:
        n, parents = len(self._mean), self._weights[: self._parents]
        move, whitened = parents @ moves[: self._parents], parents @ white[: self._parents]
        self._mean += self._step * move
        rate = self._white_rate
        self._white_path *= 1 - rate
        self._white_path += math.sqrt(rate * (2 - rate) * self._mass) * (
            whitened if self._is_diagonal else self._axes @ whitened
        )
        length = float(self._white_path @ self._white_path) / n
        # While the step is growing fast, the path would stretch the covariance for no good reason.
        is_steady = length / (1 - (1 - rate) ** (2 * self.generations)) < 2 + 4 / (n + 1)
        expected = 1 - 1 / (4 * n) + 1 / (21 * n * n)
        self._step *= math.exp(min(1.0, rate / self._damping * (math.sqrt(length) / expected - 1)))
        rate = self._path_rate
        self._path *= 1 - rate
        self._path += is_steady * math.sqrt(rate * (2 - rate) * self._mass) * move
        weights = self._rank_many * self._weights
        kept = 1 - self._rank_one * (1 - (not is_steady) * rate * (2 - rate)) - weights.sum()
        poor = white[self._parents :]
        weights[self._parents :] *= n / np.einsum("ij,ij->i", poor, poor)
        self._covariance *= kept
        if self._is_diagonal:
            self._covariance += self._rank_one * self._path**2 + weights @ moves**2
            self._lengths = np.sqrt(self._covariance)
            return
        both = np.vstack([moves, self._path])
        self._covariance += (both.T * np.append(weights, self._rank_one)) @ both
        if self.generations % self._idle == 0:
            variances, self._axes = dsyevd(self._covariance)[:2]
            self._lengths = np.sqrt(variances.clip(variances[-1] / (10 * WORST_CONDITION)))

    def stop_reason(self) -> str | None:
        """Why going on is pointless, or None."""
        longest = self._step * self._lengths.max()
        if longest < SMALLEST_STEP:
            return "small_step"
        if longest > LARGEST_STEP:
            return "diverged"
        if (
            self._lengths.max() ** 2 > WORST_CONDITION * self._lengths.min() ** 2
            and not self._is_diagonal
        ):
            return "ill_conditioned"
        recent, level = self._recent, FLATTEST * abs(self._recent[-1]) if self._recent else 0.0
        is_flat = (
            len(recent) == recent.maxlen
            and self._range <= level
            and max(recent) - min(recent) <= level
        )
        return "flat" if is_flat else None

    def _within_bounds(self, points: Array) -> Array:
        if self._bounds is None:
            return points
        low, high = self._bounds
        with np.errstate(invalid="ignore"):
            width = high - low
            folded = low + width - np.abs((points - low) % (2 * width) - width)
            mirrored = np.where(points < low, 2 * low - points, 2 * high - points)
        outside = np.where(np.isfinite(folded), folded, mirrored).clip(low, high)
        return np.where((low <= points) & (points <= high), points, outside)


def _for_each(given: Any, n: int, name: str) -> Array:
    values = np.asarray(given, np.float64)
    if values.shape not in ((), (1,), (n,)):
        raise ValueError(f"{name} must be a number, or one for each of the {n} dimensions.")
    return np.broadcast_to(values, n)


def _read_bounds(bounds: Any, x0: Array) -> tuple[Array, Array] | None:
    if bounds is None:
        return None
    if hasattr(bounds, "lb"):
        low, high = (_for_each(side, len(x0), "A bound") for side in (bounds.lb, bounds.ub))
    else:
        ends = np.array(bounds, np.float64)  # None becomes NaN
        if ends.shape not in ((2,), (len(x0), 2)):
            raise ValueError(
                "bounds must be two numbers (low, high), such a pair for each dimension, or "
                "scipy.optimize.Bounds(lows, highs)."
            )
        low, high = np.broadcast_to(
            np.where(np.isnan(ends), [-np.inf, np.inf], ends), (len(x0), 2)
        ).T
    if not ((low <= x0) & (x0 <= high)).all():
        raise ValueError("x0 must lie within the bounds.")
    return low, high
