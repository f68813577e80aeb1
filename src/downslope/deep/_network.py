"""What the regressor and the classifier share: reading, fitting, and looking inside."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from downslope._base import POSITIVE, fitting
from downslope._data.rarity import has_many_rare, quiet_scaler
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler
from downslope._data.targets import read_weights
from downslope._descent.optimised import Optimised
from downslope._fields import Fields
from downslope._memory import Array
from downslope._objective import Objective
from downslope.deep._graph import FIXED, SEQUENCE, TOKENS, VECTOR, Graph
from downslope.deep._prediction import raw_predictions
from downslope.deep._samples import Runs, RunSample, read_runs
from downslope.deep._saving import checked_layers, restored_stack, saved_stack
from downslope.deep._stack import Stack, size_of
from downslope.deep._trainer import StackTrainer
from downslope.layers import Dense, Embedding
from downslope_kernels.common.updates import Optimiser
from downslope_kernels.layers.program import FLATTEN

USUAL_LAYERS = Dense(128, "relu"), Dense(128, "relu")
CHUNK_CELLS = 2**20  # that are scaled at a time, to predict


@dataclass(kw_only=True, repr=False, eq=False)
class Network(Optimised):
    layers: Any = field(default=None, kw_only=False)
    max_grad_norm: float | None = 1.0

    _parameter_constraints: ClassVar[dict[str, Any]] = Optimised._parameter_constraints | {
        "layers": [list, tuple, None],
        "max_grad_norm": [POSITIVE, None],
    }
    _as_words = False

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
        """X is rows, images, sequences or tokens, and may be a list of sequences of any lengths.

        If the layers end in a sequence, y has a target for each step.
        """
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        sample = self._read(X, y, sample_weight, reset=fresh)
        return self._train(sample, (X_val, y_val, sample_weight_val), fresh, partial=False)

    def _chosen_layers(self) -> Any:
        return checked_layers(USUAL_LAYERS if self.layers is None else self.layers, "layers")

    def _read_rows(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X, Rows):
            return X
        layers = self._chosen_layers() if reset else self._graph.layers
        vocabulary = layers[0].vocabulary if layers and isinstance(layers[0], Embedding) else None
        runs = read_runs(self, X, vocabulary, None if reset else self._graph.input)
        if reset:
            self._graph: Graph = Graph(layers, runs.tensor, 1)
        return runs

    def _read_runs(
        self, X: Any, y: Any, weights: Any, reset: bool, read: Callable[..., Sample]
    ) -> Sample:
        """`read` takes rows that have one target each."""
        if isinstance(X, Rows):
            return read(X, y, weights)
        runs: Runs = self._read_rows(X, reset=reset)
        answers = self._graph.answers_for(runs.lengths)
        if not self._is_by_step:
            return RunSample(**vars(read(runs, y, weights)), answers=answers)
        weights = read_weights(weights, runs.size)
        by_step = None if weights is None else weights.repeat(answers)
        steps = read(Rows(np.empty((answers.sum(), 0))), _joined(y, answers), by_step)
        return RunSample(
            **vars(Sample.of(runs, np.zeros(runs.size), weights)), answers=answers, steps=steps
        )

    @property
    def _is_by_step(self) -> bool:
        return self._graph.output.form == SEQUENCE

    def _train(self, sample: Any, given: tuple[Any, Any, Any], fresh: bool, partial: bool) -> Self:
        if self._is_by_step and self.scoring is not None:
            raise ValueError("scoring needs one target for each sample, and not one for each step.")
        progress, holds_out = self._resume(fresh, partial), not (partial or self.warm_start)
        samples = self._hold_out(sample, given, progress.seed, holds_out)
        self._learn_moments((sample.input_moments(), self._target_moments(sample.judged())), fresh)
        if fresh:  # once and for all, since the weights could not follow a change
            self._as_words = has_many_rare(self._moments[0])
        outputs = self._output_width(sample.judged())
        scalers = self._scalers(sample.rows.columns, outputs)
        scalers = (Scaler.identity(1), scalers[1]) if self._graph.input.form == TOKENS else scalers
        if fresh:
            self._graph = Graph(self._graph.layers, self._graph.input, outputs)
            self._stack: Stack = Stack(self._graph, self._precision())
            self._stack.randomise(progress.seed)
            self._scaling, self._exponential = scalers, self._is_exponential()
        else:
            self._go_on(outputs, scalers)
            if self._solver != self.solver:  # one's memory means nothing to another
                self._stack.state[1:], progress = 0.0, replace(progress, steps=0)
        self._solver: str = self.solver
        objective = self._objective(calibrates=holds_out and samples[1] is not None)
        trainer, watch = self._descend(objective, samples, progress, partial)
        self._calibrate(trainer)
        self._record(watch)
        return self

    def _go_on(self, outputs: int, scalers: tuple[Scaler, Scaler]) -> None:
        changes = {
            "layers": self._chosen_layers() != self._graph.layers,
            "the number of targets": outputs != self._graph.output.channels,
            "loss": self._is_exponential() != self._exponential,
            "dtype": self._precision() != self._stack.precision,
        }
        for name in filter(changes.get, changes):
            raise ValueError(f"Training cannot go on, because {name} has changed. Fit a new model.")
        self._stack = self._stack.copy()
        # The weights stay, so a column that was quiet at first does not turn wild when it wakes.
        if not all(old.is_near(new) for old, new in zip(self._scaling, scalers, strict=True)):
            self._scaling = scalers

    def _trainer(
        self, objective: Objective, samples: Any, batch: int, optimiser: Optimiser
    ) -> StackTrainer:
        options = batch, self.shuffle, optimiser, self.max_grad_norm
        return StackTrainer(self._stack, self._scaling[0], objective, samples, *options)

    def _input_scaler(self, columns: Moments) -> Scaler:
        if self._graph.input.form == VECTOR:
            return quiet_scaler(columns, as_words=self._as_words)
        return Scaler.of(columns.mean, columns.spread)

    def _span(self) -> int:
        return self._stack.span

    def _widest(self) -> int:
        parts = (op.weights for op in self._graph.operations[:-1] if op.kind < FLATTEN)
        return max((part.width for part in parts if part), default=1)

    def _output_width(self, sample: Sample) -> int:
        raise NotImplementedError

    def _objective(self, *, calibrates: bool = False) -> Objective:
        raise NotImplementedError

    def _calibrate(self, trainer: StackTrainer) -> None:
        pass

    def _as_it_stands(self) -> Self:
        twin = copy.copy(self)
        twin._stack = self._stack.copy()
        return twin

    def _answer(self, X: Any, link: Callable[[Array], Array]) -> Any:
        """A row for each sample. With a target for each step, they take X's own arrangement."""
        runs: Any = self._rows_to_predict(X)
        answers, longest = self._graph.answers_for(runs.lengths), int(runs.lengths.max())
        step = CHUNK_CELLS // (longest * runs.columns) + 1
        if runs.tensor.form == VECTOR and runs.rows.is_plain:  # nothing is copied
            step = runs.size
        parts = []
        for first in range(0, runs.size, step):
            some = slice(first, first + step)
            feed = runs.feed(self._scaling[0], self._stack.precision, some)
            parts.append(raw_predictions(self._stack, longest, feed, answers[some]))
            is_sound = feed.items.cells is None or np.isfinite(feed.items.cells).all()
            if not (is_sound and np.isfinite(parts[-1]).all()):
                self._stack.spare_layout.clear()  # it may hold NaN where the answers do not
                runs.rows.refuse("X", "X has values so large that the network overflows.")
        found = link(np.concatenate(parts))
        if not self._is_by_step:
            return found
        if isinstance(runs.data, np.ndarray) and runs.data.ndim > 1:
            return found.reshape(runs.size, -1, *found.shape[1:])
        return np.split(found, np.cumsum(answers)[:-1])

    def _flat_for_score(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """The truth, the predictions and the weights, with a row for each target."""
        found = self.predict(X)
        if not self._is_by_step:
            return y, found, sample_weight
        answers, weights = (
            np.array([len(each) for each in found]),
            read_weights(sample_weight, len(found)),
        )
        return (
            _joined(y, answers),
            np.concatenate(found),
            None if weights is None else weights.repeat(answers),
        )

    def summary(self) -> None:
        """Print each layer, the shape of its result for one sample, and its parameters."""
        check_is_fitted(self)
        graph = self._graph
        rows = [("input", str(graph.input.shape), "")]
        for name, text, result in graph.described:
            count = sum(size_of(part) for part in graph.parameters if part.name.startswith(name))
            rows.append((f"{name[:-1]}: {text}", str(result.shape), f"{count:,}"))
        rows.append(("total", "", f"{sum(map(size_of, graph.parameters)):,}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for text, shape, number in rows:
            print(f"{text:{widths[0]}}  {shape:{widths[1]}}  {number:>{widths[2]}}".rstrip())

    def get_weights(self) -> dict[str, Array]:
        """Copies of the parameters, by name. They act on scaled inputs and targets."""
        check_is_fitted(self)
        return self._stack.named(self._stack.theta)

    def set_weights(self, weights: dict[str, Any]) -> Self:
        """Replace some or all of what `get_weights` gives."""
        check_is_fitted(self)
        stack = self._stack.copy()
        stack.assign(weights)
        self._stack = stack
        return self

    def loss_and_gradient(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[float, dict[str, Array]]:
        """The mean loss on the scaled problem, with no penalty or dropout; its gradient."""
        check_is_fitted(self)
        sample = self._read_validation(X, y, sample_weight)
        sample.input_moments()  # refuses NaN
        if self._output_width(sample.judged()) != self._graph.output.channels:
            raise ValueError(f"y must have {self._graph.output.channels} targets, as in fit.")
        objective, optimiser = self._objective().unitless(), self._optimiser(sample, 0.0)
        loss, gradient = self._trainer(
            objective, (sample, None), sample.size, optimiser
        ).loss_and_gradient()
        fixed = {part.name for part in self._graph.parameters if part.group == FIXED}
        return loss, {
            k: slopes for k, slopes in self._stack.named(gradient).items() if k not in fixed
        }

    def _saved(self) -> dict[str, Any]:
        return (
            super()._saved()
            | saved_stack(self._stack)
            | {
                "input_scaling": self._scaling[0].scaling,
                "output_scaling": self._scaling[1].scaling,
                "exponential": self._exponential,
                "as_words": self._as_words,
                "solver": self._solver,
            }
        )

    def _restore(self, fields: Fields) -> None:
        self._stack = restored_stack(fields)
        self._graph = graph = self._stack.graph
        super()._restore(fields)
        inputs = Scaler(fields.array("input_scaling", 2, self.n_features_in_))
        self._scaling = inputs, Scaler(fields.array("output_scaling", 2, graph.output.channels))
        self._exponential, self._solver = (
            fields.take("exponential", bool),
            fields.take("solver", str),
        )
        self._as_words = "as_words" in fields and fields.take("as_words", bool)
        is_kept = graph.input.form != TOKENS or (inputs.scaling == Scaler.identity(1).scaling).all()
        if graph.input.channels != self.n_features_in_ or not (
            is_kept and self._scaling[1].factor.all()
        ):
            raise ValueError("input or a scaling disagrees with the features")

    def _targets_in(self, fields: Fields) -> int:
        return self._graph.output.channels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _joined(y: Any, answers: Array) -> Array:
    """A target for each step, sequence after sequence."""
    parts = list(np.asarray(y) if hasattr(y, "columns") else y) if np.iterable(y) else []
    if any(map(np.ma.is_masked, parts)):
        raise ValueError("Input y has masked cells. Cut those steps off their sequences.")
    parts = [np.asarray(part) for part in parts]
    if [part.shape[:1] for part in parts] != [(count,) for count in answers.tolist()]:
        raise ValueError(
            f"The layers end in a sequence, so y needs a target for each step: {answers[0]} for "
            "the first sample. For one in all, end with MeanPool, Flatten or a last state."
        )
    return np.concatenate(parts)
