"""What values each column of a GAN's samples may take."""

from typing import Any, NamedTuple, Self

import numpy as np

from downslope._data.rows import Rows
from downslope._fields import Fields
from downslope._memory import Array

REPEATS = 4  # a column whose values recur so often is rounded, and its samples should be too


class Ranges(NamedTuple):
    limits: Array  # (3, columns): the least value, the greatest, and 1 if all are whole
    values: list[Array]  # of each rounded column; empty for the others

    @classmethod
    def of(cls, rows: Rows) -> Self:
        seen = [np.unique(rows.column(j)) for j in range(rows.columns)]
        limits = np.array([(each[0], each[-1], (each == np.rint(each)).all()) for each in seen]).T
        return cls(
            limits, [each[: len(each) * (REPEATS * len(each) <= rows.size)] for each in seen]
        )

    def apply(self, drawn: Array) -> Array:
        drawn = np.where(self.limits[2], np.rint(drawn), drawn).clip(*self.limits[:2])
        for j, values in enumerate(self.values):
            if len(values):
                drawn[..., j] = values[
                    (values[:-1] / 2 + values[1:] / 2).searchsorted(drawn[..., j])
                ]
        return drawn

    def saved(self) -> dict[str, Any]:
        counts = np.array([len(each) for each in self.values], np.int64)
        return {
            "limits": self.limits,
            "values": np.concatenate(self.values),
            "value_counts": counts,
        }

    @classmethod
    def restored(cls, fields: Fields, columns: int) -> Self:
        counts = fields.array("value_counts", columns, dtype="int64")
        values = np.split(fields.array("values", int(counts.sum())), np.cumsum(counts)[:-1])
        return cls(fields.array("limits", 3, columns), values)
