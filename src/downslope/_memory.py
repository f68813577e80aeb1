"""Buffers for kernels, and the refusal of those that cannot fit."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.dialect import LINE_BYTES

Array = NDArray[Any]

ITEM_BYTES = {"float32": 4, "float64": 8, "int64": 8}
SURELY_FITS = 2**27
PAGE_BYTES = 4096  # between threads' buffers, or each core's prefetcher steals the other's lines


def lanes(precision: str) -> int:
    return LINE_BYTES // ITEM_BYTES[precision]


def round_up(count: int, grain: int) -> int:
    return -(-count // grain) * grain


def power_of_two_within(count: int) -> int:
    """The largest, and at least 1. So many parts divide evenly among most numbers of threads."""
    return 1 << (max(count, 1).bit_length() - 1)


def skewed(count: int, precision: str) -> int:
    """A stride of whole Lines. At a power of two, all rows would fight over a few cache sets."""
    lines = -(-count // lanes(precision))
    return (lines + (lines % 8 == 0)) * lanes(precision)


def require_memory(size: float, purpose: str) -> None:
    """Refuse at once what the system would grant lazily and then kill the process for."""
    if size > SURELY_FITS:
        import psutil

        free = psutil.virtual_memory().available
        if size > free:
            raise MemoryError(
                f"{purpose} needs {size / 2**30:,.1f} GiB of memory, "
                f"and {free / 2**30:,.1f} GiB is available."
            )


def empty_result(rows: int, width: int) -> Array:
    require_memory(8 * rows * width, "The result for X")
    return np.empty((rows, width))


def aligned_zeros(count: int, precision: str) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    return _aligned(np.zeros(count + lanes(precision), precision), count)


def scratch_zeros(threads: int, room: int, panel_start: int, precision: str) -> Array:
    """Each thread's room, zeroed but for its panel, which a small product would never touch."""
    count, panel_end = threads * room, panel_start + PANEL_LINES * lanes(precision)
    rooms = _aligned(np.empty(count + lanes(precision), precision), count).reshape(threads, room)
    rooms[:, :panel_start] = rooms[:, panel_end:] = 0.0
    return rooms.ravel()


def _aligned(spare: Array, count: int) -> Array:
    # NumPy's own `ctypes.data` takes four times as long.
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % LINE_BYTES // spare.itemsize
    return spare[skip : skip + count]
