"""Evolves a model's parameters for a score that has no gradient."""

import inspect
import math
import numbers
from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_scalar

from downslope._base import fitting, seed_from
from downslope._data.rows import Rows
from downslope._descent.watch import progress_bar
from downslope._memory import Array
from downslope._scores import choices_from, probabilities_from
from downslope.evolve._cma import CMA
from downslope.evolve._genomes import LinearGenome, NetworkGenome
from downslope.linear_model._base import LinearModel
from downslope.neural_network._mlp import MLP

GENERATION_FLOPS, GENERATION_CELLS, FEWEST_ROWS = 1e10, 2**23, 1000
MOST_FULL, CHECK_EVERY = 30, 5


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
    unit = 1.0 if is_classifier(model) else float(sample.target_moments().spread.mean()) or 1.0
    genome = (NetworkGenome if isinstance(model, MLP) else LinearGenome)(model, rows, unit)
    size, stand_in = len(genome.start), StandIn(model)
    search = CMA(
        genome.start,
        genome.steps,
        population=population,
        diagonal=size > MOST_FULL,
        random_state=seed,
    )

    def scores(members: Array, some: Array | None = None) -> Array:
        extra = (
            {}
            if weights is None
            else {"sample_weight": np.asarray(weights)[... if some is None else some]}
        )
        given = (X, y) if some is None else (_safe_indexing(X, some), y[some])
        raws = genome.predict(members, rows if some is None else Rows(rows.data[some]))
        return np.array([scorer(stand_in.answering(raw), *given, **extra) for raw in raws], float)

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


class StandIn:
    """Answers a scorer as the model would, from predictions that are already made."""

    def __init__(self, model: Any) -> None:
        self._model, self._link = model, model._link_name()
        self._is_flat = is_classifier(model) or np.ndim(getattr(model, "coef_", ())) < 2

    def answering(self, raw: Array) -> StandIn:
        self._raw = raw
        return self

    def __getattr__(self, name: str) -> Any:
        """It has only those methods that the model has."""
        known = getattr(self._model, name)
        return (
            getattr(self, f"_{name}") if name in ("predict_proba", "decision_function") else known
        )

    def predict(self, X: Any) -> Array:
        if not is_classifier(self._model):
            return self._decision_function(X)
        if self._link == "multilabel":
            return (self._raw > 0).astype(int)
        return np.asarray(self._model.classes_[choices_from(self._raw)])

    def _decision_function(self, X: Any) -> Array:
        return self._raw[:, 0] if self._is_flat and self._raw.shape[1] == 1 else self._raw

    def _predict_proba(self, X: Any) -> Array:
        if self._link == "multilabel":
            return np.asarray(np.exp(log_expit(self._raw)))
        is_apart = self._link == "one_vs_rest" and self._raw.shape[1] > 1
        return probabilities_from(log_expit(self._raw) if is_apart else self._raw)
