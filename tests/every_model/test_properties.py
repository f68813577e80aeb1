import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from models import answers, quick, table
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from downslope import BayesianRidge, MultinomialNB

pytestmark = pytest.mark.filterwarnings("ignore:.*separable")
POWERS = st.integers(-12, 12)
SEEDS = st.integers(0, 1000)


@given(data=st.data(), rows=st.integers(80, 200), columns=st.integers(1, 9), seed=SEEDS)
def test_units_do_not_matter(kind, data, rows, columns, seed):
    if kind in (BayesianRidge, MultinomialNB):
        pytest.skip("Its prior or its counts are in the columns' units. See tests/bayes.")
    X, y = table(rows, columns, seed)
    scales = 10.0 ** data.draw(arrays(int, columns, elements=POWERS))
    other = (X + data.draw(arrays(int, columns, elements=st.integers(-(10**6), 10**6)))) * scales
    model = quick(kind, alpha=0.0, C=np.inf, dtype="float64")
    unit = 1 if is_classifier(model) else 10.0 ** data.draw(POWERS)
    expected = answers(model.fit(X, y), X)
    # The offset leaves the cells ten digits, and the logistic solver stops at a gradient of 1e-6.
    assert_allclose(answers(model.fit(other, y * unit), other) / unit, expected, atol=1e-5)


@given(data=st.data(), rows=st.integers(9, 60), columns=st.integers(1, 20), seed=SEEDS)
def test_a_weight_is_a_number_of_copies(single, data, rows, columns, seed):
    """Not in a blend, where copies may fall into different folds."""
    X, y = table(rows, columns, seed)
    weights = data.draw(arrays(int, rows, elements=st.integers(0, 4)))
    weights[np.unique(y, return_index=True)[1]] += 1
    whole = {"batch_size": "full", "bootstrap": False, "min_samples_leaf": 1}
    model = quick(single, early_stopping=False, dtype="float64", **whole)
    copied = answers(model.fit(X.repeat(weights, 0), y.repeat(weights)), X)
    assert_allclose(answers(model.fit(X, y, sample_weight=weights), X), copied, atol=1e-6)


def extremes(shape, bound):
    return arrays(float, shape, elements=st.floats(-bound, bound))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(data=st.data(), rows=st.integers(2, 40), columns=st.integers(1, 5))
def test_finite_input_never_gives_nan(kind, data, rows, columns):
    X, model = data.draw(extremes((rows, columns), 1e30)), quick(kind)
    X = np.abs(X) if get_tags(model).input_tags.positive_only else X
    y = np.arange(rows) % 3 if is_classifier(model) else data.draw(extremes(rows, 1e30))
    weights = 10.0 ** data.draw(arrays(int, rows, elements=POWERS))
    assert np.isfinite(answers(model.fit(X, y, sample_weight=weights), X)).all()
