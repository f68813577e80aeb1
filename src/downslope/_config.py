"""Which back end runs the kernels, and on how many threads."""

import contextlib
import numbers
import platform
from collections.abc import Iterator
from importlib.metadata import version

from downslope import __version__
from downslope_kernels import backend as kernels


@contextlib.contextmanager
def config_context(*, backend: str | None = None, threads: int | None = None) -> Iterator[None]:
    """Change settings for the calling thread, within a `with` block. Neither changes a result.

    Parameters
    ----------
    backend : {"auto", "numba", "cython"}, optional
        The default is the DOWNSLOPE_BACKEND environment variable, or else "auto".
    threads : int, optional
        The most threads to use. The limits of the machine, OpenMP and Numba still hold.
    """
    if backend is not None and backend not in kernels.BACKENDS:
        raise ValueError(f"backend must be one of {kernels.BACKENDS}, not {backend!r}.")
    if threads is not None and (not isinstance(threads, numbers.Integral) or threads < 1):
        raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}.")
    outer = kernels.settings.get()
    limit = int(threads) if threads else outer.threads
    with kernels.settings.set(outer._replace(backend=backend or outer.backend, threads=limit)):
        yield


def show_config() -> None:
    """Print the settings, what each back end would run, and the versions that matter."""
    facts = {
        "downslope": __version__,
        "backend": kernels.settings.get().backend,
        **kernels.describe(),
        "threads": kernels.thread_limit(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    print("\n".join(f"{name:>12}: {fact}" for name, fact in facts.items()))


def warm_up(dtype: str = "float32") -> None:
    """Compile Numba's kernels into its disk cache now, so that no later fit waits for them.

    `dtype` is the precision of the networks to prepare for. Other models are always included.
    """
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    from downslope_kernels.network.prediction import predict

    kernels.compile_all(dtype, (predict, "float64"))  # that runs a tabular model's linear member
