"""How many threads a kernel may use without harming the program around it."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

FORKED_WITHOUT_EXEC = 0x40  # a flag in field 9 of /proc/self/stat

# Held during a parallel call. Numba's workqueue aborts if two threads use it at once, and two
# teams would only fight over the cores.
pool = threading.Lock()


def _born_by_fork() -> bool:
    """Whether a fork came before this import. The parent may have used OpenMP all the same."""
    with contextlib.suppress(OSError):
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        return bool(int(fields[6]) & FORKED_WITHOUT_EXEC)
    return False


# OpenMP's threads do not survive a fork: a child that asks for them hangs or is killed.
_safe_pid = None if _born_by_fork() else os.getpid()


@functools.cache
def _openmp_runtimes() -> list[Any]:
    """Found once, since the search takes milliseconds. scikit-learn has loaded one by then."""
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


@functools.cache
def _standing_limit() -> int:
    """The cores, within affinity and quotas, and the environment, which OpenMP too reads once."""
    given = [
        os.environ.get(f"{name}_NUM_THREADS", "").partition(",")[0] for name in ("OMP", "NUMBA")
    ]
    return int(min([joblib.cpu_count(), *(int(text) for text in given if text.isdecimal())]))


def allowed_threads() -> int:
    """The standing limit, and any that threadpoolctl has set since."""
    if os.getpid() != _safe_pid:
        return 1
    limit = _standing_limit()
    for runtime in _openmp_runtimes():
        limit = min(limit, runtime.get_num_threads())
    return max(1, limit)


@contextlib.contextmanager
def openmp_counts_kept() -> Iterator[None]:
    """Numba resets the count of the OpenMP runtime that it may share with, say, PyTorch."""
    runtimes = ThreadpoolController().select(user_api="openmp").lib_controllers
    counts = [runtime.get_num_threads() for runtime in runtimes]
    try:
        yield
    finally:
        for runtime, count in zip(runtimes, counts, strict=True):
            runtime.set_num_threads(count)
