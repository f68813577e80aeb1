"""A whole search, with restarts."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.utils.validation import check_scalar

from downslope._base import seed_from
from downslope._memory import Array
from downslope.evolve._cma import CMA

MESSAGES = {
    "target": "The target was reached.",
    "small_step": "The steps have become negligible.",
    "flat": "The values no longer differ.",
    "ill_conditioned": "The covariance is too stretched to go on.",
    "diverged": "The steps grow without end: f may have no minimum, or no value that is a number.",
    "max_evaluations": "The evaluations ran out.",
    "callback": "The callback asked to stop.",
}
SUCCESSES = "target", "small_step", "flat"


def minimize(
    f: Callable[[Array], float],
    x0: Any,
    sigma: Any,
    *,
    bounds: Any = None,
    restarts: int = 0,
    max_evaluations: int | None = None,
    target: float = -math.inf,
    population: int | None = None,
    diagonal: bool | str = "auto",
    callback: Callable[[CMA], bool | None] | None = None,
    random_state: Any = None,
) -> OptimizeResult:
    """Minimise f(x) by CMA-ES. `CMA` describes the parameters that they share.

    Each restart begins at x0 with twice the population, which sees past more local minima. The
    search ends early at a value of `target`, or when `callback` returns true after a generation.
    """
    check_scalar(restarts, "restarts", numbers.Integral, min_val=0)
    usual = 1000 * (np.size(x0) + 5) ** 2 * (restarts + 1)
    budget = check_scalar(
        usual if max_evaluations is None else max_evaluations,
        "max_evaluations",
        numbers.Integral,
        min_val=1,
    )
    seed, result = seed_from(random_state), OptimizeResult(fun=math.nan, nfev=0, nit=0)
    for attempt in range(restarts + 1):
        options = {"bounds": bounds, "population": population, "diagonal": diagonal}
        search, reason = CMA(x0, sigma, **options, random_state=seed + attempt * 2**32), None
        while reason is None:
            points = search.ask()[: budget - result.nfev]
            values = [np.asarray(f(point)).item() for point in points]
            search.tell(values + [math.nan] * (search.population - len(points)))
            result.nfev += len(points)
            reason = "target" if search.fun <= target else search.stop_reason()
            is_called_off = callback is not None and callback(search)
            reason = reason or ("callback" if is_called_off else None)
            reason = reason or ("max_evaluations" if result.nfev >= budget else None)
        result.nit += search.generations
        if search.fun < result.fun or math.isnan(result.fun):
            is_found = reason in SUCCESSES and math.isfinite(search.fun)
            result.update(
                x=search.x,
                fun=search.fun,
                success=is_found,
                stop_reason=reason,
                message=MESSAGES[reason],
            )
        if reason == "target" or is_called_off or result.nfev >= budget:
            break
        population = 2 * search.population
    return result
