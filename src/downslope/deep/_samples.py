"""Rows, images, sequences and tokens in one form: each sample is a run of rows in one table."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from downslope._data.reading import read_rows
from downslope._data.rows import Rows
from downslope._data.sample import Sample
from downslope._data.scaling import Moments, Scaler, moments_of
from downslope._memory import ITEM_BYTES, Array, aligned_zeros, require_memory
from downslope.deep._graph import GRAIN, IMAGE, NEEDS, SEQUENCE, TOKENS, VECTOR, Tensor
from downslope_kernels.common.table import Table
from downslope_kernels.layers.ends import Items

CHUNK_CELLS = 2**16
NO_TABLE = Table(None, 0, 0, None, None, None, None, None)


class Feed(NamedTuple):
    """Samples, as the kernels take them."""

    table: Table
    items: Items

    def in_order(self, order: Array | None) -> Feed:
        return Feed(self.table, self.items._replace(order=order))


class Runs(Rows):
    """`size` counts samples, and `table` has a row for each of their steps or pixels."""

    def __init__(
        self, data: Any, table: Array, lengths: Array, form: str, breadth: int = 1
    ) -> None:
        self.data, self.rows, self.lengths = data, Rows(table), lengths
        self.size, self.columns = len(lengths), table.shape[1]
        self.starts = np.concatenate([[0], np.cumsum(lengths)])
        self.tensor = Tensor(form, int(lengths.max()) // breadth, breadth, self.columns)

    def feed(self, scaler: Scaler, precision: str, some: slice = slice(None)) -> Feed:
        """Kernels scale a table's rows as they read them. Pixels and steps are scaled here."""
        first, last, _ = some.indices(self.size)
        rows = self.rows
        if last - first < self.size:
            rows = Rows(rows.data[self.starts[first] : self.starts[last]])
        if self.tensor.form == VECTOR:
            rounded = scaler.rounded_for(precision)
            return Feed(rows.plain().table(scaler.scaling, None, rounded), Items(None, None, None))
        starts = self.starts[first : last + 1] - self.starts[first]
        return Feed(NO_TABLE, Items(scaled_cells(rows, scaler, precision), starts, None))


def scaled_cells(rows: Rows, scaler: Scaler, precision: str) -> Array:
    """Centred in float64 and then narrowed, so that a large offset costs no digits."""
    require_memory(rows.size * rows.columns * ITEM_BYTES[precision], f"A {precision} copy of X")
    cells = aligned_zeros(rows.size * rows.columns + GRAIN, precision)
    out, step = cells[:-GRAIN].reshape(rows.data.shape), CHUNK_CELLS // rows.columns + 1
    with np.errstate(over="ignore"):  # a row of no weight may hold anything
        for top in range(0, rows.size, step):
            some = rows.data[top : top + step]
            out[top : top + step] = scaler.apply(some.toarray() if rows.is_sparse else some)
    return cells


