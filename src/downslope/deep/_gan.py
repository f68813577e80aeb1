"""A generative adversarial network."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_scalar

from downslope._base import AUTO, COUNT, NOT_NEGATIVE, POSITIVE, Estimator, fitting, seed_from
from downslope._data.scaling import Scaler, moments_of
from downslope._descent.pacing import pacer_for
from downslope._descent.watch import MAX_ITER, progress_bar
from downslope._fields import Fields
from downslope._formula import StackFormula
from downslope._memory import Array, aligned_zeros, require_memory
from downslope._objective import Objective
from downslope.deep._graph import GRAIN, VECTOR, Graph, Tensor
from downslope.deep._prediction import raw_predictions
from downslope.deep._ranges import Ranges
from downslope.deep._samples import Runs, read_runs, scaled_cells
from downslope.deep._saving import checked_layers, restored_stack, saved_stack
from downslope.deep._stack import Stack
from downslope.deep._trainer import shards_for
from downslope.deep._workshop import Workshop
from downslope.layers import Dense, Flatten, FourierFeatures
from downslope_kernels.backend import run
from downslope_kernels.common.losses import LOGISTIC
from downslope_kernels.common.team import SEAT
from downslope_kernels.common.updates import ADAM, Optimiser
from downslope_kernels.layers.adversarial import NORMAL_PLACES, VIEWS, Contest, contend

# The recipe behind the defaults. docs/layers.md gives the reasons.
MAKING, JUDGING = (Dense(64, "relu"),) * 3, (Dense(64, "leaky_relu"),) * 3
BETAS, MEMORY, NUDGE, SIGMA = (0.5, 0.99), 0.99, 0.02, 3.0
RATES = 0.003, 0.001  # for two columns, and for many
MOST_LATENT, MOST_WAVED, REPORTED_STEPS = 32, 32, 100


@dataclass(repr=False, eq=False)
class GAN(Estimator):
    """Learns to draw new samples like those in X. See docs/layers.md."""

    generator: Any = None
    discriminator: Any = None
    _: KW_ONLY
    latent_size: int | str = "auto"
    max_iter: int = 20_000
    batch_size: int = 128
    learning_rate_init: float | str = "auto"
    gradient_penalty: float = 0.15
    random_state: Any = None
    verbose: bool | int = False

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "generator": [list, tuple, None],
        "discriminator": [list, tuple, None],
        "latent_size": [AUTO, COUNT],
        "max_iter": [COUNT],
        "batch_size": [COUNT],
        "learning_rate_init": [AUTO, POSITIVE],
        "gradient_penalty": [NOT_NEGATIVE],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """X is rows, images, or sequences of one length. y is not used."""
        runs, seed = read_runs(self, X, None, None), seed_from(self.random_state)
        if runs.lengths.min() < runs.lengths.max():
            raise ValueError("A GAN needs sequences that are all of one length.")
        moments = moments_of(runs.rows, None, "X")
        maker, judge = self._players(runs.tensor, seed)
        self._contend(maker, judge, runs, Scaler.of(moments.mean, moments.spread), seed)
        self._stack, self._shape = maker, runs.tensor.shape
        self._units = np.array([moments.mean, moments.spread])  # a constant column stays constant
        self._ranges = Ranges.of(runs.rows)
        self.n_iter_, self.stop_reason_ = self.max_iter, MAX_ITER
        return self

    def _rate(self, cells: int) -> float:
        usual = max(RATES[0] * min(1.0, 2 / cells) ** 0.5, RATES[1])
        return float(usual if self.learning_rate_init == "auto" else self.learning_rate_init)

    def _players(self, real: Tensor, seed: int) -> tuple[Stack, Stack]:
        cells = math.prod(real.shape)
        latent = (
            min(2 * cells, MOST_LATENT) if self.latent_size == "auto" else int(self.latent_size)
        )
        waves = [FourierFeatures(16, SIGMA * min(1.0, 2 / cells) ** 0.5)] * (cells <= MOST_WAVED)
        usual = Flatten(), *waves, *JUDGING
        making = MAKING if self.generator is None else self.generator
        judging = usual if self.discriminator is None else self.discriminator
        graphs = (
            Graph(checked_layers(making, "generator"), Tensor(VECTOR, 1, 1, latent), cells),
            Graph(checked_layers(judging, "discriminator"), real, 1),
        )
        if graphs[1].output.form != VECTOR:
            raise ValueError("The discriminator must end in one row: add MeanPool or Flatten.")
        maker, judge = (Stack(graph, "float32") for graph in graphs)
        maker.randomise(2 * seed)
        judge.randomise(2 * seed + 1)
        return maker, judge

    def _contend(self, maker: Stack, judge: Stack, runs: Runs, scaler: Scaler, seed: int) -> None:
        """Leaves in `maker` a running mean of its parameters, which circles far less."""
        batch, cells = int(self.batch_size), maker.graph.output.channels
        workshops = Workshop(maker, 1), Workshop(judge, runs.lengths[0], wants_input_slopes=True)
        flops = 1.3 * workshops[0].flops + (VIEWS + 0.7) * workshops[1].flops
        shards = shards_for(batch, flops, maker.learnt + judge.learnt)
        pacer = pacer_for((flops, batch), 3 * batch * flops, shards)
        room = cells + maker.graph.input.channels + 2 * GRAIN
        players: list[Any] = []
        for stack, workshop, views in zip((maker, judge), workshops, (1, VIEWS), strict=True):
            players += workshop.build(views * -(-batch // shards), pacer.most, seed, room)
            players += (
                workshop.gradients(shards, math.inf),
                Optimiser(ADAM, stack.span, *BETAS, 1e-8, 0.0, 0.0),
            )
        normals = np.random.default_rng([seed, 3]).standard_normal(NORMAL_PLACES + room, np.float32)
        real, average = scaled_cells(runs.rows, scaler, "float32"), maker.theta.copy()
        settings = MEMORY, NUDGE, self.gradient_penalty, batch, seed, self._rate(cells)
        contest = Contest(real, runs.size, cells, normals, average, *settings, self.max_iter)
        fixed = *players, contest, Objective.for_labels(LOGISTIC, 1).loss
        board, tallies = (
            aligned_zeros(pacer.most * SEAT, "int64"),
            (players[2].losses, players[6].losses),
        )
        starts, curves = range(0, self.max_iter, REPORTED_STEPS), []
        with progress_bar(bool(self.verbose), len(starts), "hundred steps") as show:
            for start in starts:

                def call(first: int, last: int, threads: int, start: int = start) -> None:
                    run(contend, "float32", *fixed, board, start + first, start + last, threads)

                steps = min(REPORTED_STEPS, self.max_iter - start)
                pacer.run(call, steps)
                curves.append([tally.sum() / (steps * batch) for tally in tallies])
                tallies[0][:] = tallies[1][:] = 0.0
                if not np.isfinite(curves[-1]).all():
                    raise ValueError("Training diverged. Lower learning_rate_init.")
                show(curves[-1][0])
        maker.theta[:] = average
        self.generator_loss_curve_, self.discriminator_loss_curve_ = np.array(curves).T.tolist()

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """New samples, in the shape and units of X. The seed is by default the model's."""
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", numbers.Integral, min_val=1)
        latent = self._stack.graph.input.channels
        require_memory(8 * n_samples * (latent + 2 * math.prod(self._shape)), "So many samples")
        rng = np.random.default_rng(
            [seed_from(self.random_state if random_state is None else random_state), 4]
        )
        noise, ones = (
            rng.standard_normal((n_samples, latent), np.float32),
            np.ones(n_samples, np.int64),
        )
        feed = Runs(noise, noise, ones, VECTOR).feed(Scaler.identity(latent), self._stack.precision)
        standard = raw_predictions(self._stack, 1, feed, ones).reshape(n_samples, *self._shape)
        return self._ranges.apply(standard * self._units[1] + self._units[0])

    def _formula(self) -> StackFormula:
        centre, spread = np.tile(self._units, math.prod(self._shape[:-1]))
        with np.errstate(divide="ignore"):
            outputs = Scaler(np.array([centre, 1 / spread]))
        return StackFormula(
            self._stack, Scaler.identity(self._stack.graph.input.channels), outputs, "identity"
        )

    def _saved(self) -> dict[str, Any]:
        return (
            super()._saved()
            | saved_stack(self._stack, 1)
            | {
                "shape": list(self._shape),
                "units": self._units,
                **self._ranges.saved(),
                "iterations": self.n_iter_,
                "curves": np.array([self.generator_loss_curve_, self.discriminator_loss_curve_]),
            }
        )

    def _restore(self, fields: Fields) -> None:
        super()._restore(fields)
        self._stack, self._shape = restored_stack(fields), tuple(fields.take("shape", list))
        self._units, self.n_iter_ = (
            fields.array("units", 2, self._shape[-1]),
            fields.count("iterations"),
        )
        self.generator_loss_curve_, self.discriminator_loss_curve_ = fields.array(
            "curves", 2, None
        ).tolist()
        self._ranges = Ranges.restored(fields, self._shape[-1])
        graph = self._stack.graph
        if graph.input.form != VECTOR or math.prod(self._shape) != graph.output.channels:
            raise ValueError("shape or input disagrees with the generator")
