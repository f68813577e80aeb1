"""One way to read a column of a pandas table, a Polars table or an array."""

from typing import Any

import numpy as np

from downslope._data.frames import is_table
from downslope._data.rows import Rows
from downslope._memory import Array

NUMBER, DATE, DURATION, CATEGORY = "number", "date", "duration", "category"
# What pandas infers from a column of objects.
NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TIME_OBJECTS = dict.fromkeys(["date", "datetime", "datetime64"], DATE) | {"timedelta": DURATION}


def seconds(times: Array) -> Array:
    """Since 1970, or the length of a duration. A moment gives one number in any unit."""
    spans = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    whole = spans.astype("m8[s]")
    second = np.timedelta64(1, "s")
    return np.asarray(whole / second + (spans - whole) / second)


class ArrayColumn:
    def __init__(self, cells: Any) -> None:
        self._cells = cells

    def kind(self) -> str:
        return NUMBER

    def is_declared(self) -> bool:
        """Whether its type says that it is a category."""
        return str(self._cells.dtype).startswith(("category", "Categorical", "Enum"))

    def numbers(self) -> Array:
        """In float64, with NaN for a missing cell."""
        return np.asarray(self._cells)

    def times(self) -> Array:
        return self.numbers()

    def factorize(self) -> tuple[Array, list[Any]]:
        """Each cell's place among the distinct values, or -1 if it is missing; and those values."""
        values, places = np.unique(self._cells, return_inverse=True)
        return np.where(np.isnan(self._cells), -1, places), values[~np.isnan(values)].tolist()


class ObjectColumn(ArrayColumn):
    def kind(self) -> str:
        return CATEGORY if holds_text(self._cells) else NUMBER

    def numbers(self) -> Array:
        return np.array([np.nan if _is_missing(cell) else cell for cell in self._cells], float)

    def factorize(self) -> tuple[Array, list[Any]]:
        seen: dict[Any, int] = {}
        places = [
            -1 if _is_missing(cell) else seen.setdefault(cell, len(seen)) for cell in self._cells
        ]
        return np.array(places), list(seen)


class PandasColumn(ArrayColumn):
    def __init__(self, cells: Any) -> None:
        super().__init__(
            cells.dt.to_timestamp() if cells.dtype.name.startswith("period") else cells
        )

    def kind(self) -> str:
        from pandas.api.types import infer_dtype

        dtype = self._cells.dtype
        if dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if dtype.kind in "biuf":
            return NUMBER
        if dtype.kind in "mM":
            return DATE if dtype.kind == "M" else DURATION
        inferred = infer_dtype(self._cells)
        if inferred in NUMERIC_OBJECTS:
            return NUMBER
        return TIME_OBJECTS.get(inferred, CATEGORY)

    def numbers(self) -> Array:
        if isinstance(self._cells.dtype, np.dtype) and self._cells.dtype != object:
            return np.ascontiguousarray(self._cells.to_numpy(), np.float64)
        return np.ascontiguousarray(self._cells.to_numpy(np.float64, na_value=np.nan))

    def times(self) -> Array:
        import pandas

        if self.kind() == DURATION:
            return seconds(pandas.to_timedelta(self._cells).to_numpy())
        moments = pandas.to_datetime(self._cells, utc=True)
        return seconds(moments.dt.tz_localize(None).to_numpy())

    def factorize(self) -> tuple[Array, list[Any]]:
        places, values = self._cells.factorize()
        return places, values.tolist()


class PolarsColumn(ArrayColumn):
    def kind(self) -> str:
        import polars

        dtype = self._cells.dtype
        if dtype.is_nested():
            raise TypeError(f"it holds {dtype}")
        if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
            return NUMBER
        if dtype in (polars.Duration, polars.Time):
            return DURATION
        return DATE if dtype.is_temporal() else CATEGORY

    def numbers(self) -> Array:
        return np.ascontiguousarray(self._cells.cast(float).to_numpy())

    def times(self) -> Array:
        import polars

        if self._cells.dtype == polars.Time:
            return seconds(self._cells.cast(polars.Duration("ns")).to_numpy())
        return seconds(self._cells.to_numpy())

    def factorize(self) -> tuple[Array, list[Any]]:
        cells = self._cells.fill_nan(None) if self._cells.dtype.is_float() else self._cells
        values = cells.unique().drop_nulls()
        if values.is_empty():
            return np.full(len(cells), -1), []
        places = cells.replace_strict(values, np.arange(len(values)), default=-1)
        return places.to_numpy(), values.to_list()


def _is_missing(cell: Any) -> bool:
    same = cell == cell  # pandas.NA gives itself, which is neither true nor false
    return cell is None or not (isinstance(same, bool | np.bool_) and same)


def holds_text(objects: Array) -> bool:
    return any(issubclass(kind, str) for kind in set(map(type, objects.flat)))


def is_frame(X: Any) -> bool:
    if type(X) is np.ndarray:
        return X.dtype == object and X.ndim == 2 and holds_text(X)
    return is_table(X)


def column_of(table: Any, number: int) -> ArrayColumn:
    if isinstance(table, Rows):
        return ArrayColumn(table.column(number))
    if isinstance(table, np.ndarray):
        return ObjectColumn(table[:, number])
    if hasattr(table, "iloc"):
        return PandasColumn(table.iloc[:, number])
    return PolarsColumn(table.to_series(number))


def some_rows(table: Any, where: slice) -> Any:
    if isinstance(table, Rows):
        return Rows(table.data[where])
    return getattr(table, "iloc", table)[where]
