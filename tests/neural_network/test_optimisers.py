"""Ten steps of each rule and schedule, against NumPy."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

RULES = {
    "plain": ({"solver": "sgd", "momentum": 0.0}, lambda p: naive.Momentum(p, 0.0, False)),
    "momentum": (
        {"solver": "sgd", "nesterovs_momentum": False},
        lambda p: naive.Momentum(p, 0.9, False),
    ),
    "nesterov": ({"solver": "sgd"}, lambda p: naive.Momentum(p, 0.9, True)),
    "adam": ({"solver": "adam"}, naive.Adam),
}


def assert_ten_steps_match(case, rule, rates, loss, alpha=0.0, decay=0.0, weights=None):
    """Two epochs of five batches."""
    batch, rows = case.model.batch_size, len(case.X)
    case.model.set_params(max_iter=2, alpha=alpha, weight_decay=decay, **RULES[rule][0])
    case.model.fit(case.X, case.y, weights)
    weights = np.ones(rows) if weights is None else weights
    optimiser, curve = RULES[rule][1](case.weights + case.biases), np.zeros(2)
    for step, rate in enumerate(rates):
        some = slice(step % 5 * batch, (step % 5 + 1) * batch)
        worth = len(weights[some]) * weights.mean()
        value, of_weights, of_biases = naive.loss_and_gradients(
            case.weights,
            case.biases,
            case.X[some],
            case.targets[some],
            loss,
            shares=weights[some] / worth,
        )
        curve[step // 5] += value * worth / weights.sum()
        for w, g in zip(case.weights, of_weights, strict=True):
            g += alpha / worth * w
            w *= 1 - rate * decay
        optimiser.step(of_weights + of_biases, rate)
    got, tolerance = case.model.coefs_ + case.model.intercepts_, 1e-10
    if case.model.dtype == "float32":
        tolerance = 2e-5
    for ours, theirs in zip(got, case.weights + case.biases, strict=True):
        assert_allclose(ours, theirs, atol=tolerance)
    assert_allclose(case.model.loss_curve_, curve, rtol=tolerance)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("widths", "rows", "batch", "loss"),
    [
        ((3, 9, 5, 1), 5, 1, "squared_error"),
        ((7, 19, 11, 3), 31, 7, "softmax"),
        ((7, 19, 2), 601, 150, "logistic"),  # shards, of which the last batch leaves one empty
        ((29, 101, 17, 1), 161, 40, "squared_error"),  # a small batch in shards
        ((150, 250, 1), 5000, 1100, "huber"),  # two rounds to a batch
    ],
)
def test_rules_with_penalty_decay_and_weights(problem, rule, widths, rows, batch, loss):
    case = problem(widths, rows, loss, batch_size=batch, learning_rate_init=0.01)
    weights = np.random.default_rng(1).uniform(1, 5, rows)
    assert_ten_steps_match(case, rule, [0.01] * 10, loss, alpha=0.3, decay=0.5, weights=weights)


@pytest.mark.parametrize("rule", RULES)
def test_rules_in_float32(problem, rule):
    case = problem(
        (7, 70, 19, 3), 31, "softmax", batch_size=7, learning_rate_init=0.01, dtype="float32"
    )
    assert_ten_steps_match(case, rule, [0.01] * 10, "softmax", alpha=0.3, decay=0.5)


@pytest.mark.parametrize(
    ("policy", "warm_up", "factors"),
    [
        ("constant", 4, np.minimum(1, np.arange(1, 11) / 4)),
        ("cosine", 0, np.cos(np.pi * np.arange(10) / 20) ** 2),
        ("cosine", 2, [0.5, 1, *np.cos(np.pi * np.arange(8) / 16) ** 2]),
        ("invscaling", 0, [1] * 5 + [32**-0.5] * 5),  # by rows seen, at each epoch's end
    ],
)
def test_schedules(problem, policy, warm_up, factors):
    options = {"learning_rate": policy, "warmup_steps": warm_up, "learning_rate_init": 0.02}
    case = problem((7, 19, 1), 31, batch_size=7, **options)
    assert_ten_steps_match(case, "adam", 0.02 * np.array(factors), "squared_error", decay=0.1)


@pytest.mark.parametrize(("loss", "outputs", "classes"), [("softmax", 4, 4), ("logistic", 1, 2)])
def test_label_smoothing(problem, loss, outputs, classes):
    case = problem(
        (7, 19, outputs), 31, loss, batch_size=7, learning_rate_init=0.01, label_smoothing=0.2
    )
    case.targets = 0.8 * case.targets + 0.2 / classes
    assert_ten_steps_match(case, "adam", [0.01] * 10, loss)


def test_adaptive_rate_falls_fivefold_at_each_plateau_and_then_stops(problem):
    options = {"learning_rate": "adaptive", "learning_rate_init": 1e-4, "n_iter_no_change": 1}
    case = problem((2, 1), 9, solver="sgd", momentum=0, tol=1e-9, max_iter=99, **options)
    # A score that never improves makes a plateau of every second epoch.
    case.model.set_params(scoring=lambda *_: 0.0)
    model = case.model.fit(case.X, case.y, X_val=case.X, y_val=case.y)
    for rate in [1e-4] * 3 + [2e-5] * 2 + [4e-6] * 2 + [8e-7] * 2:
        gradients = naive.loss_and_gradients(
            case.weights, case.biases, case.X, case.y, "squared_error"
        )
        case.weights[0] -= rate * gradients[1][0]
        case.biases[0] -= rate * gradients[2][0]
    assert model.n_iter_ == 9
    assert_allclose(model.coefs_[0], case.weights[0], rtol=1e-13)


@pytest.mark.parametrize("targets", [1, 2])
def test_lbfgs_finds_the_ridge_solution(problem, targets):
    case = problem((6, targets), 40, solver="lbfgs", alpha=3.0, max_iter=500, tol=1e-7)
    X, y = case.X - case.X.mean(0), case.y - case.y.mean(0)
    expected = np.linalg.solve(X.T @ X + 3.0 * np.eye(6), X.T @ y)
    assert_allclose(case.model.fit(case.X, case.y).coefs_[0], expected, atol=1e-4)  # SciPy's ftol
