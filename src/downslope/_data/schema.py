"""What each column of a table holds, and the table read as numbers on that understanding."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from downslope._data.columns import (
    CATEGORY,
    DATE,
    DURATION,
    NUMBER,
    ArrayColumn,
    column_of,
    is_frame,
    some_rows,
)
from downslope._data.frames import check_names, holds_plain_numbers, plain_numbers
from downslope._data.reading import read_rows
from downslope._data.rows import Rows
from downslope._data.text import ISO_DATES, NUMERALS, READERS, kind_in_text, number_in
from downslope._fields import Fields
from downslope._memory import Array, require_memory

MOST_LEVELS, FEW_LEVELS = 255, 16
PLAIN_LEVELS = (str, int, float, bool)
CHUNK_CELLS, CHUNK_ROWS = 2**21, 4096


@dataclass(frozen=True)
class Schema:
    """A category is read as its level's number. A level that is not listed is missing."""

    columns: int
    levels: dict[int, list[Any]]  # of each category column, in order of name
    others: dict[int, str]  # the columns of dates, durations, or numbers or dates in text

    @classmethod
    def of(cls, table: Any, columns: int, declared: set[int], most: int, drops_lone: bool) -> Self:
        """With `drops_lone`, a column of many levels keeps only those that it has twice or more."""
        levels, others = {}, dict[int, str]()
        is_numeric = isinstance(table, Rows) or holds_plain_numbers(table)
        for j in sorted(declared) if is_numeric else range(columns):
            with _naming(table, j):
                column = column_of(table, j)
                kind = CATEGORY if j in declared else column.kind()
                if kind == CATEGORY:
                    places, names = _named_levels(column)
                    is_meant = j in declared or column.is_declared()
                    if is_meant or not (found := kind_in_text(names, len(places))):
                        levels[j] = _commonest(places, names, most, drops_lone)
                        continue
                    kind = found
                others |= {} if kind == NUMBER else {j: kind}
        return cls(columns, levels, others)

    @property
    def is_numeric(self) -> bool:
        return not (self.levels or self.others)

    def holds_dates(self, j: int) -> bool:
        return self.others.get(j) in (DATE, ISO_DATES)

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
            kind, expected = column.kind(), self.others.get(j, NUMBER)
            if kind == expected or (kind, expected) in ((NUMBER, NUMERALS), (DATE, ISO_DATES)):
                return column.numbers() if kind == NUMBER else column.times()
            places, values = column.factorize()
            is_numeric = expected == NUMBER and all(type(value) in (int, float) for value in values)
            read = READERS.get(ISO_DATES if expected == DATE else expected, number_in)
            numbers = np.array([*map(read, values), np.nan])
            is_text = kind == CATEGORY and (expected in READERS or not np.isnan(numbers[:-1]).any())
            if values and not is_numeric and not (is_text and expected != DURATION):
                raise TypeError(f"it held a {expected} in fit, and now holds {values[0]!r}")
            return np.asarray(numbers[places])

    def saved(self) -> dict[str, Any]:
        return {"levels": self.levels, "column_kinds": self.others}

    @classmethod
    def restored(cls, fields: Fields, columns: int, most: int) -> Self:
        levels, others = fields.take("levels", dict), fields.take("column_kinds", dict)
        if not all(type(j) is int and 0 <= j < columns for j in [*levels, *others]):
            raise ValueError("levels or column_kinds names a column that is not there")
        for names in levels.values():
            if len(names) > most or not all(type(name) in PLAIN_LEVELS for name in names):
                raise ValueError("levels must be short lists of text and numbers")
        if not all(kind in (DATE, DURATION, *READERS) for kind in others.values()):
            raise ValueError("column_kinds has an unknown kind")
        return cls(columns, levels, others)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns, self.levels, self.others)


@contextlib.contextmanager
def _naming(table: Any, j: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, OverflowError) as error:
        name = j if isinstance(table, Rows | np.ndarray) else table.columns[j]
        raise ValueError(f"Column {name!r} of X cannot be read: {error}.") from error


