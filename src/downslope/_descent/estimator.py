"""The parameters that all models trained by descent share, and what "auto" means for them."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.utils._param_validation import Interval, StrOptions

from downslope._base import AUTO, BELOW_ONE, COUNT, NOT_NEGATIVE, seed_from
from downslope._data.sample import Sample
from downslope._data.scaling import Moments
from downslope._descent.plan import JUDGED_EPOCHS, Epoch, Plan, Progress, Recipe
from downslope._descent.rates import PLANNED
from downslope._descent.validation import Validated
from downslope._descent.watch import Watch
from downslope._fields import Fields

CURVES = "loss_curve", "validation_loss_curve", "validation_scores"
HOLDOUT_ROWS = 100  # with fewer, a tenth of them says too little to pick an epoch by
PATIENT_EPOCHS, PATIENT_STEPS = 10, 200


@dataclass(kw_only=True, repr=False, eq=False)
class DescentEstimator(Validated):
    batch_size: int | str = "auto"
    learning_rate: str = "auto"
    power_t: float = 0.5
    max_iter: int | str = "auto"
    tol: float | None = 1e-4
    n_iter_no_change: float | str = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    scoring: Any = None
    shuffle: bool = True
    standardize: bool = True
    warm_start: bool = False
    random_state: Any = None
    verbose: bool | int = False
    callback: Callable[[Any, Epoch], bool | None] | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "batch_size": [StrOptions({"auto", "full"}), COUNT],
        "power_t": [NOT_NEGATIVE],
        "max_iter": [AUTO, COUNT],
        "tol": [NOT_NEGATIVE, None],
        "n_iter_no_change": [AUTO, Interval(numbers.Real, 1, math.inf, closed="both")],
        "early_stopping": [AUTO, "boolean"],
        "validation_fraction": [BELOW_ONE],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "shuffle": ["boolean"],
        "standardize": ["boolean"],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "callback": [callable, None],
    }

    def _resume(self, fresh: bool, partial: bool) -> Progress:
        if fresh:
            self.loss_curve_: list[float] = []
            self.validation_loss_curve_: list[float] | None = None
            self.validation_scores_: list[float] | None = None
            self._progress: Progress = Progress(seed_from(self.random_state))
            return self._progress
        # A new fit may bring other data, whose loss cannot be compared with the old.
        return self._progress if partial else replace(self._progress, lowest=math.inf, stale=0)

    def _learn_moments(self, moments: tuple[Moments, Moments | None], fresh: bool) -> None:
        """Those of the columns and the targets, over all the rows that have been seen."""
        if not fresh:
            columns, targets = self._moments
            moments = (
                columns.merged(moments[0]),
                targets and moments[1] and targets.merged(moments[1]),
            )
        self._moments: tuple[Moments, Moments | None] = moments

    def _hold_out(
        self, sample: Sample, given: tuple[Any, Any, Any], seed: int, by_default: bool
    ) -> tuple[Sample, Sample | None]:
        wanted = (by_default and sample.size >= HOLDOUT_ROWS) or self.scoring is not None
        sample, validation = self._split_off(sample, given, seed, wanted)
        if validation is not None and given[0] is not None:
            validation.input_moments()  # refuses NaN now, and not after the first epoch
        return sample, validation

    def _batch(self, rows: int, usual: int) -> int:
        size = {"auto": usual, "full": rows}.get(self.batch_size, self.batch_size)  # type: ignore[arg-type]
        return min(int(size), rows)

    def _policy(self, partial: bool, planned: str) -> str:
        if self.learning_rate == "auto":
            return "constant" if partial or self.warm_start else planned
        if partial and self.learning_rate in PLANNED:
            raise ValueError(
                f"learning_rate={self.learning_rate!r} needs to know when training ends, so "
                "partial_fit cannot follow it. Use fit, or another learning_rate."
            )
        return self.learning_rate

    def _plan(
        self,
        *,
        policy: str,
        rate: float,
        step_name: str | None,
        usual_epochs: int,
        steps_per_epoch: int,
        validation: Sample | None,
        partial: bool,
    ) -> Plan:
        if partial and self.early_stopping != "auto" and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        planned, patient = policy in PLANNED, self.n_iter_no_change == "auto"
        usual_patience = max(PATIENT_EPOCHS, PATIENT_STEPS // steps_per_epoch)
        patience = float(
            (usual_epochs if planned else usual_patience) if patient else self.n_iter_no_change
        )
        budget = usual_epochs if self.max_iter == "auto" else int(self.max_iter)
        return Plan(
            epochs=1 if partial else budget,
            policy=policy,
            rate=rate,
            power=self.power_t,
            warm_up=0,
            step_name=step_name,
            tol=self.tol or 0.0,
            patience=math.inf if self.tol is None else patience,
            cools_down=planned and patient,
            stops_early=validation is not None and bool(self.early_stopping),
            warns=not (partial or self.tol is None or (self.warm_start and budget < JUDGED_EPOCHS)),
            verbose=bool(self.verbose) and not partial,
            scorer=None if self.scoring is None else self._scorer(self.scoring, validation),
            callback=None if self.callback is None else self._tell_callback,
        )

    def _recipe(self, rows: int) -> Recipe:
        raise NotImplementedError

    def _saved(self) -> dict[str, Any]:
        curves = self.loss_curve_, self.validation_loss_curve_, self.validation_scores_
        return super()._saved() | {
            **{name: curve and np.array(curve) for name, curve in zip(CURVES, curves, strict=True)},
            **{f"progress.{name}": value for name, value in vars(self._progress).items()},
            **self._moments[0].saved("column_moments"),
            **(self._moments[1].saved("target_moments") if self._moments[1] else {}),
            "iterations": self.n_iter_,
            "best_epoch": self.best_epoch_,
            "best_validation_score": self.best_validation_score_,
            "loss": self.loss_,
            "best_loss": self.best_loss_,
        }

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self.loss_curve_ = fields.array(CURVES[0], None, finite=False).tolist()
        self.validation_loss_curve_, self.validation_scores_ = (
            fields.array(name, len(self.loss_curve_), finite=False).tolist()
            if name in fields
            else None
            for name in CURVES[1:]
        )
        counts = {
            name: fields.count(f"progress.{name}")
            for name in ("seed", "epochs", "steps", "rows", "stale")
        }
        numbers = {name: fields.take(f"progress.{name}", float) for name in ("slowdown", "lowest")}
        self._progress = Progress(**counts, **numbers)
        self._moments = (
            Moments.restored(fields, "column_moments", self.n_features_in_),
            None
            if is_classifier(self)
            else Moments.restored(fields, "target_moments", self._targets_in(fields)),
        )
        self.n_iter_, self.t_ = fields.count("iterations"), self._progress.rows
        self.best_epoch_ = fields.take("best_epoch", int, None)
        self.best_validation_score_ = fields.take("best_validation_score", float, None)
        self.loss_, self.best_loss_ = (
            fields.take("loss", float),
            fields.take("best_loss", float, None),
        )

    def _targets_in(self, fields: Fields) -> int:
        return 1

    def _record(self, watch: Watch) -> None:
        """Set the attributes that describe a descent. This must be a fit's last act."""
        earlier, losses = len(self.loss_curve_), [epoch.loss for epoch in watch.epochs]
        self._progress = watch.progress
        self.n_iter_, self.t_ = len(losses), watch.progress.rows
        self.stop_reason_ = watch.reason
        self.best_epoch_ = watch.best and earlier + watch.best.number
        self.best_validation_score_ = watch.best and watch.best.validation_score
        self.loss_ = (watch.best or watch.epochs[-1]).loss
        lowest = min([*losses, self.best_loss_ or math.inf] if earlier else losses)
        self.best_loss_ = None if self.early_stopping is True else lowest  # as in scikit-learn
        if watch.epochs[0].validation_loss is not None or self.validation_loss_curve_:
            # Every curve has an entry for each epoch: NaN where there were no validation rows.
            unknown = [math.nan] * earlier
            known = np.array([epoch[2:] for epoch in watch.epochs], float).T.tolist()
            self.validation_loss_curve_ = (self.validation_loss_curve_ or unknown) + known[0]
            self.validation_scores_ = (self.validation_scores_ or unknown) + known[1]
        self.loss_curve_ += losses  # in place: a stream of small batches makes it long
