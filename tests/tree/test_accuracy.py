"""Public tables as they come. bench/accuracy/trees.py has the comparison with peers."""

import public
import pytest

from downslope import HistGradientBoostingClassifier, RandomForestClassifier

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("seed", range(3))
def test_default_boosting_on_adult(data_folder, seed):
    model = HistGradientBoostingClassifier(random_state=seed).fit(*public.adult(data_folder))
    X, y = public.adult(data_folder, "test")
    complete = X.notna().all(axis=1)
    assert complete.sum() == 15_060
    assert 1 - model.score(X[complete], y[complete]) <= 0.135


@pytest.mark.parametrize("kind", [HistGradientBoostingClassifier, RandomForestClassifier])
def test_many_classes(data_folder, kind):
    X, y = public.letter(data_folder)
    assert kind(random_state=0).fit(X[:16000], y[:16000]).score(X[16000:], y[16000:]) > 0.96