def _named_levels(column: ArrayColumn) -> tuple[Array, list[Any]]:
    """As `factorize`, with values that can be saved."""
    if column.kind() in (DATE, DURATION):
        column = ArrayColumn(column.times())
    places, values = column.factorize()
    plain = (value.item() if isinstance(value, np.number | np.bool_) else value for value in values)
    return places, [value if type(value) in PLAIN_LEVELS else str(value) for value in plain]


def _commonest(places: Array, names: list[Any], most: int, drops_lone: bool) -> list[Any]:
    counts = np.bincount(places + 1, minlength=len(names) + 1)[1:]
    common = np.flatnonzero(counts > (drops_lone and len(names) > FEW_LEVELS)).tolist()
    by_name = np.array(sorted(common, key=lambda i: (type(names[i]) is str, names[i])), np.intp)
    kept = np.argsort(-counts[by_name], kind="stable")[:most]
    return [names[i] for i in by_name[np.sort(kept)]]


def _spelling(name: Any) -> str:
    """The same for a level that has been through a text file, or through float32."""
    if type(name) is float and abs(name) < 1e30:
        return str(int(name) if name.is_integer() else np.float32(name))
    return str(name)


def _level_numbers(column: ArrayColumn, levels: list[Any]) -> Array:
    places, names = _named_levels(column)
    exact = {name: number for number, name in enumerate(levels)}
    numbers = np.array([*(exact.get(name, np.nan) for name in names), np.nan])
    if len(strangers := np.flatnonzero(np.isnan(numbers[:-1]))):
        loose = {_spelling(name): number for name, number in exact.items()}
        numbers[strangers] = [loose.get(_spelling(names[i]), np.nan) for i in strangers]
        forms = [{type(name) is str for name in some} for some in (names, levels)]
        if levels and np.isnan(numbers).all() and forms[0].isdisjoint(forms[1]):
            raise TypeError(f"it held levels like {levels[0]!r} in fit, and now holds {names[0]!r}")
    return np.asarray(numbers[places])


class SchemaRows(Rows):
    """Rows that become numbers only a column or a chunk at a time."""

    def __init__(self, table: Any, schema: Schema) -> None:
        self._table, self._schema = table, schema
        self.data = table.data if isinstance(table, Rows) else table
        self.size, self.columns = self.data.shape
        self.is_sparse = self.is_plain = False

    def column(self, number: int) -> Array:
        return self._schema.read(self._table, number)

    def some(self, picked: Array | None) -> Any:
        """Those rows of the table itself."""
        if picked is None:
            return self._table
        data = _safe_indexing(self.data, picked)
        return Rows(data) if isinstance(self._table, Rows) else data

    def plain(self) -> Rows:
        require_memory(8 * self.size * self.columns, "X as numbers")
        return Rows(np.concatenate([rows.data for _, rows in self.chunks()]))

    def chunks(self, grain: int = 1) -> Iterator[tuple[slice, Rows]]:
        return ((where, rows.plain()) for where, rows in self.parts(grain))

    def parts(self, grain: int = 1) -> Iterator[tuple[slice, Rows]]:
        step = max(CHUNK_ROWS, CHUNK_CELLS // self.columns) // grain * grain
        for first in range(0, self.size, step):
            where = slice(first, first + step)
            table = self._table if step >= self.size else some_rows(self._table, where)
            if self._schema.is_numeric and holds_plain_numbers(table):
                yield where, Rows(plain_numbers(table))
            else:
                by_column = [self._schema.read(table, j) for j in range(self.columns)]
                yield where, Rows(np.array(by_column, float).T)


def open_table(model: Any, X: Any, *, reset: bool) -> Any:
    """Check the names of X's columns. Give a table that may hold text as it is, and else Rows."""
    if type(X) is list and X and type(X[0]) in (list, tuple) and str in map(type, X[0]):
        X = np.array(X, object)
    if not is_frame(X):
        return read_rows(model, X, reset=reset, finite=False)
    if 0 in X.shape:
        raise ValueError(f"X has {X.shape[0]} samples and {X.shape[1]} features: it is empty.")
    check_names(model, X, reset)
    return X


def rows_under(schema: Schema, table: Any) -> Rows:
    if schema.is_numeric:
        if isinstance(table, Rows):
            return table
        if table.shape[0] <= CHUNK_ROWS and holds_plain_numbers(table):
            return Rows(plain_numbers(table))
    return SchemaRows(table, schema)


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
