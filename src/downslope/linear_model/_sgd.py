"""Linear models trained by stochastic, mini-batch or batch descent."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from downslope._base import (
    AUTO,
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    fitting,
)
from downslope._data.coordinates import scaler_for
from downslope._data.narrowing import WIDE, Narrowing
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler
from downslope._descent.estimator import DescentEstimator
from downslope._descent.loop import descend
from downslope._descent.plan import Plan, Progress, Recipe
from downslope._descent.rates import PLANNED
from downslope._descent.watch import CALLBACK, SMALL_GRADIENT, Watch
from downslope._fields import Fields
from downslope._memory import Array, require_memory
from downslope._objective import Objective
from downslope.linear_model._base import LinearModel, checked
from downslope.linear_model._design import Design
from downslope.linear_model._dual import Dual, suits_dual
from downslope.linear_model._finish import finish
from downslope.linear_model._learners import FullBatch, LinearLearner, Spectral, Stochastic
from downslope.linear_model._penalty import L1_SHARES, Penalty
from downslope.linear_model._resting import Resting
from downslope.linear_model._step import (
    BATCH,
    automatic_rate,
    bend_of,
    intercept_gain,
    stream_delay,
    trust_in,
)
from downslope.linear_model._strengths import Strengths, Words

# The recipe behind "auto". docs/linear.md gives the reasons.
VISITS, FEWEST_EPOCHS, MOST_EPOCHS = 800_000, 3, 300
BRIEF_EPOCHS = 5  # past these, a quasi-Newton step gains more than an epoch
PATH_NUMBERS = 2**24
COPIES = 10  # of theta, that a descent holds

RATES = {"auto", "optimal", "constant", "invscaling", "adaptive", "linear", "cosine"}


@dataclass(kw_only=True, repr=False, eq=False)
class SGD(LinearModel, DescentEstimator):
    penalty: str | None = "l2"
    alpha: float | str = "auto"
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    eta0: float | str = "auto"
    keep_path: bool = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DescentEstimator._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), None],
        "alpha": [AUTO, NOT_NEGATIVE],
        "l1_ratio": [FRACTION],
        "fit_intercept": ["boolean"],
        "learning_rate": [StrOptions(RATES)],
        "eta0": [AUTO, POSITIVE],
        "keep_path": ["boolean"],
    }

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on X, of shape (rows, features), and y, from zero or from the given parameters.

        With X_val and y_val, the epoch that does best on them is kept.
        """
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        sample, given = (
            self._read(X, y, sample_weight, reset=fresh),
            (X_val, y_val, sample_weight_val),
        )
        return self._train(sample, given, fresh, False, (coef_init, intercept_init))

    def _train(
        self,
        sample: Sample,
        given: tuple[Any, Any, Any],
        fresh: bool,
        partial: bool,
        inits: tuple[Any, Any] = (None, None),
    ) -> Self:
        progress = self._resume(fresh, partial)
        sample, start = sample.plain(), self._start(sample.rows.columns, fresh, inits)
        narrowing, resting = self._columns_to_train(sample, start, fresh, partial)
        whole = self._hold_out(sample, given, progress.seed, False)
        training, validation = narrowing.samples(*whole)
        moments = replace(sample, rows=training.rows).input_moments()
        varied = np.count_nonzero((moments if fresh else self._moments[0]).spread > 0)
        self._learn_narrowly((moments, self._target_moments(sample)), narrowing, fresh)
        words = Words.of(moments, self._moments[0], int(varied))
        start = start and (narrowing.narrow(start[0]), start[1])
        finishes = not partial and self._asks_for_optimum(training.size, validation)
        learner, strengths = self._learner(training, validation, words, start, partial, finishes)
        plan = self._plan_for(learner, moments, whole[1], partial)
        if self.keep_path:
            numbers = plan.epochs * learner.steps_per_epoch * len(learner.theta)
            numbers *= narrowing.columns + 1
            learner.keep_path(-(-numbers // PATH_NUMBERS))
        self._live = learner, strengths, narrowing, resting
        watch = (self._descend_and_finish if finishes else descend)(learner, plan, progress)
        self._keep(*self.__dict__.pop("_live"))
        earlier = self.__dict__.pop("path_", None)
        if self.keep_path:
            path = self._raw_path(learner, narrowing)
            self.path_ = path if fresh or earlier is None else np.concatenate([earlier, path[1:]])
        self._record(watch)
        return self

    def _columns_to_train(
        self, sample: Sample, start: tuple[Array, Array] | None, fresh: bool, partial: bool
    ) -> tuple[Narrowing, Resting | None]:
        """Of the others, any that has ever held a number rests."""
        known = [] if start is None else [start[0]]
        if fresh:
            return Narrowing.of(sample.rows, *known), None
        seen = self._moments[0]
        if not partial or self.keep_path or sample.rows.columns < WIDE:
            return Narrowing.of(sample.rows, *known, seen.mean, seen.spread), None
        resting = Resting(seen, known[0], self.standardize)
        counted = sample.rows if sample.picked is None else Rows(sample.pick(sample.rows.data))
        narrowing = Narrowing.of(counted, resting.common())
        return narrowing, None if narrowing.kept is None else resting

    def _learn_narrowly(
        self, moments: tuple[Moments, Moments | None], narrowing: Narrowing, fresh: bool
    ) -> None:
        """Until `_keep` widens them again, the model's moments are those of the kept columns."""
        if not fresh:
            self._moments = self._moments[0].mapped(narrowing.narrow), self._moments[1]
        self._learn_moments(moments, fresh)

    def _asks_for_optimum(self, rows: int, validation: Sample | None) -> bool:
        """A fit does so if it sets no step, and no earlier end of its own."""
        stops_early = validation is not None and self.early_stopping
        is_short = self.max_iter != "auto" and int(self.max_iter) < _usual_epochs(rows)
        return self._is_automatic() and not (stops_early or is_short or self.tol is None)

    def _descend_and_finish(self, learner: LinearLearner, plan: Plan, progress: Progress) -> Watch:
        is_brief = self.max_iter == "auto" and plan.epochs > BRIEF_EPOCHS
        is_brief &= isinstance(learner, Stochastic)
        epochs = BRIEF_EPOCHS if is_brief else plan.epochs
        watch = descend(learner, replace(plan, warns=False, epochs=epochs), progress)
        is_proven = isinstance(learner, Dual) and watch.reason == SMALL_GRADIENT
        if watch.reason != CALLBACK and not is_proven:
            watch.reason = finish(learner, is_brief) or watch.reason
        return watch

    def _learner(
        self,
        sample: Sample,
        validation: Sample | None,
        words: Words,
        start: tuple[Array, Array] | None,
        partial: bool,
        finishes: bool,
    ) -> tuple[LinearLearner, Strengths]:
        objective, columns, seen = self._objective(), sample.rows.columns, self._moments[0]
        require_memory(8 * COPIES * len(objective.loss.outputs) * columns, "This model")
        if finishes or self.eta0 != "auto":  # quasi-Newton steps want the true curvature
            words = Words(words.alpha_share)
        l1, l2, _ = strengths = self._strengths(objective, words).scaled(objective, words.floor)
        if self.standardize:
            scaler = scaler_for(seen, self.fit_intercept, l2 + words.floors)
        else:
            scaler = Scaler.identity(columns)
        design = Design(sample, scaler, self.fit_intercept, objective.scaler)
        # The dual has its own order of rows, and cannot start from given coefs.
        is_free = finishes and self.batch_size == "auto" and self.shuffle and not self.keep_path
        is_free &= start is None and not l1
        if is_free and self.tol and suits_dual(design, seen, objective, l2):
            return Dual(objective, design, l2, validation, self.tol), strengths
        theta = _scaled(start, design, objective)
        batch = self._batch(sample.size, BATCH)
        kind: type[LinearLearner] = Stochastic
        if batch == sample.size:
            adapts = objective.is_smooth and self._is_automatic() and not partial
            kind = Spectral if adapts else FullBatch
        penalty = Penalty.of(design.factors, l1, l2)
        learner = kind(objective, design, penalty, theta, validation, batch, self.shuffle)
        learner.bend = bend_of(objective) if self.eta0 == "auto" else None
        return learner, strengths

    def _strengths(self, objective: Objective, words: Words) -> Strengths:
        share = L1_SHARES.get(self.penalty, self.l1_ratio)
        return Strengths.of(self.alpha if self.penalty else 0.0, share, objective, words)

    def _is_automatic(self) -> bool:
        return self.eta0 == "auto" and self.learning_rate in ("auto", "optimal")

    def _start(
        self, columns: int, fresh: bool, inits: tuple[Any, Any]
    ) -> tuple[Array, Array] | None:
        """Coefs and intercepts in raw units, or None for zeros on the scaled problem."""
        if fresh and inits[0] is None and inits[1] is None:
            return None
        shape = self._outputs() or 1, columns
        start: Any = (np.zeros(shape), 0.0) if fresh else self._parameters(columns)
        coefs, intercepts = (a if b is None else b for a, b in zip(start, inits, strict=True))
        coefs, intercepts = checked(coefs, intercepts, columns, ("coef_init", "intercept_init"))
        if coefs.shape != shape or not (np.isfinite(coefs).all() and np.isfinite(intercepts).all()):
            raise ValueError(f"coef_init and intercept_init must be finite, for the shape {shape}.")
        return coefs, intercepts

    def _plan_for(
        self, learner: LinearLearner, moments: Moments, validation: Sample | None, partial: bool
    ) -> Plan:
        if isinstance(learner, Dual):  # it has no step, and knows when it has arrived
            plan = self._plan(
                policy="constant",
                rate=1.0,
                step_name=None,
                usual_epochs=MOST_EPOCHS,
                steps_per_epoch=learner.steps_per_epoch,
                validation=validation,
                partial=False,
            )
            return replace(plan, patience=math.inf)
        policy, power, delay = self.learning_rate, self.power_t, 1
        if policy not in ("auto", "optimal"):
            policy = self._policy(partial, policy)
        elif isinstance(learner, Spectral) or (policy == "auto" and self.eta0 != "auto"):
            policy = "constant"
        elif partial or self.warm_start:  # with no end in sight, the rate must still fall
            policy, power, delay = "invscaling", 0.5, stream_delay(learner.objective, learner.batch)
        else:
            policy = "linear"
        rate: Any = self.eta0
        if rate == "auto":
            bend, l2 = bend_of(learner.objective), float(learner.penalty.l2.max())
            rows = self._progress.rows + learner.size if partial else math.inf
            stream = self._moments[0] if partial else None
            rate = automatic_rate(learner.design, moments, stream, bend, l2, learner.batch)
            rate *= trust_in(rows)
            learner.intercept_gain = intercept_gain(rate, learner.objective, learner.batch, rows)
        epochs = _usual_epochs(learner.size)
        plan = self._plan(
            policy=policy,
            rate=float(rate),
            step_name=None if self.eta0 == "auto" else "eta0",
            usual_epochs=epochs
            if policy == "linear" and learner.batch < learner.size
            else MOST_EPOCHS,
            steps_per_epoch=learner.steps_per_epoch,
            validation=validation,
            partial=partial,
        )
        return replace(plan, power=float(power), delay=delay)

    def _keep(
        self,
        learner: LinearLearner,
        strengths: Strengths,
        narrowing: Narrowing,
        resting: Resting | None,
    ) -> None:
        coefs, self.intercept_ = _in_raw_units(learner, learner.theta)
        seen, targets = self._moments
        others = resting.after(learner, strengths, seen.weight) if resting else [None] * 3
        kept = seen.mean, seen.spread, coefs
        mean, spread, coefs = map(narrowing.widen, kept, others, strict=True)
        self._moments = Moments(seen.weight, mean, spread), targets
        self.coef_ = coefs if learner.objective.scaler is None else coefs[0]

    def _raw_path(self, learner: LinearLearner, narrowing: Narrowing) -> Array:
        thetas: Array = np.concatenate(learner.path)
        coefs, intercepts = _in_raw_units(learner, thetas.reshape(-1, thetas.shape[2]))
        path: Array = np.column_stack([intercepts, narrowing.widen(coefs)])
        path = path.reshape(*thetas.shape[:2], -1)
        return path[:, 0] if len(learner.theta) == 1 else path

    def _objective_at(self, points: Array, X: Any, y: Any) -> Array:
        """The mean loss plus the penalty, for each row of (b, w) in `points`."""
        sample = self._read_validation(X, y, None).plain()
        sample.input_moments()  # refuses NaN
        design = Design(sample, Scaler.identity(sample.rows.columns), True)
        slopes = design.slopes(self._objective(in_raw_units=True).loss)
        penalty = Penalty.of(design.factors, *self._strengths(self._objective(), Words())[:2])
        thetas = np.roll(points, -1, axis=1)[:, None]
        return np.array([slopes(theta)[0] + penalty.value(theta) for theta in thetas])

    def _recipe(self, rows: int) -> Recipe:
        falls = self._is_automatic() or self.learning_rate in PLANNED
        shape = PLANNED.get(self.learning_rate, PLANNED["linear"]) if falls else None
        return Recipe(
            _usual_epochs(rows),
            self._batch(rows, BATCH),
            shape,
            1.0,
            {"keep_path": False},
            self._is_automatic(),
        )

    def _become_mean(self, twins: list[Self], shares: Array) -> None:
        self.coef_ = np.average([twin.coef_ for twin in twins], 0, shares)
        self.intercept_ = np.average([twin.intercept_ for twin in twins], 0, shares)

    def _saved(self) -> dict[str, Any]:
        return super()._saved() | {"path": getattr(self, "path_", None)}

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        outputs = len(self._parameters(self.n_features_in_)[0])
        if "path" in fields:
            shape = [outputs] * (outputs > 1)
            self.path_ = fields.array("path", None, *shape, self.n_features_in_ + 1, finite=False)

    def _as_it_stands(self) -> Self:
        twin = copy.copy(self)
        twin._keep(*twin.__dict__.pop("_live"))
        return twin

    def _objective(self, *, in_raw_units: bool = False) -> Objective:
        raise NotImplementedError


def _usual_epochs(rows: int) -> int:
    return min(MOST_EPOCHS, max(FEWEST_EPOCHS, -(-VISITS // rows)))


def _scaled(start: tuple[Array, Array] | None, design: Design, objective: Objective) -> Array:
    if start is None:
        return np.zeros((len(objective.loss.outputs), design.columns + 1))
    if (scaler := objective.scaler) is None:
        return design.from_raw(*start)
    return design.from_raw(start[0] * scaler.factor, scaler.apply(start[1]))


def _in_raw_units(learner: LinearLearner, theta: Array) -> tuple[Array, Array]:
    coefs, intercepts = learner.design.to_raw(theta)
    if (scaler := learner.objective.scaler) is None:
        return coefs, intercepts
    return coefs / scaler.factor, intercepts / scaler.factor + scaler.centre
