import numpy as np
from models import answers, quick, table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer


def test_the_bar_shows_both_losses(descender, capsys):
    X, y = table()
    quick(descender, verbose=True).fit(X, y, X_val=X, y_val=y)
    shown = capsys.readouterr().err
    assert "8/8" in shown
    assert "loss=" in shown
    assert "validation=" in shown


def test_a_callback_sees_each_epoch_and_may_stop(descender):
    (X, y), seen = table(), []

    def callback(model, epoch):
        seen.append((epoch, answers(model, X)))
        return epoch.number == 3

    model = quick(descender, callback=callback, early_stopping=False).fit(X, y)
    assert (model.stop_reason_, model.n_iter_) == ("callback", 3)
    assert [epoch.loss for epoch, _ in seen] == model.loss_curve_
    assert_array_equal(seen[-1][1], answers(model, X))
    assert not np.array_equal(seen[0][1], seen[-1][1])


def test_early_stopping_watches_any_scorer(descender):
    (X, y), (X_val, y_val) = table(), table(seed=1)
    name = "f1_macro" if is_classifier(descender()) else "neg_median_absolute_error"
    model = quick(descender, scoring=name).fit(X, y, X_val=X_val, y_val=y_val)
    assert_allclose(get_scorer(name)(model, X_val, y_val), max(model.validation_scores_))
