import _thread
import contextlib
import gc
import os
import random
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import downslope
from downslope._descent import pacing
from downslope_kernels import backend as kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Workers inherit these. They fill the cores, so only tests that force threads have any."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child compiles all that it imports
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def require_cython():
    """The fallback may be missing only where it could not have been built."""
    if kernels.describe()["cython"].startswith("unavailable") and not shutil.which("c++"):
        pytest.skip("there is no compiler, so the Cython back end was not built")


@pytest.fixture(params=["numba", "cython"])
def backend(request):
    if request.param == "cython":
        require_cython()
    with downslope.config_context(backend=request.param):
        yield request.param


@pytest.fixture
def both_backends():
    require_cython()
    return "numba", "cython"


@pytest.fixture
def force_threads(monkeypatch):
    """Divide all work among this many threads, whatever the cores and whether or not it pays.

    Of more than two, a call may lose some, as it would to other programs.
    """
    luck = random.Random(0)

    def granted(wanted, now):
        return luck.choice([wanted, luck.randint(2, wanted)])

    class Fixed:
        def __init__(self, threads):
            self.most = threads

        def run(self, call, rounds):
            cut = rounds // self.most  # and end a call at an arbitrary round
            call(0, cut, self.most)
            call(cut, rounds, self.most)

    def force(threads):
        monkeypatch.setattr(pacing, "_remembered", lambda *_: Fixed(threads))
        monkeypatch.setattr(kernels, "thread_limit", lambda: threads)
        monkeypatch.setattr(kernels._crowd, "threads", granted)
        monkeypatch.setattr(kernels, "SECONDS_PER_THREAD", 1e-15)

    return force


@pytest.fixture
def ctrl_c():
    """A block that Ctrl-C interrupts after a moment, and that must let it through."""

    @contextlib.contextmanager
    def pressed():
        timer = threading.Timer(0.2, _thread.interrupt_main)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            try:
                yield
            finally:
                timer.cancel()

    # A shell starts its background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # Python drops an exception raised in a collector's callback, and Hypothesis installs one.
    gc.disable()
    yield pressed
    gc.enable()
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def shop():
    """A table as users have it, and a target that depends on each kind of column."""
    rng, rows = np.random.default_rng(0), 900
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows).round(2)),
            "town": rng.choice(np.array([*"abcdefg", None], object), rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(90, size=rows), "D"),
            "open": rng.random(rows) < 0.5,
        }
    )
    y = X["size"].fillna(3) + 4 * X.town.isin([*"bdg"]) + (X.day > "2020-02-10") + X.open
    return X, y.to_numpy()
