"""How Numba and OpenMP can harm the program around them. Each script has a process of its own."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import downslope_kernels
from downslope import MLPRegressor

PRELUDE = """
import os, sys
import numpy as np

X = np.random.default_rng(0).normal(size=(20_000, 40))

def fit():
    from downslope import LinearRegression, MLPRegressor

    network = MLPRegressor(max_iter=1, tol=None, batch_size=512, random_state=0).fit(X, X[:, 0])
    return network.predict(X).tobytes() + LinearRegression().fit(X, X[:, 0]).coef_.tobytes()

def in_a_fork(work):
    if (child := os.fork()) == 0:
        os._exit(0 if work() else 1)
    assert os.waitpid(child, 0)[1] == 0

def shuffled():
    from downslope_kernels.backend import run
    from downslope_kernels.common.randomness import shuffle

    order = np.zeros(9, np.int64)
    run(shuffle, "float64", order, None, 9, 1, 0, 1)
    assert sorted(order) == list(range(9))
    return order.tolist()
"""
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")


def python(script, backend, **environment):
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=inherited
        | {"DOWNSLOPE_BACKEND": backend}
        | {k: str(v) for k, v in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@needs_fork
def test_a_fit_after_a_fork(backend):
    python("first = fit(); in_a_fork(lambda: fit() == first)", backend)


@needs_fork
def test_an_import_after_another_librarys_openmp_and_a_fork(backend):
    script = """
        import ctypes
        openmp = ctypes.CDLL("libgomp.so.1")
        openmp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)
        in_a_fork(fit)
    """
    python(script, backend)


@pytest.mark.parametrize("layer", ["workqueue", "default"])
def test_python_threads(backend, layer):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info
        import scipy.linalg

        def blas():
            return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

        before = blas()
        assert set(ThreadPoolExecutor(3).map(lambda _: fit(), range(9))) == {fit()}
        assert blas() == before
    """
    python(script, backend, NUMBA_THREADING_LAYER=layer)


def test_joblibs_three_back_ends(backend):
    script = """
        from joblib import parallel_config
        from sklearn.model_selection import cross_val_score
        from downslope import Ridge

        expected = cross_val_score(Ridge(), X, X[:, 0] ** 3, cv=2).tolist()
        for name in "multiprocessing", "threading", "loky":
            with parallel_config(name):
                scores = cross_val_score(Ridge(), X, X[:, 0] ** 3, cv=2, n_jobs=2)
            assert scores.tolist() == expected
    """
    python(script, backend)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"])
def test_limits_in_the_environment(name):
    script = "from downslope_kernels.backend import thread_limit; print(thread_limit())"
    assert python(script, "auto", **{name: 1}) == "1"


def test_the_program_keeps_its_settings(backend):
    script = """
        import multiprocessing, threading
        import numba, sklearn.base
        from threadpoolctl import threadpool_info, threadpool_limits
        from downslope import config_context
        from downslope_kernels.backend import thread_limit

        def counts():
            return {each["filepath"]: each["num_threads"] for each in threadpool_info()}

        with threadpool_limits(1, "openmp"):
            assert thread_limit() == 1
        threadpool_limits(7, "openmp")
        environment, before = dict(os.environ), counts()
        first = fit()
        assert os.environ == environment and before.items() <= counts().items()
        multiprocessing.set_start_method("spawn")

        def greedily():
            with config_context(threads=999):
                results.append(fit())

        results, worker = [], threading.Thread(target=greedily)
        worker.start(), worker.join()
        assert results == [first]
        numba.set_num_threads(1)
        assert thread_limit() == 1
    """
    python(script, backend)


def test_an_import_is_lazy_and_leaves_subnormals_alone(backend):
    script = """
        import downslope
        assert not {"numba", "sklearn"} & set(sys.modules)
        fit()
        assert sys.float_info.min / 4 > 0
    """
    python(script, backend)


def test_no_state_becomes_subnormal(backend):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[50:, 0] = 0  # this column goes quiet
    options = {"batch_size": 1, "shuffle": False, "standardize": False, "alpha": 0, "max_iter": 1}
    for solver in "adam", "sgd":
        model = MLPRegressor(hidden_layer_sizes=5, solver=solver, tol=None, **options).fit(
            X, X[:, 1]
        )
        state = np.abs(model._model.network.state)
        assert state[state > 0].min() >= np.finfo(np.float32).tiny


def test_cython_runs_without_numba(both_backends):
    python("sys.modules['numba'] = None; fit()", "auto")
    python("fit()", "auto", NUMBA_DISABLE_JIT=1)


def test_auto_compiles_only_what_has_run_long_enough(both_backends, tmp_path):
    script = "import downslope_kernels.backend as b; b.PATIENCE = {}; print(shuffled(), shuffled())"
    first = python(script.format(5), "auto", NUMBA_CACHE_DIR=tmp_path)
    assert not list(tmp_path.rglob("*.nbc"))
    assert python(script.format(0), "auto", NUMBA_CACHE_DIR=tmp_path) == first
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache(tmp_path, suffix):
    first = python("print(shuffled())", "numba", NUMBA_CACHE_DIR=tmp_path)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert python("print(shuffled())", "numba", NUMBA_CACHE_DIR=tmp_path) == first
    assert file.stat().st_size > 0


@pytest.fixture
def copied_kernels(tmp_path):
    source, skip = Path(downslope_kernels.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / source.name, ignore=skip)


def test_no_cache_can_be_written(copied_kernels, tmp_path):
    blocked = copied_kernels / "common" / "__pycache__"
    blocked.touch()  # a file, where a folder is needed
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked)
    python("shuffled()", "numba", PYTHONPATH=tmp_path, **places)
    assert not list(tmp_path.rglob("*.nbc"))


def test_an_edited_callee_is_never_run_stale(copied_kernels, tmp_path):
    script = "from downslope_kernels.backend import describe; print(shuffled(), describe())"
    python(script, "numba", PYTHONPATH=tmp_path)
    callee = copied_kernels / "common" / "examples.py"
    callee.write_text(callee.read_text().replace("return position if", "return 8 - position if"))
    order, facts = python(script, "auto", PYTHONPATH=tmp_path).split("]")
    assert eval(order + "]") == [8 - row for row in eval(python("print(shuffled())", "numba"))]
    assert "'cython': 'unavailable" in facts


def test_each_twin_and_precision_has_its_own_cache_files():
    from downslope_kernels.backend.jit import Variant
    from downslope_kernels.network.training import train

    variants = [Variant(train, kind, twin) for kind in ("float32", "float64") for twin in (0, 1)]
    assert len({each._dispatcher._cache._cache_file._index_path for each in variants}) == 4
