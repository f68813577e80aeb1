"""Prints the float32 operations per second that one core can do, in multiply-adds on registers."""

import time

import numpy as np

from downslope import config_context
from downslope_kernels.backend import run
from downslope_kernels.dialect import (
    STRIP_LINES,
    Floats,
    Lanes,
    entry,
    fma,
    inline,
    lanes,
    line_of,
    load_like,
    pair_of,
    store,
)


@inline
def chains(like: Lanes, numbers: Floats, rounds: int) -> int:
    """Twelve registers in all, so that no multiplier waits for a result."""
    x: Lanes = load_like(like, numbers, 0)
    a, b, c, d, e, f = x + 1.0, x + 2.0, x + 3.0, x + 4.0, x + 5.0, x + 6.0
    for _ in range(rounds):
        a, b, c = fma(x, x, a), fma(x, x, b), fma(x, x, c)
        d, e, f = fma(x, x, d), fma(x, x, e), fma(x, x, f)
    store(numbers, 32, a + b + c + d + e + f)
    return 12 * lanes(like) * rounds


@entry
def spin(numbers: Floats, rounds: int, threads: int) -> int:
    if STRIP_LINES > 1:
        return chains(pair_of(0.0), numbers, rounds)
    return chains(line_of(0.0), numbers, rounds)


def speed():
    start = time.perf_counter()
    return run(spin, "float32", np.ones(64, "f4"), 20_000_000, 1) / (time.perf_counter() - start)


if __name__ == "__main__":
    with config_context(backend="numba"):
        print(max(speed() for _ in range(20)))
