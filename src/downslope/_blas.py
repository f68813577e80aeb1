"""BLAS's idle threads spin, and so do ours. Between kernel calls they would fight for the cores."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

FEWEST = 32  # BLAS keeps to one thread for so few parameters, and the limit takes 40 us to set

_lock = threading.Lock()  # the limit is the whole process's, so one fit at a time holds it


@functools.cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas(parameters: int) -> Iterator[None]:
    if parameters < FEWEST or not _lock.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _lock.release()
