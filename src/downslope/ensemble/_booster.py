"""Descent in function space: each round fits a tree to each output's slopes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope._data.narrowing import Narrowing
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._descent.plan import Progress, Vigil
from downslope._descent.watch import Watch
from downslope._memory import Array, aligned_zeros, require_memory, round_up
from downslope.ensemble._losses import BY_RANK, CURVED, CUSTOM, BoostedLoss, Ledger
from downslope.tree._bins import Bins
from downslope.tree._growth import LANES, Size, empty_tree
from downslope.tree._trees import Trees
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.losses import POISSON
from downslope_kernels.common.randomness import random_bits
from downslope_kernels.common.team import SEAT
from downslope_kernels.tree import nodes
from downslope_kernels.tree.boosted import STATE_CELLS, Boosted, Crew, Slopes, grow_boosted
from downslope_kernels.tree.histograms import Histograms, packing_of
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.panels import NO_COLUMN, count_bits_for, full_scale
from downslope_kernels.tree.rounds import TOTALS, advance, draw_rows
from downslope_kernels.tree.scan import VARIANCE, Rules
from downslope_kernels.tree.search import desk_size

POOL_BYTES, FEWEST_SLOTS, MOST_SLOTS = 2**23, 3, 256
MIN_CURVATURE = 1e-3  # of a leaf, where a row's is about 1
LONGEST_STEP = 3.0  # on a log scale; Newton's step is far too long where the loss is nearly flat
FLOPS_PER_CELL = 60


class Recipe(NamedTuple):
    rate: float
    size: Size
    min_share: float  # that a leaf must have of the curvature at the baseline
    l2: float  # in the user's units of weight
    max_bins: int
    max_features: int
    subsample: float
    signs: Array | None  # of the monotonic constraints
    categorical: Array
    seed: int


class Booster:
    def __init__(
        self,
        recipe: Recipe,
        loss: BoostedLoss,
        samples: tuple[Sample, Sample | None],
        starts: list[Array],
        done: int,
    ) -> None:
        """`starts` are each sample's raw predictions, (rows, outputs), after `done` rounds."""
        self._narrowing = narrowing = _columns_to_try(recipe, samples[0].rows)
        sample, validation = narrowing.samples(*samples)
        recipe = recipe._replace(
            max_features=min(recipe.max_features, sample.rows.columns),
            signs=None if recipe.signs is None else narrowing.narrow(recipe.signs),
            categorical=narrowing.narrow(recipe.categorical),
        )
        self._recipe, self._loss, self._done, self._size = recipe, loss, done, sample.size
        columns, blocks = sample.rows.columns, -(-sample.rows.columns // LANES)
        self._threads = threads_for((sample.size + 2 * MOST_CODES) * columns * FLOPS_PER_CELL)
        rows = sample.size + (validation.size if validation else 0)
        histograms = (FEWEST_SLOTS + self._threads) * blocks * MOST_CODES * LANES * 16
        require_memory(histograms + 24 * rows * (loss.outputs + 2), "Boosting")
        self._bins = Bins(sample, recipe.categorical, recipe.max_bins, validation)
        self._scale = _scale_of(sample) if loss.kind not in (*CURVED, CUSTOM) else 1.0
        self._raw = aligned_zeros(loss.outputs * round_up(rows + LANES, LANES), "float64")
        self._raw = self._raw.reshape(loss.outputs, -1)
        self._raw[:, :rows] = np.concatenate(starts).T / self._scale
        self._training = Ledger(loss, sample, self._raw, 0, self._scale, self._threads)
        self._validation = (
            None
            if validation is None
            else Ledger(loss, validation, self._raw, sample.size, self._scale, 1)
        )
        self._weight_unit = sample.weight_unit
        usual, unit = loss.usual_curvatures(sample), 1.0 / max(1.0, sample.weight_unit)
        floor = MIN_CURVATURE * unit * (usual if loss.kind == POISSON else 1.0)
        share = recipe.min_share * sample.weight * recipe.subsample
        self._min_curvatures = np.maximum(floor, usual * share * (1 - 1e-9)).tolist()
        self._job = self._buffers(blocks, self._training.curvatures[0] is not None)
        self._grown: list[tuple[Array, Array, float, float]] = []
        self.theta = np.zeros(1, int)  # the rounds to keep
        self.unit = self.loss if loss.kind != CUSTOM and not loss.is_for_labels else 1.0
        self.unit = self.unit if self.unit > 0 else 1.0

    @property
    def loss(self) -> float:
        return self._training.loss

    def validate(self) -> tuple[float, float] | None:
        return None if self._validation is None else (self._validation.loss, -self._validation.loss)

    def _buffers(self, blocks: int, has_weights: bool) -> Boosted:
        bins, shards, words = self._bins, self._threads, 1 + has_weights
        columns, rows = bins.cells.shape
        self._bag = max(1, round(self._recipe.subsample * self._size))
        tree, seating = empty_tree(self._recipe.size, bins, self._bag, 2 * shards)
        cuts = np.r_[
            np.arange(shards) * self._bag // shards,
            self._bag + np.arange(shards + 1) * (rows - self._bag) // shards,
        ]
        seating.runs[0] = np.c_[cuts[:-1], cuts[1:]]
        slot_words = blocks * MOST_CODES * words * LANES
        slots = min(POOL_BYTES // (8 * slot_words), tree.max_leaves + 1, MOST_SLOTS)
        slots = max(slots, FEWEST_SLOTS)
        by_block = np.zeros((blocks, self._size, LANES), np.uint8)
        for lane in range(LANES):
            cells = bins.cells[lane::LANES, : self._size]
            by_block[: len(cells), :, lane] = cells
        histograms = Histograms(
            aligned_zeros((slots + shards - 1) * slot_words, "int64"),
            blocks,
            np.maximum.reduceat(bins.counts, np.arange(0, columns, LANES)),
            by_block,
            self._size,
            columns,
            np.zeros(self._size * words, np.int64),
            count_bits_for(self._size),
            has_weights,
        )
        allowed = np.full((2, blocks * LANES), NO_COLUMN)
        allowed[:, :columns] = np.arange(columns)
        desk_room = desk_size(words, LANES) + 64 * LANES
        crew = Crew(
            np.arange(rows, dtype=np.int32),
            slots,
            np.zeros(slots, np.int64),
            self._recipe.max_features,
            allowed,
            np.zeros((blocks, 2, tree.stride)),
            aligned_zeros(shards * desk_room, "float64"),
            desk_room,
            aligned_zeros(STATE_CELLS, "int64"),
            aligned_zeros(shards * SEAT, "int64"),
        )
        return Boosted(tree, bins.codes, seating, histograms, crew)

    def boost(self, vigil: Vigil) -> Watch:
        with Watch(self, vigil, Progress(self._recipe.seed)) as watch:
            for _ in range(vigil.epochs):
                self._add_round()
                if reason := watch.record(self.loss):
                    watch.reason = reason
                    break
        return watch

    def _add_round(self) -> None:
        seed = random_bits(self._recipe.seed, self._done + len(self._grown) // self._loss.outputs)
        if self._bag < self._size:
            run(draw_rows, "float64", self._job.crew.start, self._size, self._bag, seed, 1)
        for output in range(self._loss.outputs):
            self._add_tree(output, random_bits(seed, -1 - output))
        self._training.update()
        if self._validation is not None:
            self._validation.update()
        if not math.isfinite(self.loss):
            raise ValueError(f"Boosting diverged. Lower learning_rate from {self._recipe.rate}.")
        self.theta += 1

    def _add_tree(self, output: int, seed: int) -> None:
        job, recipe, ledger = self._job, self._recipe, self._training
        size, squares, curvature = ledger.totals[TOTALS * output : TOTALS * (output + 1)]
        least = self._min_curvatures[output]
        if self._loss.kind == CUSTOM:
            if curvature == 0 and size > 0 and not self._grown:
                raise ValueError("loss returned no positive Hessian. If it has none, return ones.")
            if not self._loss.is_for_labels:
                least = least * curvature / self._size or least
        full = full_scale(packing_of(job.histograms))
        per_slope = full / max(size, 1e-200)
        per_curvature = full / max(curvature, least) if job.histograms.has_weights else 1.0
        l2 = min(recipe.l2 / self._weight_unit * per_curvature, 1e100)
        # What one free parameter would gain, were the slopes pure noise.
        chance = squares * per_slope * per_slope / (max(curvature, least) * per_curvature)
        least, noise = max(1.0, least * per_curvature), full * full * 1e-16
        limits = min(recipe.size.min_leaf, self._size), least, l2, noise, chance
        rules = Rules(VARIANCE, *limits, recipe.categorical, recipe.signs)
        slopes = Slopes(ledger.slopes[output], ledger.curvatures[output], per_slope, per_curvature)
        count = run(grow_boosted, "float64", *job, slopes, rules, seed, self._threads)
        table = job.tree.nodes[:count].copy()
        if self._loss.kind in BY_RANK:
            steps = recipe.rate * self._centres(table)
        else:
            steps = table[:, nodes.SUM] / np.maximum(table[:, nodes.WEIGHT] + l2, least)
            steps *= -recipe.rate * per_curvature / per_slope
        if self._loss.kind in CURVED:
            steps = steps.clip(-LONGEST_STEP, LONGEST_STEP)
        if recipe.signs is not None:
            _keep_monotonic(steps, table, recipe.signs)
        run(advance, "float64", self._raw[output], job.tree, job.seating, steps, self._threads)
        self._grown.append((table, steps, per_slope, per_curvature))

    def _centres(self, table: Array) -> Array:
        """Each leaf's best constant, and above the leaves their means."""
        ledger, seating = self._training, self._job.seating
        residuals = ledger.targets[: self._size] - ledger.raw[0]
        loss = self._loss._replace(setting=ledger.threshold)
        weights = ledger.curvatures[0]
        centres, runs = np.zeros(len(table)), seating.runs[: len(table), : self._threads].tolist()
        for node, left in reversed(list(enumerate(table[:, nodes.CHILD].astype(int).tolist()))):
            if left:
                counts = table[left : left + 2, nodes.WEIGHT]
                centres[node] = centres[left : left + 2] @ counts / counts.sum()
            else:
                rows = np.concatenate([seating.order[first:last] for first, last in runs[node]])
                centres[node] = loss.centre(
                    residuals[rows], None if weights is None else weights[rows]
                )
        return centres

    def trees(self) -> Trees:
        """Those of the rounds that are kept."""
        tables, steps, *scales = zip(
            *self._grown[: self.theta[0] * self._loss.outputs], strict=True
        )
        sizes = [len(table) for table in tables]
        per_slope, per_curvature = np.repeat(scales, sizes, 1)
        values = np.concatenate(steps)[:, None] * self._scale
        trees = Trees.from_table(np.concatenate(tables), values, sizes, self._recipe.categorical)
        columns, lows, highs = trees.cuts()
        is_cut = (highs > 0) & ~self._recipe.categorical[columns]
        gain_unit = self._training.loss_unit * self._weight_unit / 2
        return replace(
            trees,
            columns=np.where(trees.children > 0, self._narrowing.renumbered(columns), 0),
            thresholds=np.where(is_cut, self._bins.edges[columns, lows], np.inf),
            weights=trees.weights / per_curvature * self._weight_unit,
            impurities=np.zeros(len(values)),
            gains=trees.gains / per_slope * per_curvature / per_slope * gain_unit,
        )


def _columns_to_try(recipe: Recipe, rows: Rows) -> Narrowing:
    """Most words are too rare to fill a leaf. Leaving them out changes no tree, unless columns are
    drawn at random."""
    require_memory(16 * rows.columns, f"A model of {rows.columns:,} columns")
    if not rows.is_sparse or recipe.max_features < rows.columns:
        return Narrowing(rows.columns)
    stored = np.bincount(rows.data.indices, minlength=rows.columns)
    kept = np.flatnonzero(stored >= min(recipe.size.min_leaf, int(stored.max())))
    return Narrowing(rows.columns, kept if len(kept) < rows.columns else None)


def _scale_of(sample: Sample) -> float:
    """A power of two, so that it changes no digit."""
    spread = float(np.ptp(sample.pick(sample.targets)))
    return 2.0 ** max(math.frexp(spread)[1], -1000)


def _keep_monotonic(steps: Array, table: Array, signs: Array) -> None:
    """Keep all that is below a constrained split on its own side of the split's middle."""
    bounds = {0: (-math.inf, math.inf)}
    fields = table[:, [nodes.CHILD, nodes.COLUMN, nodes.HIGH]].astype(int).tolist()
    for node, (left, column, high_code) in enumerate(fields):
        low, high = bounds[node]
        steps[node] = min(max(steps[node], low), high)
        if left:
            middle = min(max((steps[left] + steps[left + 1]) / 2, low), high)
            sides = (low, middle), (middle, high)
            sign = int(signs[column]) if high_code else 0
            bounds[left], bounds[left + 1] = sides[::sign] if sign else ((low, high),) * 2
