import pytest
from models import KINDS, takes
from sklearn.base import is_classifier


def fixture_over(kinds):
    @pytest.fixture(params=kinds, ids=lambda kind: kind.__name__)
    def each(request, backend):
        return request.param

    return each


kind = fixture_over(KINDS)
classifier = fixture_over([each for each in KINDS if is_classifier(each())])
regressor = fixture_over([each for each in KINDS if not is_classifier(each())])
descender = fixture_over([each for each in KINDS if takes(each, "batch_size")])
robust = fixture_over([each for each in KINDS if takes(each, "loss") and not is_classifier(each())])
