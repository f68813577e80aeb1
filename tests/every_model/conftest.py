import pytest
from models import BLENDS, KINDS, takes
from sklearn.base import is_classifier

from downslope.tabular import _effort


def fixture_over(kinds):
    @pytest.fixture(params=kinds, ids=lambda kind: kind.__name__)
    def each(request, backend):
        return request.param

    return each


kind = fixture_over(KINDS)
single = fixture_over([each for each in KINDS if each not in BLENDS])
classifier = fixture_over([each for each in KINDS if is_classifier(each())])
regressor = fixture_over([each for each in KINDS if not is_classifier(each())])
descender = fixture_over([each for each in KINDS if takes(each, "batch_size")])
robust = fixture_over([each for each in KINDS if takes(each, "loss") and not is_classifier(each())])


@pytest.fixture(autouse=True)
def small_blends(monkeypatch):
    """These tests fit hundreds of times. tests/tabular has the real efforts."""
    network = _effort.NetworkEffort((16,), 0.1, 8, 1.0)
    monkeypatch.setitem(_effort.EFFORTS, "low", _effort.Effort(2, {"network": network}, 0.3, 0.01))
