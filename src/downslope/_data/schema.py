"""What each column of a table holds, and the table read as numbers on that understanding."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from downslope._data.columns import (
    CATEGORY,
    NUMBER,
    TIME,
    ArrayColumn,
    column_of,
    is_frame,
    some_rows,
)
from downslope._data.rows import Rows, check_column_labels, read_rows
from downslope._memory import Array, require_memory
from downslope._saving.fields import Fields

MOST_LEVELS = 255
PLAIN_LEVELS = (str, int, float, bool)
CHUNK_CELLS, CHUNK_ROWS = 2**21, 4096


@dataclass(frozen=True)
class Schema:
    """A category is read as its level's number. A level that is not listed is missing."""

    columns: int
    levels: dict[int, list[Any]]  # of each category column, in order of name
    times: list[int]  # the columns of dates and durations, which are read as seconds

    @classmethod
    def of(cls, table: Any, columns: int, declared: set[int]) -> Self:
        levels, times = {}, []
        for j in sorted(declared) if isinstance(table, Rows) else range(columns):
            with _naming(table, j):
                column = column_of(table, j)
                kind = CATEGORY if j in declared else column.kind()
                if kind == CATEGORY:
                    levels[j] = _commonest_levels(column)
                elif kind == TIME:
                    times.append(j)
        return cls(columns, levels, times)

    @cached_property
    def categorical(self) -> Array:
        mask = np.zeros(self.columns, bool)
        mask[list(self.levels)] = True
        return mask

    def read(self, table: Any, j: int) -> Array:
        with _naming(table, j):
            column = column_of(table, j)
            if j in self.levels:
                return _level_numbers(column, self.levels[j])
            kind, expected = column.kind(), TIME if j in self.times else NUMBER
            if kind == expected or isinstance(table, Rows):
                return column.times() if kind == TIME else column.numbers()
            places, values = column.factorize()
            if values and (expected == TIME or not all(type(v) in (int, float) for v in values)):
                raise TypeError(f"it held a {expected} in fit, and now holds {values[0]!r}")
            return np.asarray(np.array([*values, np.nan])[places])

    def saved(self) -> dict[str, Any]:
        return {"levels": self.levels, "time_columns": self.times}

    @classmethod
    def restored(cls, fields: Fields, columns: int) -> Self:
        levels, times = fields.take("levels", dict), fields.take("time_columns", list)
        if not all(type(j) is int and 0 <= j < columns for j in [*levels, *times]):
            raise ValueError("levels or time_columns names a column that is not there")
        for names in levels.values():
            if len(names) > MOST_LEVELS or not all(type(name) in PLAIN_LEVELS for name in names):
                raise ValueError("levels must be short lists of text and numbers")
        return cls(columns, levels, times)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns, self.levels, self.times)


@contextlib.contextmanager
def _naming(table: Any, j: int) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        name = j if isinstance(table, Rows) else table.columns[j]
        raise ValueError(f"Column {name!r} of X cannot be read: {error}.") from error


def _names(values: list[Any]) -> list[Any]:
    plain = (value.item() if isinstance(value, np.number | np.bool_) else value for value in values)
    return [value if type(value) in PLAIN_LEVELS else str(value) for value in plain]


def _commonest_levels(column: ArrayColumn) -> list[Any]:
    places, values = column.factorize()
    names, counts = _names(values), np.bincount(places + 1, minlength=len(values) + 1)[1:]
    by_name = np.array(sorted(range(len(names)), key=lambda i: (type(names[i]) is str, names[i])))
    kept = np.argsort(-counts[by_name.astype(int)], kind="stable")[:MOST_LEVELS]
    return [names[i] for i in by_name[np.sort(kept)]]


def _level_numbers(column: ArrayColumn, levels: list[Any]) -> Array:
    places, values = column.factorize()
    names = _names(values)
    forms = [{type(name) is str for name in some} for some in (names, levels)]
    if names and levels and forms[0].isdisjoint(forms[1]):
        raise TypeError(f"it held levels like {levels[0]!r} in fit, and now holds {names[0]!r}")
    numbers = {name: number for number, name in enumerate(levels)}
    return np.asarray(np.array([*(numbers.get(name, np.nan) for name in names), np.nan])[places])


class SchemaRows(Rows):
    """Rows that become numbers only a column or a chunk at a time."""

    def __init__(self, table: Any, schema: Schema) -> None:
        self._table, self._schema = table, schema
        self.data = table.data if isinstance(table, Rows) else table
        self.size, self.columns = self.data.shape
        self.is_sparse = self.is_plain = False

    def column(self, number: int) -> Array:
        return self._schema.read(self._table, number)

    def plain(self) -> Rows:
        require_memory(8 * self.size * self.columns, "X as numbers")
        return Rows(np.concatenate([rows.data for _, rows in self.chunks()]))

    def chunks(self, grain: int = 1) -> Iterator[tuple[slice, Rows]]:
        step = max(CHUNK_ROWS, CHUNK_CELLS // self.columns) // grain * grain
        for first in range(0, self.size, step):
            where = slice(first, first + step)
            table = self._table if step >= self.size else some_rows(self._table, where)
            by_column = np.array([self._schema.read(table, j) for j in range(self.columns)], float)
            yield where, Rows(np.ascontiguousarray(by_column.T))


def open_table(model: Any, X: Any, *, reset: bool) -> Any:
    """Check the names of X's columns. Give a pandas or Polars table as it is, and else its Rows."""
    if type(X) is np.ndarray or not is_frame(X):
        return read_rows(model, X, reset=reset, finite=False)
    if 0 in X.shape:
        raise ValueError(f"X has {X.shape[0]} samples and {X.shape[1]} features: it is empty.")
    check_column_labels(model, X, reset)
    return validate_data(model, X, reset=reset, skip_check_array=True)


def rows_under(schema: Schema, table: Any) -> Rows:
    return table if isinstance(table, Rows) and not schema.levels else SchemaRows(table, schema)


def chosen_columns(model: Any, choice: Any, parameter: str) -> set[int]:
    """Columns that are given by name, by position or as a mask."""
    given, count = np.asarray(choice), model.n_features_in_
    if given.dtype == bool and given.shape == (count,):
        return set(np.flatnonzero(given).tolist())
    return {column_number(model, key, parameter) for key in given.ravel().tolist()}


def column_number(model: Any, key: Any, parameter: str) -> int:
    names = list(getattr(model, "feature_names_in_", ()))
    if key in names:
        return names.index(key)
    if type(key) is int and 0 <= key < model.n_features_in_:
        return key
    raise ValueError(f"{parameter} has {key!r}, which is not the name or position of a column.")
