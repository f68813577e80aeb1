"""A sample whose rows lie on workers. It offers what the exact solvers ask of one at hand."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.base import is_classifier

from downslope._data.coordinates import Coordinates
from downslope._data.reading import read_rows
from downslope._data.sample import Sample, Shape
from downslope._data.scaling import Moments, Scaler
from downslope._data.targets import distinct, read_labels, read_numbers, read_weights
from downslope._memory import Array
from downslope.dask._chunks import combined
from downslope.linear_model._design import Design, Slopes, design_of
from downslope_kernels.common.losses import Loss

COLUMN_FACTS = "n_features_in_", "feature_names_in_", "_column_labels"
ROUND_TRIP_COST = 5e9  # of a pass through the scheduler, in the units of a design's costs


class Survey(NamedTuple):
    facts: dict[str, Any]  # what the model records about the columns
    size: int
    shape: Shape
    labels: Array | None  # those with any weight, if each row has one
    totals: Array  # their weights

    def merged(self, other: Survey) -> Survey:
        if repr(self.facts) != repr(other.facts) or self.shape[:2] != other.shape[:2]:
            raise ValueError("Every chunk of X, and of y, must have the same columns.")
        labels, totals = None, self.totals
        if self.labels is not None and other.labels is not None:
            labels, codes = distinct(np.concatenate([self.labels, other.labels]))
            totals = np.bincount(codes, np.concatenate([self.totals, other.totals]))
        shape = self.shape._replace(cells=self.shape.cells + other.shape.cells)
        return Survey(self.facts, self.size + other.size, shape, labels, totals)


def _is_void(chunk: tuple[Any, Any, Any]) -> bool:
    X, y, weights = chunk
    if X.shape[0] == 0 and y is not None and len(y):
        raise ValueError("X and y must be cut into chunks at the same rows.")
    return bool(X.shape[0] == 0 or (weights is not None and not np.asarray(weights).any()))


def _survey(model: Any, chunk: tuple[Any, Any, Any], resumes: bool) -> Survey | None:
    if _is_void(chunk):
        return None
    model = copy.copy(model)
    rows = read_rows(model, chunk[0], reset=not resumes)
    weights, labels, totals = read_weights(chunk[2], rows.size), None, np.empty(0)
    if not is_classifier(model):
        y = read_numbers(chunk[1], rows.size)
    elif (y := read_labels(chunk[1], rows.size, several=model._takes_several_labels)).ndim == 1:
        labels, codes = distinct(y)
        totals = np.bincount(codes, weights).astype(float)
        labels, totals = labels[totals > 0], totals[totals > 0]
    facts = {name: value for name, value in vars(model).items() if name in COLUMN_FACTS}
    shape = Shape(rows.columns, y.size // rows.size, rows.cells, rows.is_sparse)
    return Survey(
        facts,
        rows.size if weights is None else int(np.count_nonzero(weights)),
        shape,
        labels,
        totals,
    )


def _sample(
    reader: Any, factors: dict[Any, float] | None, chunk: tuple[Any, Any, Any]
) -> Sample | None:
    """Class weights join the rows' own here, since they may leave a whole chunk with none."""
    if _is_void(chunk):
        return None
    X, y, weights = chunk
    if factors is not None:
        labels, codes = distinct(read_labels(y, X.shape[0], several=False))
        of_rows = np.array([factors.get(label, 0.0) for label in labels.tolist()])[codes]
        weights = of_rows if weights is None else of_rows * read_weights(weights, len(codes))
    return None if _is_void((X, y, weights)) else reader._read_validation(X, y, weights).plain()


def _applied(action: Callable[[Sample], Any], sample: Sample | None) -> Any:
    return None if sample is None else action(sample)


def _moments(reader: Any, sample: Sample) -> list[Moments]:
    targets = reader._target_moments(sample)
    return [sample.input_moments(), *([targets] if targets else [])]


@dataclass(frozen=True)
class SpreadSample:
    samples: list[Delayed]  # each a Sample, or None; they are read again in every pass
    size: int
    shape: Shape
    moments: list[Moments]  # of the columns and then, for a regressor, the targets
    totals: Array

    @classmethod
    def surveyed(cls, model: Any, chunks: list[Delayed], resumes: bool) -> Self:
        """Two passes. `model` learns its columns and classes from them."""
        reader = copy.copy(model)
        vars(reader).update(callback=None, scoring=None)
        shared = delayed(reader, traverse=False)
        survey = combined(
            [delayed(_survey)(shared, chunk, resumes) for chunk in chunks], Survey.merged
        )
        if survey is None:
            raise ValueError("X has no rows with any weight, so there is nothing to learn from.")
        for name in COLUMN_FACTS:
            vars(model).pop(name, None)
        vars(model).update(survey.facts)
        factors, totals = (
            _learn_classes(model, survey, resumes)
            if is_classifier(model)
            else (None, survey.totals)
        )
        reader = copy.copy(model)
        vars(reader).update(callback=None, scoring=None, _class_factors=None)
        read = delayed(partial(_sample, reader, factors), traverse=False)
        spread = cls([read(chunk) for chunk in chunks], survey.size, survey.shape, [], totals)
        moments = spread.over_chunks(
            partial(_moments, reader),
            lambda a, b: list(map(Moments.merged, a, b, strict=True)),
        )
        return replace(spread, moments=moments)

    def over_chunks(
        self, action: Callable[[Sample], Any], combine: Callable[[Any, Any], Any]
    ) -> Any:
        shared = delayed(action, traverse=False)
        return combined([delayed(_applied)(shared, sample) for sample in self.samples], combine)

    @property
    def given_weight(self) -> float:
        return self.moments[0].weight

    def input_moments(self) -> Moments:
        return self.moments[0]

    def target_moments(self) -> Moments:
        return self.moments[1]

    def class_totals(self) -> Array:
        return self.totals

    def only_targets(self, which: list[int]) -> Self:
        select, old = partial(Sample.only_targets, which=which), self.moments[1]
        return replace(
            self,
            samples=[delayed(_applied)(select, sample) for sample in self.samples],
            shape=self.shape._replace(targets=len(which)),
            moments=[self.moments[0], Moments(old.weight, old.mean[which], old.spread[which])],
        )