def read_runs(model: Any, X: Any, vocabulary: int | None, known: Tensor | None) -> Runs:
    """With `known`, X must have the form of that earlier input."""
    is_list = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype.kind == "O")
    parts = list(X) if is_list else []
    if any(map(np.ma.is_masked, [X, *parts])):
        raise ValueError("Input X has masked cells. Fill them in or drop their rows.")
    shapes = {np.shape(part) for part in parts}
    depth = 1 + max(map(len, shapes)) if shapes else len(getattr(X, "shape", "ab"))
    is_ragged = len(shapes) > 1 or bool(shapes and known and known.form == SEQUENCE)
    if vocabulary is not None:
        runs = _tokens(X, vocabulary, is_list)
    elif is_list and (depth == 3 or (depth == 2 and is_ragged and () not in shapes)):
        lengths, parts = (
            _lengths(parts),
            [np.asarray(part).reshape(len(part), -1) for part in parts if len(part)],
        )
        if len({part.shape[1] for part in parts}) > 1:
            raise ValueError(
                "Every sequence in X must be (steps, features), with the same features."
            )
        runs = Runs(X, _numbers(np.concatenate(parts)), lengths, SEQUENCE)
    elif depth == 4 and len(shapes) > 1:
        raise ValueError(f"The images in X must be of one size, not {sorted(shapes)[:2]}.")
    elif depth in (3, 4):
        array = np.asarray(parts or X)
        table, form = (
            _numbers(array.reshape(-1, array.shape[-1] or 1)),
            SEQUENCE if depth == 3 else IMAGE,
        )
        lengths = np.full(len(array), len(table) // len(array))
        runs = Runs(array, table, lengths, form, array.shape[2] if depth == 4 else 1)
    elif known is not None and known.form != VECTOR:
        raise ValueError(f"Each sample in X must be {known.form}, {NEEDS[known.form]}, as in fit.")
    else:
        rows = read_rows(model, X, reset=known is None)
        return Runs(rows.data, rows.data, np.ones(rows.size, np.int64), VECTOR)
    found = runs.tensor
    if known is None:
        model.n_features_in_ = runs.columns
        for name in "feature_names_in_", "_column_labels":
            vars(model).pop(name, None)
        if names := _names_in(X, is_list):
            model.feature_names_in_ = np.array(names, object)
    elif (names := _names_in(X, is_list)) and names != list(
        getattr(model, "feature_names_in_", names)
    ):
        raise ValueError("The columns of X must be the same, and in the same order, as in fit.")
    elif found != known._replace(height=known.height if known.form == IMAGE else found.height):
        raise ValueError(f"A sample in X has the shape {found.shape}, where fit had {known.shape}.")
    return runs


def _names_in(X: Any, is_list: bool) -> list[str]:
    """Of the features, if the sequences are tables."""
    found = {
        tuple(map(str, each.columns)) for each in (X if is_list else []) if hasattr(each, "columns")
    }
    if len(found) > 1:
        raise ValueError("The tables in X must have the same columns, in the same order.")
    return list(found.pop()) if found else []


def _numbers(table: Array) -> Array:
    return np.asarray(check_array(table, ensure_all_finite=False, input_name="X"))


def _lengths(parts: list[Array]) -> Array:
    lengths = np.array([len(part) for part in parts], np.int64)
    if not lengths.all():
        raise ValueError(f"Sequence {lengths.argmin()} of X is empty.")
    return lengths


def _tokens(X: Any, vocabulary: int, is_list: bool) -> Runs:
    parts: Any = [np.asarray(part) for part in X] if is_list else np.asarray(X)
    if not np.shape(parts[:1] if is_list else parts)[1:] or any(
        part.ndim != 1 for part in (parts if is_list else parts[:1])
    ):
        raise ValueError(
            "Before an Embedding, X must be (rows, steps) or a list of sequences of tokens."
        )
    lengths = _lengths(parts) if is_list else np.full(len(parts), parts.shape[1])
    table = _numbers((np.concatenate(parts) if is_list else parts).reshape(-1, 1))
    if (wrong := ~((table >= 0) & (table < vocabulary) & (table % 1 == 0))).any():
        raise ValueError(
            f"X has the token {table[wrong][0]}, and the Embedding takes 0 to {vocabulary - 1}."
        )
    return Runs(X if is_list else parts, table, lengths, TOKENS)


@dataclass(frozen=True)
class RunSample(Sample):
    """With a target for each step, `steps` holds those, and the samples' own are only blanks."""

    answers: Any = None  # each sample's rows of targets
    steps: Sample | None = None

    @property
    def runs(self) -> Runs:
        assert isinstance(self.rows, Runs)
        return self.rows

    def judged(self) -> Sample:
        if self.steps is None:
            return Sample(self.rows, self.targets, self.weights, self.weight_unit, self.picked)
        if self.picked is None:
            return self.steps
        counts, ends = self.answers[self.picked], np.cumsum(self.answers)[self.picked]
        return replace(
            self.steps, picked=np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())
        )

    def input_moments(self) -> Moments:
        weights = None if self.weights is None else self.weights.repeat(self.runs.lengths)
        return moments_of(self.runs.rows, weights, "X", self.weight_unit)
