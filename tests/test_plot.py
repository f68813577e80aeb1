import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from downslope import (
    BayesianRidge,
    DecisionTreeClassifier,
    HistGradientBoostingRegressor,
    LinearRegression,
    MLPRegressor,
    SGDClassifier,
    SGDRegressor,
    plot,
)

matplotlib.use("agg")
x = np.linspace(0, 2, 200)[:, None]
y = 1 + 2 * x[:, 0] + np.random.default_rng(0).normal(0, 0.3, 200)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def lines_of(ax):
    """By the first word of their labels. The axes must be fit to show."""
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert ax.get_legend()
    ax.figure.canvas.draw()
    return {line.get_label().split()[0]: line.get_xydata() for line in ax.lines}


def test_loss_curves():
    model, (_, given) = MLPRegressor(random_state=0, max_iter=40).fit(x, y), pyplot.subplots()
    assert plot.loss_curves(model, ax=given) is given
    lines = lines_of(given)
    assert_allclose(lines["training"][:, 1], model.loss_curve_)
    assert_allclose(lines["validation"][:, 1], model.validation_loss_curve_)
    assert lines["best"][0, 0] == np.argmin(model.validation_loss_curve_) + 1


def test_descent_path():
    options = {"keep_path": True, "penalty": None, "max_iter": 3, "tol": None, "eta0": 0.01}
    models = {"one": SGDRegressor(batch_size=1, **options), r"_$\x$": SGDRegressor(**options)}
    X = pd.DataFrame({r"$\bad$": x[:, 0]})
    ax = plot.descent_path({label: model.fit(X, y) for label, model in models.items()}, X, y)
    assert_allclose(lines_of(ax)["one:"], models["one"].path_)
    assert_allclose(lines_of(ax)["minimum"][0], np.polyfit(x[:, 0], y, 1)[::-1], atol=0.01)
    contours = ax.collections[0]
    b, w = contours.get_paths()[4].vertices[0]
    assert_allclose(np.mean((b + w * x[:, 0] - y) ** 2) / 2, contours.levels[4], rtol=0.02)


def test_descent_path_of_a_classifier():
    model = SGDClassifier(keep_path=True, batch_size="full").fit(x, y > 3)
    assert_allclose(lines_of(plot.descent_path(model, x, y > 3))["batch"], model.path_)


@pytest.mark.parametrize("units", [3, 20])
def test_components(units):
    model = MLPRegressor(hidden_layer_sizes=units, random_state=0).fit(x, y)
    ax = plot.components(model, x, y)
    grid, curve = lines_of(ax)["network:"].T
    assert_allclose(curve, model.predict(grid[:, None]), rtol=1e-5)
    assert_allclose(sum(line.get_ydata() - curve[0] for line in ax.lines[:units]), curve - curve[0])


def test_the_wrong_model_is_named():
    wide = np.c_[x, x**2]
    with pytest.raises(TypeError, match="descent"):
        plot.loss_curves(LinearRegression().fit(x, y))
    with pytest.raises(ValueError, match="keep_path"):
        plot.descent_path(SGDRegressor().fit(x, y), x, y)
    with pytest.raises(ValueError, match="one input"):
        plot.descent_path(SGDRegressor(keep_path=True).fit(wide, y), wide, y)
    with pytest.raises(ValueError, match="one input"):
        plot.components(MLPRegressor(max_iter=1, tol=None).fit(wide, y), x)


def test_a_tree():
    X = pd.DataFrame({"$x$": x[:, 0], "side": ["a", "b"] * 100})
    model = DecisionTreeClassifier().fit(
        X, np.where((x[:, 0] > 0.5) & (X.side == "a"), "in", "out")
    )
    ax = plot.tree(model)
    ax.figure.canvas.draw()
    boxes = [text.get_text().splitlines() for text in ax.texts if "rows" in text.get_text()]
    assert len(boxes) == model.tree_.node_count == 5
    assert [r"\$x\$ <= 0.49", "100 rows", "class: in"] in boxes
    assert len(plot.tree(model, max_depth=0).texts) == 1


def test_boosting_has_loss_curves():
    model = HistGradientBoostingRegressor(early_stopping=True, random_state=0).fit(x, y)
    assert_allclose(lines_of(plot.loss_curves(model))["training"][:, 1], model.loss_curve_)


def test_a_band():
    ax = plot.band(BayesianRidge().fit(x, y), x, y)
    assert_allclose(np.polyfit(*lines_of(ax)["mean"].T, 1), [2, 1], atol=0.1)
    inside = ax.collections[0].get_paths()[0].contains_points(np.c_[x, y])
    assert_allclose(inside.mean(), 0.9, atol=0.04)
