"""The Cython back end: the modules that `setup.py` generated from the kernels."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from downslope_kernels.backend.sources import fingerprint, module_name, runnable_variants


@functools.cache
def module_for(family: str, precision: str) -> ModuleType:
    """The build for the best instruction set that this CPU has."""
    problem = "it was not built for this CPU; reinstall downslope where there is GCC or Clang"
    for variant in runnable_variants():
        try:
            module = importlib.import_module(module_name(family, precision, variant))
        except ModuleNotFoundError:
            continue
        if fingerprint() == module.FINGERPRINT:
            return module
        problem = "the kernels have changed since it was built; reinstall downslope"
    raise ImportError(problem)


def compiled(entry: Callable[..., Any], precision: str) -> Callable[..., Any]:
    family = entry.__module__.split(".")[1]
    function: Callable[..., Any] = getattr(module_for(family, precision), entry.__name__)
    return function
