import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope import config_context
from downslope.linear_model._secants import MEMORY, Secants


def filled(size, count):
    rng, secants = np.random.default_rng(0), Secants(size)
    moves = rng.normal(size=(count, size))
    changes = moves * rng.uniform(1, 9, size)
    changes[count // 2] *= -1  # this one bends the wrong way
    for move, change in zip(moves, changes, strict=True):
        secants.add(move, change)
    return secants, moves[-MEMORY:], changes[-MEMORY:], rng.normal(size=(1, size))


@pytest.mark.parametrize("share_free", [1.0, 0.6])
@pytest.mark.parametrize("count", [2, 5, MEMORY + 5])
def test_the_step_is_that_of_the_whole_bfgs_matrix(backend, count, share_free):
    secants, moves, changes, slope = filled(37, count)
    guess, free = np.linspace(1, 2, 37), np.arange(37) < 37 * share_free
    pairs = [(s, y) for s, y in zip(moves * free, changes * free, strict=True) if s @ y > 0]
    s, y = pairs[-1]
    inverse = np.diag(guess) * (s @ y) / (y @ (guess * y))
    for s, y in pairs:
        turn = np.eye(37) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    secants = secants if free.all() else secants.within(free)
    assert_allclose(secants.step(slope, lambda v: guess * v), -slope @ inverse, atol=1e-13)


def test_threads_change_no_bit_of_a_long_step(both_backends, force_threads):
    steps = set()
    for backend in both_backends:
        for threads in 1, 2, 5:
            force_threads(threads)
            secants, _, _, slope = filled(140_003, 4)
            with config_context(backend=backend):
                steps.add(secants.step(slope, lambda v: v).tobytes())
    assert len(steps) == 1
