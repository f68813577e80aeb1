"""Evolves a model's parameters for a score that has no gradient."""

import inspect
import math
import numbers
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, make_scorer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_scalar

from downslope._base import fitting, seed_from
from downslope._data.rows import Rows
from downslope._data.targets import read_weights
from downslope._descent.watch import progress_bar
from downslope._memory import Array
from downslope.evolve._cma import CMA
from downslope.evolve._genomes import LinearGenome, NetworkGenome
from downslope.evolve._stand_in import StandIn
from downslope.linear_model._base import LinearModel
from downslope.neural_network._mlp import MLP

GENERATION_FLOPS, GENERATION_CELLS, FEWEST_ROWS = 1e10, 2**23, 1000
MOST_CORRELATED = 30  # genes; a hundred generations cannot learn the covariance of more
CHECK_EVERY = 5


def fit(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any,
    sample_weight: Any = None,
    generations: int = 100,
    population: int = 24,
    random_state: Any = None,
    verbose: bool = False,
) -> Any:
    """Raise `scoring` on X and y by evolving a linear model's or an MLP's parameters. Return it.

    `scoring` is a scorer or its name, or a function of the true and predicted targets. Higher is
    better. The search starts from the fitted model, which is first fitted as usual if it is not.
    """
    if not isinstance(model, LinearModel | MLP) or hasattr(model, "sample_posterior"):
        raise TypeError(
            f"evolve.fit takes downslope's plain linear models and MLPs, not {model!r}."
        )
    check_scalar(generations, "generations", numbers.Integral, min_val=1)
    if callable(scoring) and _required_arguments(scoring) == 2:
        scoring = make_scorer(scoring)
    if scoring is None:
        raise ValueError("scoring must be a scorer, its name, or a function.")
    options = generations, population, seed_from(random_state), verbose
    _evolve(model, X, y, sample_weight, get_scorer(scoring), *options)
    return model


def _required_arguments(function: Any) -> int:
    given = inspect.signature(function).parameters.values()
    return sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in given
    )


@fitting
def _evolve(
    model: Any,
    X: Any,
    y: Any,
    weights: Any,
    scorer: Any,
    generations: int,
    population: int,
    seed: int,
    verbose: bool,
) -> None:
    if not model.__sklearn_is_fitted__():
        model.fit(X, y, sample_weight=weights)
    sample = model._read_validation(X, y, weights).plain()
    rows, y = sample.rows, np.asarray(y)
    weights = read_weights(weights, rows.size)
    genome = (NetworkGenome if isinstance(model, MLP) else LinearGenome)(model, sample)
    size, stand_in = len(genome.start), StandIn(model)
    search = CMA(
        genome.start,
        genome.steps,
        population=population,
        diagonal=size > MOST_CORRELATED,
        random_state=seed,
    )

    def scores(members: Array, some: Array | None = None) -> Array:
        extra = {} if weights is None else {"sample_weight": weights[... if some is None else some]}
        given = (X, y) if some is None else (_safe_indexing(X, some), y[some])
        raws = genome.predict(members, rows if some is None else Rows(rows.data[some]))
        each = (scorer(stand_in.answering(given[0], raw), *given, **extra) for raw in raws)
        return np.fromiter(each, float)

    outputs = genome.predict(genome.start[None], Rows(rows.data[:1])).shape[2]
    most = max(
        FEWEST_ROWS,
        int(min(GENERATION_FLOPS / (2 * size), GENERATION_CELLS / outputs) / population),
    )
    best, rng = genome.start, np.random.default_rng([seed, 1])
    highest = np.nan_to_num(scores(best[None])[0], nan=-math.inf, neginf=-math.inf)
    with progress_bar(verbose, generations, "generation") as show:
        for number in range(1, generations + 1):
            some = np.sort(rng.choice(rows.size, most, replace=False)) if most < rows.size else None
            search.tell(-scores(search.ask(), some))
            is_over = number == generations or search.stop_reason() is not None
            # The centre averages many points, so it follows the rows' accidents less than the best.
            if (is_over or number % CHECK_EVERY == 0) and (
                score := scores(search.mean[None])[0]
            ) > highest:
                best, highest = search.mean, score
            show(-highest)
            if is_over:
                break
    if highest == -math.inf:
        raise ValueError("scoring never gave a number.")
    genome.install(best)
