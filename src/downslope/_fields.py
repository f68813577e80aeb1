"""What a file holds, handed out only in the types and shapes that are asked for."""

from typing import Any

import numpy as np


class Fields:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return self._values.get(name) is not None

    def under(self, prefix: str) -> Fields:
        """Those named `prefix.NAME`."""
        named = ((name.partition("."), value) for name, value in self._values.items())
        return Fields({rest: value for (first, _, rest), value in named if first == prefix})

    def take(self, name: str, *types: type | None) -> Any:
        if name not in self._values:
            raise ValueError(f"{name} is missing")
        value = self._values[name]
        if not any(value is None if kind is None else isinstance(value, kind) for kind in types):
            raise ValueError(f"{name} has the wrong type, {type(value).__name__}")
        return value

    def count(self, name: str, least: int = 0) -> int:
        value: int = self.take(name, int)
        if not least <= value < 2**62:
            raise ValueError(f"{name} is out of range, at {value}")
        return value

    def array(
        self, name: str, *shape: int | None, dtype: Any = "float64", finite: bool = True
    ) -> Any:
        """A size of None may be anything, and so may a `dtype` of None."""
        value = np.asarray(self.take(name, np.ndarray))
        sizes = zip(value.shape, shape, strict=False)
        if value.ndim != len(shape) or any(wanted not in (None, size) for size, wanted in sizes):
            raise ValueError(f"{name} has the shape {value.shape}, where {shape} is needed")
        if dtype is not None and value.dtype != dtype:
            raise ValueError(f"{name} is {value.dtype}, where {dtype} is needed")
        if dtype is not None and finite and not np.isfinite(value).all():
            raise ValueError(f"{name} holds NaN or infinity")
        return value
