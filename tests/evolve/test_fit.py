import numpy as np
import pytest
from models import make, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import get_scorer

import downslope
from downslope import evolve
from downslope.evolve._genomes import LinearGenome, NetworkGenome
from downslope.evolve._stand_in import StandIn

rng = np.random.default_rng(0)
X, UNSEEN = 1e4 + 30 * rng.normal(size=(2, 4000, 3))
CHANCES = [expit((x[:, 0] - x[:, 1]) / 30 - 2) for x in (X, UNSEEN)]
y, TRUTH = (rng.random(4000) < p for p in CHANCES)


def gain(truth, found):
    return -np.mean(10 * (truth & ~found) + (~truth & found))


@pytest.mark.parametrize("kind", [downslope.LogisticRegression, downslope.MLPClassifier])
def test_a_cost_table_moves_the_boundary_to_its_best_place(backend, kind):
    model = make(kind, hidden_layer_sizes=8)
    assert evolve.fit(model, X, y, scoring=gain, generations=50, random_state=0) is model
    assert gain(TRUTH, model.predict(UNSEEN)) > 1.06 * gain(TRUTH, CHANCES[1] > 1 / 11)


def test_a_regressor_finds_the_midrange(backend):
    noise = np.random.default_rng(1).beta(1, 3, 500)
    model = downslope.LinearRegression().fit(X[:500], X[:500, 0] + noise)
    evolve.fit(model, X[:500], X[:500, 0] + noise, scoring="neg_max_error", random_state=0)
    assert np.abs(model.predict(X[:500]) - X[:500, 0] - noise).max() <= np.ptp(noise) / 2


@pytest.mark.parametrize(
    ("name", "scoring"),
    [
        ("LogisticRegression", "neg_log_loss"),
        ("SGDClassifier", "roc_auc_ovr"),
        ("MLPClassifier", "f1_macro"),
        ("MLPRegressor", "r2"),
        ("Ridge", "r2"),
        ("MLPClassifier", "average_precision"),
        ("MLPClassifier", lambda model, X, y: model.score(X, y)),
        ("SGDClassifier", lambda model, X, y: model.predict_log_proba(X).mean()),
    ],
)
@pytest.mark.parametrize("classes", [2, 4])
def test_a_member_scores_as_the_model_would(backend, name, scoring, classes):
    labels, scorer = (np.digitize(CHANCES[0], [0.1, 0.3]) + y) % classes, get_scorer(scoring)
    model = quick(getattr(downslope, name)).fit(X, labels)
    sample = model._read_validation(X, labels, None)
    genome = (NetworkGenome if "MLP" in name else LinearGenome)(model, sample)
    members = genome.start + genome.steps * np.random.default_rng(0).normal(
        size=(3, len(genome.steps))
    )
    found = scorer(StandIn(model).answering(X, genome.predict(members, sample.rows)[2]), X, labels)
    genome.install(members[2])
    assert_allclose(found, scorer(model, X, labels))


@pytest.mark.parametrize(
    ("scoring", "cause"),
    [
        (lambda model, X, y: -abs(model.coef_).sum(), "not its coef_"),
        (lambda model, X, y: model.score(UNSEEN, TRUTH), "the X that it is given"),
    ],
)
def test_a_scorer_that_would_see_no_change_is_refused(scoring, cause):
    with pytest.raises(ValueError, match=cause):
        evolve.fit(downslope.LogisticRegression(), X, y, scoring=scoring)


def test_a_failure_leaves_the_model_as_it_was():
    model = downslope.LogisticRegression().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="never gave a number"):
        evolve.fit(model, X, y, scoring=lambda truth, found: np.nan, generations=3)
    assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(TypeError, match="linear models and MLPs"):
        evolve.fit(downslope.GaussianNB(), X, y, scoring="f1")


def test_a_scorer_sees_the_modified_huber_probabilities():
    rng, seen = np.random.default_rng(0), []
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + rng.normal(size=200) > 0
    model = downslope.SGDClassifier("modified_huber", random_state=0).fit(X, y)

    def brier(model, X, y):
        seen.append(-np.square(model.predict_proba(X)[:, 1] - y).mean())
        return seen[-1]

    before = brier(model, X, y)
    evolve.fit(model, X, y, scoring=brier, random_state=0)
    assert before <= brier(model, X, y) == pytest.approx(max(seen[1:-1]))
