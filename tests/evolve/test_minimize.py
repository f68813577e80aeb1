import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, OptimizeResult, rosen

from downslope.evolve import CMA, minimize


def bowl(x):
    return np.square(x - 1).sum()


def test_a_rotated_ellipsoid():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    scales = np.logspace(0, 6, 10)
    result = minimize(
        lambda x: scales @ (turn @ x) ** 2, np.ones(10), 1, target=1e-8, random_state=0
    )
    assert isinstance(result, OptimizeResult)
    assert (result.success, result.stop_reason) == (True, "target")
    assert result.nfev < 5000


@pytest.mark.parametrize(("unit", "floor"), [(1, 0), (1e-20, 0), (1, 7)])
def test_it_stops_by_itself_at_the_minimum_in_any_units(unit, floor):
    result = minimize(lambda x: floor + unit * rosen(x), np.zeros(4), 0.5, random_state=0)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)


def test_many_dimensions():
    scales = np.logspace(0, 3, 300)
    result = minimize(lambda x: scales @ x**2, np.ones(300), 1, target=1e-6, random_state=0)
    assert result.stop_reason == "target"
    assert result.nfev < 80_000


@pytest.mark.parametrize(
    "bounds", [(None, 0.5), (-2, 0.5), [(None, 0.5), (-1, 0.5)], Bounds([-9, -np.inf], 0.5)]
)
def test_no_point_leaves_the_bounds(bounds):
    seen = []
    result = minimize(lambda x: seen.append(x) or bowl(x), [0, 0], 2, bounds=bounds, random_state=0)
    assert np.max(seen) <= 0.5
    assert_allclose(result.x, 0.5, atol=1e-6)


def test_restarts_see_past_local_minima():
    def rastrigin(x):
        return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum()

    once, often = (
        minimize(rastrigin, np.full(5, 3), 3, restarts=n, target=1e-6, random_state=0)
        for n in (0, 8)
    )
    assert often.fun <= 1e-6 < 0.9 < once.fun


def test_nan_ranks_last_and_errors_get_through():
    result = minimize(
        lambda x: bowl(x) if x.min() > 0.5 else np.nan, np.zeros(3), 1, random_state=0
    )
    assert_allclose(result.x, 1, atol=1e-6)
    assert not minimize(lambda x: np.nan, [0], 1).success
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: 1 / 0, [0], 1)


def test_ask_and_tell_is_the_same_search():
    search = CMA([0, 0], 1, random_state=0)
    for _ in range(20):
        search.tell([bowl(x) for x in search.ask()])
    result = minimize(bowl, [0, 0], 1, max_evaluations=20 * search.population, random_state=0)
    assert_array_equal(result.x, search.x)
    assert (result.nit, result.success) == (20, False)
    assert minimize(bowl, [0, 0], 1, max_evaluations=7).nfev == 7
    with pytest.raises(ValueError, match="of an ask"):
        search.tell(np.zeros(search.population))


@pytest.mark.parametrize(
    ("x0", "sigma", "bounds", "cause"),
    [
        ([], 1, None, "x0"),
        ([0], 0, None, "sigma"),
        ([0], [1, 2], None, "sigma"),
        ([0], 1, (1, 2), "within"),
    ],
)
def test_a_bad_start_is_named(x0, sigma, bounds, cause):
    with pytest.raises(ValueError, match=cause):
        minimize(bowl, x0, sigma, bounds=bounds)


def test_a_value_may_be_an_array_of_one():
    assert minimize(lambda x: (x - 3) ** 2, [0], 1, random_state=0).x == pytest.approx([3])


def test_a_callback_does_not_hide_a_reached_target():
    result = minimize(bowl, [0, 0], 1, target=1e9, callback=lambda search: True, random_state=0)
    assert (result.stop_reason, result.success) == ("target", True)


def test_a_list_of_lows_is_not_taken_for_a_pair():
    with pytest.raises(ValueError, match=r"Bounds\(lows, highs\)"):
        minimize(bowl, [0, 0, 0], 1, bounds=([-1, -1, -1], [1, 1, 1]))
