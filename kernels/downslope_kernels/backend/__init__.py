"""Runs kernels. No code outside this package knows which back end does it."""

import contextlib
import functools
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple

from downslope_kernels.backend import fallback, threads
from downslope_kernels.backend.crowding import Crowding
from downslope_kernels.backend.sources import FAMILIES, PACKAGE

Kernel = Callable[..., Any]

BACKENDS = ("auto", "numba", "cython")
PATIENCE = 5.0  # seconds in a kernel on Cython, after which compiling it is a small share
FLOPS_PER_SECOND = 2e11  # of one fast core; only rough guesses of time rest on it
SECONDS_PER_THREAD = 1e-5


class Settings(NamedTuple):
    backend: str
    threads: int | None


_FROM_ENVIRONMENT = Settings(os.environ.get("DOWNSLOPE_BACKEND") or "auto", None)
settings = ContextVar("downslope_settings", default=_FROM_ENVIRONMENT)
_crowd = Crowding()  # only the thread that holds the pool uses it


@functools.cache
def _jit() -> ModuleType:
    """Imported on demand: Numba is slow to load, and may be absent."""
    return importlib.import_module("downslope_kernels.backend.jit")


class _Auto:
    """Cython until the kernel has run long enough to be worth compiling, and then Numba."""

    def __init__(self, cython: Kernel, variant: Any) -> None:
        self._function, self._variant, self._spent = cython, variant, 0.0

    def __call__(self, *args: Any) -> Any:
        if self._variant is None:
            return self._function(*args)
        start = time.perf_counter()
        result = self._function(*args)
        self._spent += time.perf_counter() - start
        if self._spent > PATIENCE and (variant := self._variant) is not None:
            self._function, self._variant = variant.compile(), None
        return result


@functools.cache
def _load(entry: Kernel, precision: str, parallel: bool, backend: str) -> Kernel:
    if backend not in BACKENDS:
        raise ValueError(f"DOWNSLOPE_BACKEND must be one of {BACKENDS}, not {backend!r}.")
    cython, numba, problems = None, None, []
    if backend != "numba":
        try:
            cython = fallback.compiled(entry, precision)
        except ImportError as error:
            problems.append(f"The Cython back end cannot run: {error}.")
    if backend != "cython":
        try:
            numba = _jit().Variant(entry, precision, parallel)
        except ImportError as error:
            problems.append(f"The Numba back end cannot run: {error}.")
    if numba and (numba.is_cached or not cython):
        function: Kernel = numba.compile()
        return function
    if not cython:
        raise ImportError(" ".join(problems))
    return _Auto(cython, numba) if numba and numba.can_cache else cython


def run(entry: Kernel, precision: str, *args: Any) -> Any:
    """Call an entry. Its last argument, the threads, must not exceed `thread_limit()`.

    The entry may be given any lower number, and must then do the same work.
    """
    backend = settings.get().backend
    if args[-1] == 1:
        return _load(entry, precision, False, backend)(*args)
    if not threads.pool.acquire(blocking=False):
        return _load(entry, precision, False, backend)(*args[:-1], 1)
    try:
        start = time.perf_counter()
        count = _crowd.threads(args[-1], start)
        result = _load(entry, precision, count > 1, backend)(*args[:-1], count)
        _crowd.note_work(start, time.perf_counter())
        return result
    finally:
        threads.pool.release()


@contextlib.contextmanager
def without_compiling() -> Iterator[None]:
    """For work that has promised a time: "auto" keeps to Cython, if that was built."""
    chosen = settings.get()
    if chosen.backend == "auto":
        with contextlib.suppress(ImportError):
            fallback.module_for("common", "float64")
            chosen = chosen._replace(backend="cython")
    with settings.set(chosen):
        yield


def thread_limit() -> int:
    """The most threads that the calling thread may use now. This takes a few microseconds."""
    limit = threads.allowed_threads()
    if limit > 1 and "numba" in sys.modules:
        try:  # noqa: SIM105
            limit = min(limit, _jit().thread_limit())
        except ImportError:
            pass
    return min(limit, settings.get().threads or limit)


def threads_for(flops: float) -> int:
    """As many threads as would each have enough of this work to repay waking them."""
    worthwhile = int(flops / (FLOPS_PER_SECOND * SECONDS_PER_THREAD))
    return min(worthwhile, thread_limit()) if worthwhile > 1 else 1


def compile_all(precision: str, *further: tuple[Kernel, str]) -> None:
    """Fill Numba's cache with every entry, in this precision where there is a choice."""
    with contextlib.suppress(ImportError):  # with no Numba, there is nothing to compile
        wanted = [
            (entry, precision if precision in precisions else precisions[0])
            for family, precisions in FAMILIES.items()
            for entry in _entries(family)
        ]
        for entry, chosen in [*wanted, *further]:
            for parallel in {False, "prange" in entry.__code__.co_names}:
                _load(entry, chosen, parallel, "numba")
    _load.cache_clear()  # "auto" will now find them


def _entries(family: str) -> set[Kernel]:
    names = [path.stem for path in (PACKAGE / family).glob("[a-z]*.py")]
    modules = [importlib.import_module(f"{PACKAGE.name}.{family}.{name}") for name in names]
    return {
        item for module in modules for item in vars(module).values() if hasattr(item, "is_entry")
    }


def describe() -> dict[str, str]:
    """What each back end would run, or why it cannot."""
    probes = {
        "numba": lambda: _jit().VERSION,
        "cython": lambda: fallback.module_for("common", "float64").__name__.rpartition("_")[2],
    }
    found = {}
    for name, probe in probes.items():
        try:
            found[name] = probe()
        except ImportError as error:
            found[name] = f"unavailable: {error}"
    return found
