"""X, y and the weights as lazy chunks of whole rows, and sums over such chunks."""

import functools
import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

FAN = 16  # results that one task combines


def blocks_of(data: Any) -> tuple[list[Delayed], list[float]]:
    """The blocks, and their rows: NaN where that is not yet known."""
    if isinstance(data, da.Array):
        whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
        return list(whole_rows.to_delayed().ravel()), list(whole_rows.chunks[0])
    if not hasattr(data, "to_delayed"):
        raise TypeError(f"X must be a Dask array or frame, not a {type(data).__name__}.")
    return list(data.to_delayed()), [math.nan] * data.npartitions


def paired_chunks(X: Any, y: Any, sample_weight: Any) -> list[Delayed]:
    """Each is a tuple of the three. Rows go together by position."""
    if y is None:
        raise ValueError("Fitting needs y, but it is None.")
    blocks, sizes = blocks_of(X)

    @functools.cache
    def known_sizes() -> tuple[Any, ...]:
        counted = [delayed(np.shape)(block)[0] for block in blocks]
        return tuple(dask.compute(*counted) if np.isnan(sizes).any() else sizes)

    def cut_like_x(data: Any, name: str) -> list[Any]:
        if data is None:
            return [None] * len(blocks)
        if hasattr(data, "to_dask_array"):
            if hasattr(X, "to_dask_array") and data.npartitions == X.npartitions:
                return blocks_of(data)[0]
            data = data.map_partitions(np.asarray)
        array = data if isinstance(data, da.Array) else da.from_array(np.asarray(data), -1)
        if np.isnan(array.shape[0]):
            array = array.copy().compute_chunk_sizes()
        if len(array) != sum(known_sizes()):
            raise ValueError(f"X has {sum(known_sizes())} rows, and {name} has {len(array)}.")
        pieces = array.rechunk({0: tuple(size for size in known_sizes() if size) or (0,)})
        filled = iter(blocks_of(pieces)[0])
        return [next(filled) if size else None for size in known_sizes()]

    columns = blocks, cut_like_x(y, "y"), cut_like_x(sample_weight, "sample_weight")
    return [delayed(_together)(*parts) for parts in zip(*columns, strict=True)]


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def combined(results: list[Delayed], combine: Callable[[Any, Any], Any]) -> Any:
    """Compute and fold them in a fixed order, so that the cluster cannot change a bit."""
    while len(results) > 1:
        groups = [results[first : first + FAN] for first in range(0, len(results), FAN)]
        results = [delayed(_fold)(combine, *group) for group in groups]
    return results[0].compute()


def _fold(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    """An empty chunk's result is None."""
    present = [result for result in results if result is not None]
    return functools.reduce(combine, present) if present else None
