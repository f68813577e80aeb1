"""Plain values in one .npz file: a JSON header, and the arrays that it names."""

import ast
import contextlib
import functools
import json
import math
import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from downslope._memory import Array, require_memory

HEADER = "header"
# NumPy compiles each of these as Python, which would be a third of a small model's load.
NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': (?P<dtype>.{1,9999}?), "
    rb"'fortran_order': (?P<by_column>True|False), 'shape': \((?P<shape>[\d, ]{0,999})\), \} *\n",
    re.DOTALL,
)


def write_archive(path: Path, values: dict[str, Any]) -> None:
    """The file appears whole or not at all."""
    arrays: dict[str, Any] = {}
    header = json.dumps({name: _encoded(value, name, arrays) for name, value in values.items()})
    arrays[HEADER] = np.frombuffer(header.encode(), np.uint8)
    path = path.resolve()  # a link stays a link
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _encoded(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """JSON's own values stand for themselves, and any other is {kind: contents}."""

    def each(items: Any) -> list[Any]:
        return [_encoded(item, name, arrays) for item in items]

    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1:
        return {"objects": each(value)}
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        while name in arrays:
            name += "+"
        arrays[name] = np.asarray(value, order="C")
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.dtype) or value is np.float32 or value is np.float64:
        return np.dtype(value).name
    if type(value).__module__ == "downslope.layers":
        return {"layer": each([type(value).__name__, vars(value)])}
    if isinstance(value, np.random.RandomState):
        return {"random_state": each(value.get_state())}
    raise ValueError(
        f"{name} holds a {type(value).__name__}, which cannot be saved without pickle. "
        "Set it to a plain value first, or use joblib.dump."
    )


def read_archive(file: Any, check_header: Callable[[Any], None]) -> dict[str, Any]:
    """`check_header` sees the JSON before anything in it is trusted. Damage can raise any error."""
    with zipfile.ZipFile(file) as archive:
        require_memory(sum(member.file_size for member in archive.infolist()), "The file")
        header = json.loads(_array(archive, HEADER).tobytes())
        check_header(header)
        unread = {name.removesuffix(".npy") for name in archive.namelist()}

        def decoded(value: Any) -> Any:
            if not isinstance(value, dict):
                return [decoded(item) for item in value] if isinstance(value, list) else value
            ((kind, contents),) = value.items()
            if kind not in ("array", "scalar"):
                return _MAKERS[kind](decoded(contents))
            unread.remove(contents)  # or a small header could ask for one array without end
            array = _array(archive, contents)
            return array if kind == "array" else array[()]

        return {name: decoded(value) for name, value in header.items()}


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """NumPy's reader would believe any shape, and stop short of the checksum if it is too small."""
    contents = archive.read(f"{name}.npy")
    if not (found := NPY_HEADER.match(contents)):
        raise ValueError(f"{name} is not an array in version 1.0 of NumPy's format")
    dtype = _dtype(found["dtype"])
    shape = [int(size) for size in found["shape"].replace(b",", b" ").split()]
    if math.prod(shape) * dtype.itemsize != len(contents) - found.end() or not dtype.itemsize:
        raise ValueError(f"the shape of {name} disagrees with its size")
    array = np.frombuffer(contents, dtype, offset=found.end())  # it refuses objects
    shaped = array.reshape(shape, order="F" if found["by_column"] == b"True" else "C")
    return shaped.astype(dtype.newbyteorder("="), order="C")


@functools.lru_cache
def _dtype(description: bytes) -> np.dtype:
    return np.lib.format.descr_to_dtype(ast.literal_eval(description.decode("latin1")))


def _random_state(state: list[Any]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):  # NumPy would read from wherever this points
        raise ValueError("random_state has a position outside its key")
    random = np.random.RandomState()
    random.set_state(tuple(state))
    return random


def _layer(described: list[Any]) -> Any:
    from downslope import layers

    name, settings = described
    if name not in layers.__all__:
        raise ValueError(f"this version has no layer called {name!r}")
    return getattr(layers, name)(**settings)


_MAKERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object),
    "random_state": _random_state,
    "layer": _layer,
}