def _learn_classes(
    model: Any, survey: Survey, resumes: bool
) -> tuple[dict[Any, float] | None, Array]:
    """The weight of each class, and their totals with it."""
    if survey.labels is None:
        if model.class_weight is not None:
            raise ValueError("class_weight needs one label for each row. Use sample_weight.")
        model.classes_, model._multilabel = np.arange(survey.shape.targets), True
        return None, survey.totals
    # One row for each class, weighing as much as all of its rows, teaches the model the same.
    reader, stand_in = copy.copy(model), np.zeros((len(survey.labels), 1))
    for name in COLUMN_FACTS:
        vars(reader).pop(name, None)
    reader.n_features_in_ = 1
    sample = reader._read(stand_in, survey.labels, survey.totals, reset=not resumes)
    model.classes_, model._multilabel = reader.classes_, False
    model._class_factors = factors = reader._class_factors
    named = None if factors is None else dict(zip(model.classes_.tolist(), factors, strict=True))
    return named, sample.class_totals()


def _weighted_pass(
    arguments: tuple[Any, ...], action: Callable[[Design], Any], sample: Sample
) -> Any:
    return sample.given_weight, action(Design(sample, *arguments))


def _mean(a: tuple[float, Any], b: tuple[float, Any]) -> tuple[float, Any]:
    weight = a[0] + b[0]
    return weight, a[0] / weight * a[1] + b[0] / weight * b[1]


def _stacked(a: tuple[float, Array], b: tuple[float, Array]) -> tuple[float, Any]:
    weight = a[0] + b[0]
    rows = [math.sqrt(part / weight) * upper for part, upper in (a, b)]
    return weight, np.linalg.qr(np.vstack(rows), mode="r")


class SpreadDesign(Coordinates):
    """Each pass of a `Design`, made on every chunk and combined."""

    def __init__(
        self, sample: SpreadSample, scaler: Scaler, intercept: bool, outputs: Scaler | None = None
    ) -> None:
        super().__init__(scaler, intercept)
        self.sample, self.size, self._arguments = sample, sample.size, (scaler, intercept, outputs)

    def _pass(self, action: Callable[[Design], Any], combine: Callable[..., Any] = _mean) -> Any:
        return self.sample.over_chunks(partial(_weighted_pass, self._arguments, action), combine)[1]

    def pass_cost(self, outputs: int) -> float:
        """Chunks are mostly read from disk, so a pass costs far more than its arithmetic."""
        return ROUND_TRIP_COST + 1000.0 * self.sample.shape.cells

    def gram_cost(self, factors: int) -> float:
        stored = self.sample.shape.cells / self.size + 1
        return (factors * stored) ** 2 * (30 if self.sample.shape.is_sparse else 1)

    def slopes(self, loss: Loss) -> Slopes:
        def at(theta: Array) -> tuple[float, Array]:
            both = self._pass(lambda design: np.append(*design.slopes(loss)(theta)))
            return float(both[0]), both[1:].reshape(theta.shape)

        return at

    def _sampled_pass(
        self, action: Callable[..., Any], theta: Array, count: int, *more: Loss
    ) -> Any:
        """Each chunk draws its share of `count` rows."""
        share = count / self.size
        return self._pass(
            lambda design: action(design, theta, math.ceil(share * design.size), *more)
        )

    def hessian(self, theta: Array, count: int, loss: Loss) -> Any:
        return self._sampled_pass(Design.hessian, theta, count, loss)

    def class_hessians(self, theta: Array, count: int) -> Any:
        return self._sampled_pass(Design.class_hessians, theta, count)

    def normal_equations(self) -> Any:
        return self._pass(Design.normal_equations)

    def exact_gradient(self, coefs: Array, intercept: float, target: int) -> Any:
        return self._pass(lambda design: design.exact_gradient(coefs, intercept, target))

    def mean_square(self, theta: Array) -> Any:
        return self._pass(lambda design: design.mean_square(theta))

    def largest_prediction(self, theta: Array) -> Any:
        return self._pass(
            lambda design: design.largest_prediction(theta), lambda a, b: (0, max(a[1], b[1]))
        )

    def triangle(self) -> Any:
        return self._pass(Design.triangle, _stacked)


design_of.register(SpreadSample, SpreadDesign)  # type: ignore[arg-type]
