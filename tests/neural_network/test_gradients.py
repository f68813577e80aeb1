"""Values and gradients, against NumPy and against finite differences."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

LOSSES = [loss for loss in naive.LOSSES if "hinge" not in loss and loss != "modified_huber"]
OUTPUTS = [(loss, n) for loss in LOSSES for n in (1, 3) if (loss, n) != ("softmax", 1)]


@pytest.mark.parametrize("activation", naive.ACTIVATIONS)
@pytest.mark.parametrize(("loss", "outputs"), OUTPUTS)
def test_gradient_matches_finite_differences(problem, activation, loss, outputs):
    case = problem((5, 11, 3, outputs), 13, loss, activation=activation)
    model, weights = case.fitted(), np.linspace(0, 2, 13)
    gradient = model.loss_and_gradient(case.X, case.y, weights)[1]
    differences = []
    for part in model.coefs_ + model.intercepts_:
        for cell in np.ndindex(part.shape):
            centre, sides = part[cell], []
            for step in (1e-6, -1e-6, 0):
                part[cell] = centre + step
                sides += [model.loss_and_gradient(case.X, case.y, weights)[0]] if step else []
            differences.append((sides[0] - sides[1]) / 2e-6)
    assert_allclose(gradient, differences, atol=2e-8)  # rounding the loss costs eps / step


@pytest.mark.parametrize(
    ("widths", "rows", "loss"),
    [
        ((1, 1), 1, "squared_error"),
        ((3, 7, 9, 2), 2, "huber"),  # dot products in both directions
        ((17, 41, 33, 25, 4), 59, "poisson"),  # every width of strip
        ((9, 19), 700, "softmax"),  # shards
        ((530, 70, 519, 3), 23, "logistic"),  # sums in two passes, and packed strips
        ((130, 530, 140, 2), 451, "huber"),  # wide strips, and packed tiles
        ((600, 150, 90, 1), 1, "squared_error"),  # wide tiles of one row
        ((200, 260, 21), 1100, "softmax"),  # a batch in two rounds
        ((70, 1100, 83, 267, 5), 600, "softmax"),  # bands of marked terms, in several passes
        ((2, 3, 1), 17000, "absolute_error"),  # shards in two rounds
    ],
)
@pytest.mark.parametrize(
    ("activation", "quiet"), [("relu", False), ("relu", True), ("tanh", False)]
)
def test_loss_and_gradient_match_numpy(problem, widths, rows, loss, activation, quiet):
    case = problem(widths, rows, loss, activation=activation)
    for i in range(len(widths) - 2 if quiet else 0):  # nine in ten values are zero, and skipped
        sums = naive.forward(case.weights, case.biases, case.X, activation)[1][i]
        case.biases[i] -= np.quantile(sums, 0.9) + 1e-3
    value, *parts = naive.loss_and_gradients(
        case.weights, case.biases, case.X, case.targets, loss, activation
    )
    targets = 1 if loss in ("softmax", "logistic") else widths[-1]  # regression takes their mean
    expected = np.concatenate([part.ravel() for part in parts[0] + parts[1]])
    got = case.fitted().loss_and_gradient(case.X, case.y)
    assert_allclose(got[0], value / targets, rtol=1e-12)
    assert_allclose(got[1], expected / targets, atol=1e-12)


@pytest.mark.parametrize("activation", naive.ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_hidden_activations_and_predictions_match_numpy(problem, activation, dtype, tolerance):
    case = problem((19, 83, 37, 3), 107, activation=activation, dtype=dtype)
    model = case.fitted()
    inputs, sums = naive.forward(case.weights, case.biases, case.X, activation)
    for got, expected in zip(model.hidden_activations(case.X), inputs[1:], strict=True):
        assert_allclose(got, expected, atol=tolerance)
    assert_allclose(model.predict(case.X), sums[-1], atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("activation", "function"), [("tanh", np.tanh), ("sigmoid", expit)])
def test_smooth_activations_are_right_to_the_last_few_bits(problem, dtype, activation, function):
    case = problem((1, 1, 1), 2, activation=activation, dtype=dtype)
    case.weights[0][:], case.biases[0][:] = 1.0, 0.0
    sizes = np.geomspace(1e-12, 1e30, 3000).astype(dtype)
    x = np.r_[-sizes, 0, sizes, np.linspace(-20, 20, 3000, dtype=dtype)].astype(float)[:, None]
    got = case.fitted().hidden_activations(x)[0]
    # Sigmoids under 1e-18 are rounded coarsely on purpose, to keep clear of subnormal numbers.
    assert_allclose(got, function(x), rtol=4 * np.finfo(dtype).eps, atol=1e-24)


@pytest.mark.parametrize(("loss", "outputs"), OUTPUTS)
@pytest.mark.parametrize("size", [1e-9, 30, 1e3, 1e12])
def test_losses_are_stable_at_extreme_values(problem, loss, outputs, size):
    case = problem((1, outputs), 40, loss)
    case.biases[0][:] = 0.0
    model, X = case.fitted(), case.X * size
    value, gradient = model.loss_and_gradient(X, case.y)
    assert np.isfinite([value, *gradient]).all()
    if loss != "poisson" or size < 100:  # beyond that, exp goes on as a straight line
        expected = naive.LOSSES[loss][0](X @ case.weights[0], case.targets).sum(1).mean()
        assert_allclose(
            value * (1 if loss in ("softmax", "logistic") else outputs), expected, 1e-13
        )


@pytest.mark.parametrize(("loss", "outputs"), [("logistic", 1), ("logistic", 4), ("softmax", 19)])
def test_probabilities_keep_their_digits_in_the_tails(problem, loss, outputs):
    case = problem((3, outputs), 50, loss)
    model, X = case.fitted(), case.X * 30
    raw = X @ case.weights[0] + case.biases[0]
    expected = softmax(raw, 1) if loss == "softmax" else expit(raw)
    expected = np.c_[expit(-raw), expected] if outputs == 1 else expected
    assert_allclose(model.predict_proba(X), expected, rtol=1e-12)
    assert (model.predict(X) == (raw > 0 if outputs == 4 else expected.argmax(1))).all()


@pytest.mark.parametrize("activation", ["relu", "tanh", "hard_sigmoid"])
def test_dropout_follows_the_gradient_of_its_own_loss(problem, activation):
    """One seed draws one set of masks, so the first step's loss is a function like any other."""

    def first_step(nudge):
        options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.01, "random_state": 0}
        case = problem((4, 21, 9, 1), 30, activation=activation, dropout=0.3, **options)
        case.weights[0] += nudge * direction
        case.assign()
        model = case.model.fit(case.X, case.y)
        return model.loss_, (case.weights[0] - model.coefs_[0]) / 0.01

    direction = np.random.default_rng(1).normal(size=(4, 21))
    slope = (first_step(1e-6)[0] - first_step(-1e-6)[0]) / 2e-6
    assert_allclose((first_step(0)[1] * direction).sum(), slope, rtol=1e-6)


def test_dropout_keeps_the_mean_and_adds_the_expected_variance(problem):
    case = problem((1, 50, 1), 20000, dropout=0.2, batch_size="full", random_state=0)
    case.weights[0][:], case.biases[0][:], case.weights[1][:], case.biases[1][:] = 0, 1, 1, 0
    case.assign()
    model = case.model.fit(case.X, np.full(20000, 50.0))
    # The masks are windows on a pool of about 4,000 draws, which limits the agreement.
    assert_allclose(2 * model.loss_, 50 * 0.2 / 0.8, rtol=0.3)
