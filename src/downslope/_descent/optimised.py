"""The training parameters of every network, and the recipe behind their "auto"."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, Options, StrOptions

from downslope._base import AUTO, BELOW_ONE, FRACTION, NOT_NEGATIVE, POSITIVE
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler
from downslope._descent.estimator import DescentEstimator
from downslope._descent.loop import descend
from downslope._descent.plan import Progress, Recipe
from downslope._descent.rates import FOREVER, PLANNED
from downslope._descent.watch import Watch
from downslope._objective import Objective
from downslope_kernels.common import updates
from downslope_kernels.common.updates import Optimiser

# docs/networks.md gives the reasons.
BATCH, EPOCHS, STEPS = 128, 30, 2000
UNPLANNED_EPOCHS = 200
PATIENCE = 1 / 12  # of a budget that few rows have made long
RATES = {("adam", True): 0.01, ("adam", False): 0.002, ("sgd", True): 0.05, ("sgd", False): 0.01}
WARM_UP, WEIGHT_DECAY = 0.05, 0.1


def _usual_epochs(planned: bool, steps_per_epoch: int) -> int:
    return max(EPOCHS if planned else UNPLANNED_EPOCHS, -(-STEPS // steps_per_epoch))


@dataclass(kw_only=True, repr=False, eq=False)
class Optimised(DescentEstimator):
    solver: str = "adam"
    learning_rate_init: float | str = "auto"
    warmup_steps: int | str = "auto"
    alpha: float = 1e-4
    weight_decay: float | str = "auto"
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.99
    epsilon: float = 1e-8
    dtype: Any = "float32"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DescentEstimator._parameter_constraints,
        "solver": [StrOptions({"adam", "sgd"})],
        "learning_rate": [StrOptions({"auto", "cosine", "constant", "invscaling", "adaptive"})],
        "learning_rate_init": [AUTO, POSITIVE],
        "warmup_steps": [AUTO, Interval(numbers.Integral, 0, FOREVER, closed="left")],
        "alpha": [NOT_NEGATIVE],
        "weight_decay": [AUTO, NOT_NEGATIVE],
        "momentum": [FRACTION],
        "nesterovs_momentum": ["boolean"],
        "beta_1": [BELOW_ONE],
        "beta_2": [BELOW_ONE],
        "epsilon": [POSITIVE],
        "dtype": [
            StrOptions({"float32", "float64"}),
            Options(type, {np.float32, np.float64}),
            np.dtype,
        ],
    }

    def _descend(
        self,
        objective: Objective,
        samples: tuple[Sample, Sample | None],
        progress: Progress,
        partial: bool,
    ) -> tuple[Any, Watch]:
        policy, batch = self._policy(partial, "cosine"), self._batch(samples[0].size, BATCH)
        planned, automatic = policy == "cosine", self.learning_rate_init == "auto"
        optimiser = self._optimiser(samples[0], self._decay(planned))
        trainer = self._trainer(objective, samples, batch, optimiser)
        plan = self._plan(
            policy=policy,
            rate=self._usual_rate(planned) if automatic else float(self.learning_rate_init),
            step_name=None if automatic else "learning_rate_init",
            usual_epochs=_usual_epochs(planned, trainer.steps_per_epoch),
            steps_per_epoch=trainer.steps_per_epoch,
            validation=samples[1],
            partial=partial,
        )
        warm_up = min(int(WARM_UP * plan.epochs * trainer.steps_per_epoch), STEPS) * planned
        plan = replace(
            plan, warm_up=warm_up if self.warmup_steps == "auto" else int(self.warmup_steps)
        )
        if (
            plan.cools_down
            and plan.stops_early
            and self.max_iter == "auto"
            and self.tol is not None
        ):
            patience = max(EPOCHS, int(PATIENCE * plan.epochs))
            plan = replace(plan, patience=patience, is_lenient=True)
        return trainer, descend(trainer, plan, progress)

    def _trainer(self, objective: Objective, samples: Any, batch: int, optimiser: Optimiser) -> Any:
        raise NotImplementedError

    def _span(self) -> int:
        """From a parameter to the optimiser's memory of it."""
        raise NotImplementedError

    def _widest(self) -> int:
        raise NotImplementedError

    def _usual_rate(self, planned: bool) -> float:
        """Wide layers and small batches both make a step noisier."""
        widest = self._widest()
        batch = self._batch(BATCH, BATCH)
        return float(RATES[self.solver, planned] * (min(1, 128 / widest) * batch / BATCH) ** 0.5)

    def _decay(self, planned: bool) -> float:
        usual = WEIGHT_DECAY * (planned and self.solver == "adam")
        return usual if self.weight_decay == "auto" else float(self.weight_decay)

    def _optimiser(self, sample: Sample, decay: Any) -> Optimiser:
        rule, beta = updates.ADAM, self.beta_1
        if self.solver == "sgd":
            rule = updates.NESTEROV if self.nesterovs_momentum else updates.MOMENTUM
            beta = self.momentum
        span, penalty = self._span(), self.alpha / sample.weight_unit
        return Optimiser(rule, span, *map(float, (beta, self.beta_2, self.epsilon, penalty, decay)))

    def _precision(self) -> str:
        if (precision := np.dtype(self.dtype).name) not in ("float32", "float64"):
            raise ValueError(f"dtype must be 'float32' or 'float64', not {self.dtype!r}.")
        return str(precision)

    def _scalers(self, columns: int, targets: int) -> tuple[Scaler, Scaler]:
        inputs, outputs = Scaler.identity(columns), Scaler.identity(targets)
        of_columns, of_targets = self._moments
        if self.standardize:
            inputs = self._input_scaler(of_columns)
        if self.standardize and of_targets is not None:
            outputs = Scaler.of(of_targets.mean, of_targets.spread)
            if self._is_exponential():
                outputs = Scaler.of(0 * of_targets.mean, of_targets.mean)
        return inputs, outputs

    def _input_scaler(self, columns: Moments) -> Scaler:
        raise NotImplementedError

    def _is_exponential(self) -> bool:
        return False

    def _recipe(self, rows: int) -> Recipe:
        batch, planned = self._batch(rows, BATCH), self._policy(False, "cosine") == "cosine"
        boost = RATES[self.solver, planned] / RATES[self.solver, False]
        return Recipe(
            _usual_epochs(planned, -(-rows // batch)),
            batch,
            PLANNED["cosine"] if planned else None,
            boost if self.learning_rate_init == "auto" else 1.0,
            {"weight_decay": self._decay(planned)},
        )
