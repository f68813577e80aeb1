"""What the regressor and the classifier share: parameters, and fitting."""

import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from downslope._base import BELOW_ONE, COUNT, fitting
from downslope._data.rarity import has_many_rare, quiet_scaler
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler
from downslope._descent.plan import Progress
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
from downslope_kernels.common import losses
from downslope_kernels.common.updates import Optimiser

LBFGS_ITERATIONS = 1000
# The statistics of fewer rows are wild, and weights drawn for them would cripple a whole stream.
SETTLING_ROWS = 16
FROZEN_RATE = 1e-6  # a user who asks for no more wants the weights left alone


@dataclass(kw_only=True, repr=False, eq=False)
class MLP(FittedNetwork):
    dropout: float = 0.0
    max_fun: int = 15000

    _parameter_constraints: ClassVar[dict[str, Any]] = FittedNetwork._parameter_constraints | {
        "hidden_layer_sizes": ["array-like", COUNT],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "dropout": [BELOW_ONE],
        "max_fun": [COUNT],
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

    def _trainer(
        self, objective: Objective, samples: Any, batch: int, optimiser: Optimiser
    ) -> Trainer:
        return Trainer(
            self._model, objective, samples, batch, self.shuffle, optimiser, self.dropout
        )

    def _input_scaler(self, columns: Moments) -> Scaler:
        return quiet_scaler(columns, as_words=has_many_rare(columns))

    def _span(self) -> int:
        return self._model.network.shape.span

    def _widest(self) -> int:
        return max(self._model.network.shape.widths[1:-1], default=1)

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

    def _starting_model(self, sample: Sample, fresh: bool, partial: bool, seed: int) -> Model:
        """A model to train, which shares no parameter with the fitted one."""
        moments = sample.input_moments(), self._target_moments(sample)
        widths = (sample.rows.columns, *self._hidden_sizes(), self._output_width(sample))
        precision = self._precision()
        if fresh:
            self._learn_moments(moments, fresh)
            network = Network(widths, self.activation, precision)
            model = Model(network, *self._scalers(widths[0], widths[-1]), self._is_exponential())
            self._set_by_user = self._lent is not None and bool(self.warm_start or partial)
            if self._set_by_user:
                model.set_raw_layers(self._lent.checked_layers(widths))
            else:
                self._initialise(model, seed)
            return model
        old, earlier = self._current_model(), self._moments[0]
        self._refuse_other_shape(old, widths)
        self._learn_moments(moments, fresh)
        model, (inputs, outputs) = old.in_precision(precision), self._scalers(widths[0], widths[-1])
        if old.inputs.is_near(inputs) and old.outputs.is_near(outputs):
            return model
        model = Model(model.network, inputs, outputs, old.exponential)
        if self._progress.rows < SETTLING_ROWS and not self._set_by_user:
            self._initialise(model, seed)
        else:
            model.network.set_layers(old.layers_for(inputs, outputs))
            rate = self.learning_rate_init
            if not self._set_by_user and (rate == "auto" or float(rate) > FROZEN_RATE):
                objective = self._objective(outputs=outputs)
                calm_woken_columns(model, earlier, self._moments[0], objective, sample)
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

    def _initialise(self, model: Model, seed: int) -> None:
        model.network.randomise(seed)
        layers, (columns, targets) = model.network.layers, self._moments
        if self.standardize:
            # What never varied can teach nothing, so no random weight may act on it or disturb it.
            layers[0].weights[columns.spread == 0] = 0.0
            if targets is not None:
                layers[-1].weights[:, targets.spread == 0] = 0.0
                layers[-1].biases[:] = 0.0

    def _output_width(self, sample: Sample) -> int:
        raise NotImplementedError

    def _objective(self, *, calibrates: bool = False, outputs: Scaler | None = None) -> Objective:
        raise NotImplementedError

    def _calibrate(self, trainer: Trainer) -> None:
        pass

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
