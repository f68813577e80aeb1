"""Runs each benchmark once for each contender, and prints their rows per second side by side."""

import contextlib
from collections import defaultdict

import pytest

import downslope

BASELINE = "naive NumPy"
OURS = {"Numba": "numba", "Cython": "cython"}
rates = defaultdict(dict)


@pytest.fixture
def measure(benchmark, request):
    """Time `work`, which handles `rows` rows. The test must have a `contender` parameter."""
    parameters = dict(request.node.callspec.params)
    contender = parameters.pop("contender")
    benchmark.group = " ".join([request.node.originalname[5:], *map(str, parameters.values())])

    def timed(work, rows):
        ours = contender in OURS
        with (
            downslope.config_context(backend=OURS[contender]) if ours else contextlib.nullcontext()
        ):
            work()  # nobody pays for compiling
            result = benchmark(work)
        if benchmark.stats:
            rate = benchmark.extra_info["rows_per_second"] = rows / benchmark.stats["min"]
            rates[benchmark.group][contender] = rate
        return result

    return timed


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"rows per second, and the ratio to {BASELINE}")
    for group, contenders in rates.items():
        terminalreporter.line(group)
        for contender, rate in contenders.items():
            ratio = f"{rate / contenders[BASELINE]:8.2f}x" if BASELINE in contenders else ""
            terminalreporter.line(f"    {contender:14}{rate:16,.0f}{ratio}")
