"""BLAS's idle threads spin, and so do ours. Between kernel calls they would fight for the cores."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_counts: list[list[int]] = []  # they are the whole process's, so the last fit to end restores them


@functools.cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    with _lock:
        _counts.append(_counts[0] if _counts else [x.get_num_threads() for x in _libraries()])
        _set([1] * len(_counts[0]))
    try:
        yield
    finally:
        with _lock:
            before = _counts.pop()
            if not _counts:
                _set(before)
