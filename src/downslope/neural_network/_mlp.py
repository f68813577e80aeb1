"""What the regressor and the classifier share: parameters, and fitting."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.validation import check_is_fitted

from downslope._base import AUTO, BELOW_ONE, COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, fitting
from downslope._data.sample import Sample
from downslope._data.scaling import Scaler
from downslope._descent.estimator import DescentEstimator
from downslope._descent.loop import descend
from downslope._descent.plan import Progress, Recipe
from downslope._descent.rates import FOREVER, PLANNED
from downslope._descent.watch import Watch
from downslope._memory import Array
from downslope._objective import Objective
from downslope.neural_network._drift import calm_woken_columns
from downslope.neural_network._fitted import FittedNetwork
from downslope.neural_network._lbfgs import run_lbfgs
from downslope.neural_network._model import Model
from downslope.neural_network._network import ACTIVATIONS, Network
from downslope.neural_network._passes import Passes
from downslope.neural_network._trainer import Trainer
from downslope_kernels.common import losses, updates
from downslope_kernels.common.updates import Optimiser

# The recipe behind "auto". docs/networks.md gives the reasons.
BATCH, EPOCHS, STEPS = 128, 30, 2000
UNPLANNED_EPOCHS, LBFGS_ITERATIONS = 200, 1000
RATES = {("adam", True): 0.01, ("adam", False): 0.002, ("sgd", True): 0.05, ("sgd", False): 0.01}
WARM_UP, WEIGHT_DECAY = 0.05, 0.1
# The statistics of fewer rows are wild, and weights drawn for them would cripple a whole stream.
SETTLING_ROWS = 16
FROZEN_RATE = 1e-6  # a user who asks for no more wants the weights left alone


def _usual_epochs(planned: bool, steps_per_epoch: int) -> int:
    return max(EPOCHS if planned else UNPLANNED_EPOCHS, -(-STEPS // steps_per_epoch))


@dataclass(kw_only=True, repr=False, eq=False)
class MLP(FittedNetwork):
    solver: str = "adam"
    learning_rate_init: float | str = "auto"
    warmup_steps: int | str = "auto"
    alpha: float = 1e-4
    weight_decay: float | str = "auto"
    dropout: float = 0.0
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.99
    epsilon: float = 1e-8
    max_fun: int = 15000
    dtype: Any = "float32"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DescentEstimator._parameter_constraints,
        "hidden_layer_sizes": ["array-like", COUNT],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "learning_rate": [StrOptions({"auto", "cosine", "constant", "invscaling", "adaptive"})],
        "learning_rate_init": [AUTO, POSITIVE],
        "warmup_steps": [AUTO, Interval(numbers.Integral, 0, FOREVER, closed="left")],
        "alpha": [NOT_NEGATIVE],
        "weight_decay": [AUTO, NOT_NEGATIVE],
        "dropout": [BELOW_ONE],
        "momentum": [FRACTION],
        "nesterovs_momentum": ["boolean"],
        "beta_1": [BELOW_ONE],
        "beta_2": [BELOW_ONE],
        "epsilon": [POSITIVE],
        "max_fun": [COUNT],
        "dtype": [
            StrOptions({"float32", "float64"}),
            Options(type, {np.float32, np.float64}),
            np.dtype,
        ],
    }

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on X, of shape (rows, features), and y.

        X_val and y_val take the place of the rows that would be held out to pick the best epoch.
        """
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        sample = self._read(X, y, sample_weight, reset=fresh)
        return self._train(sample, (X_val, y_val, sample_weight_val), fresh, partial=False)

    def _has_partial_fit(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
        return True

    def _train(
        self, sample: Sample, given: tuple[Any, Any, Any], fresh: bool, partial: bool
    ) -> Self:
        progress = self._resume(fresh, partial)
        holds_out = not (partial or self.warm_start or self.solver == "lbfgs")
        samples = self._hold_out(sample, given, progress.seed, holds_out)
        self._model = self._starting_model(sample, fresh, partial, progress.seed)
        self._lent = None
        if not fresh and self._solver != self.solver:  # one's memory means nothing to another
            self._model.network.state[1:] = 0.0
            progress = replace(progress, steps=0)
        self._solver = self.solver
        objective = self._objective(calibrates=holds_out and samples[1] is not None)
        if self.solver == "lbfgs":
            trainer, watch = self._minimise(objective, samples, progress)
        else:
            trainer, watch = self._descend(objective, samples, progress, partial)
        self._calibrate(trainer)
        self._record(watch)
        return self

    def _descend(
        self,
        objective: Objective,
        samples: tuple[Sample, Sample | None],
        progress: Progress,
        partial: bool,
    ) -> tuple[Trainer, Watch]:
        policy, batch = self._policy(partial, "cosine"), self._batch(samples[0].size, BATCH)
        planned, automatic = policy == "cosine", self.learning_rate_init == "auto"
        optimiser = self._optimiser(samples[0], self._decay(planned))
        trainer = Trainer(
            self._model, objective, samples, batch, self.shuffle, optimiser, self.dropout
        )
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
        return trainer, descend(trainer, plan, progress)

    def _minimise(
        self, objective: Objective, samples: tuple[Sample, Sample | None], progress: Progress
    ) -> tuple[Trainer, Watch]:
        if self.dropout or self.weight_decay not in ("auto", 0):
            raise ValueError("solver='lbfgs' cannot use dropout or weight_decay. Use alpha.")
        kept, size = self._model, samples[0].size
        self._model = precise = kept.in_precision("float64")  # a line search needs the digits
        trainer = Trainer(
            precise, objective, samples, size, False, self._optimiser(samples[0], 0), 0.0
        )
        plan = self._plan(
            policy="constant",
            rate=0.0,
            step_name=None,
            usual_epochs=LBFGS_ITERATIONS,
            steps_per_epoch=1,
            validation=samples[1],
            partial=False,
        )
        plan = plan if plan.stops_early else replace(plan, patience=np.inf)
        watch = run_lbfgs(trainer, precise.network.shape, plan, progress, self.max_fun)
        self._model = precise.in_precision(kept.network.shape.precision)
        return trainer, watch

    def _usual_rate(self, planned: bool) -> float:
        """Wide layers and small batches both make a step noisier."""
        widest = max(self._model.network.shape.widths[1:-1], default=1)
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
        span, penalty = self._model.network.shape.span, self.alpha / sample.weight_unit
        return Optimiser(rule, span, *map(float, (beta, self.beta_2, self.epsilon, penalty, decay)))

    def _starting_model(self, sample: Sample, fresh: bool, partial: bool, seed: int) -> Model:
        """A model to train, which shares no parameter with the fitted one."""
        moments = sample.input_moments(), self._target_moments(sample)
        widths = (sample.rows.columns, *self._hidden_sizes(), self._output_width(sample))
        precision = np.dtype(self.dtype).name
        if precision not in ("float32", "float64"):
            raise ValueError(f"dtype must be 'float32' or 'float64', not {self.dtype!r}.")
        if fresh:
            self._learn_moments(moments, fresh)
            network = Network(widths, self.activation, precision)
            model = Model(network, *self._scalers(widths), self._is_exponential())
            self._set_by_user = self._lent is not None and bool(self.warm_start or partial)
            if self._set_by_user:
                model.set_raw_layers(self._lent.checked_layers(widths))
            else:
                self._initialise(model, seed)
            return model
        old = self._current_model()
        self._refuse_other_shape(old, widths)
        self._learn_moments(moments, fresh)
        model, (inputs, outputs) = old.in_precision(precision), self._scalers(widths)
        if old.inputs.is_near(inputs) and old.outputs.is_near(outputs):
            return model
        model = Model(model.network, inputs, outputs, old.exponential)
        if self._progress.rows < SETTLING_ROWS and not self._set_by_user:
            self._initialise(model, seed)
        else:
            model.network.set_layers(old.layers_for(inputs, outputs))
            rate = self.learning_rate_init
            if not self._set_by_user and (rate == "auto" or float(rate) > FROZEN_RATE):
                calm_woken_columns(model, old.inputs, self._objective(outputs=outputs), sample)
        return model

    def _refuse_other_shape(self, old: Model, widths: tuple[int, ...]) -> None:
        shape = old.network.shape
        changes = {
            "hidden_layer_sizes": widths[1:-1] != shape.widths[1:-1],
            "the number of targets": widths[-1] != shape.widths[-1],
            "activation": ACTIVATIONS[self.activation] != ACTIVATIONS[shape.activation],
            "loss": self._is_exponential() != old.exponential,
        }
        for name in filter(changes.get, changes):
            raise ValueError(f"Training cannot go on, because {name} has changed. Fit a new model.")

    def _hidden_sizes(self) -> tuple[int, ...]:
        sizes = self.hidden_layer_sizes
        sizes = tuple(sizes) if np.iterable(sizes) else (sizes,)
        if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be > 0 and whole, got {list(sizes)}.")
        return tuple(map(int, sizes))

    def _scalers(self, widths: tuple[int, ...]) -> tuple[Scaler, Scaler]:
        inputs, outputs = Scaler.identity(widths[0]), Scaler.identity(widths[-1])
        columns, targets = self._moments
        if self.standardize:
            inputs = Scaler.of(columns.mean, columns.spread)
        if self.standardize and targets is not None:
            outputs = Scaler.of(targets.mean, targets.spread)
            if self._is_exponential():
                outputs = Scaler.of(0 * targets.mean, targets.mean)
        return inputs, outputs

    def _initialise(self, model: Model, seed: int) -> None:
        model.network.randomise(seed)
        layers, (columns, targets) = model.network.layers, self._moments
        if self.standardize:
            # What never varied can teach nothing, so no random weight may act on it or disturb it.
            layers[0].weights[columns.spread == 0] = 0.0
            if targets is not None:
                layers[-1].weights[:, targets.spread == 0] = 0.0
                layers[-1].biases[:] = 0.0

    def _is_exponential(self) -> bool:
        return False

    def _output_width(self, sample: Sample) -> int:
        raise NotImplementedError

    def _objective(self, *, calibrates: bool = False, outputs: Scaler | None = None) -> Objective:
        raise NotImplementedError

    def _calibrate(self, trainer: Trainer) -> None:
        pass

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

    def loss_and_gradient(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[float, Array]:
        """The mean loss L(θ) on these rows, with no penalty, and its gradient ∇L(θ).

        θ is every array of `coefs_` and then of `intercepts_`, flattened and joined. Both results
        are in raw units and are computed in float64.
        """
        check_is_fitted(self)
        sample, fitted = self._read_validation(X, y, sample_weight), self._current_model()
        sample.input_moments()  # refuses NaN
        self._refuse_other_shape(
            fitted, (*fitted.network.shape.widths[:-1], self._output_width(sample))
        )
        widths = fitted.network.shape.widths
        network = Network(widths, fitted.network.shape.activation, "float64")
        lent = self._lent
        network.set_layers(fitted.raw_layers() if lent is None else lent.checked_layers(widths))
        model = Model(network, Scaler.identity(widths[0]), Scaler.identity(widths[-1]), False)
        objective = self._objective(outputs=model.outputs)
        passes = Passes(model, objective, sample.plain(), sample.size)
        loss, gradient = passes.loss_and_gradient()
        return loss, network.shape.unpadded(gradient) * objective.loss.outputs[0, losses.UNIT]
