"""Networks in plain NumPy: the oracle of the tests and the baseline of the benchmarks.

A network is a list of weights and a list of biases.
"""

import itertools

import numpy as np
from scipy.special import expit, log_softmax, softmax, xlogy

# name: (function, slope at the same input)
ACTIVATIONS = {
    "identity": (lambda z: z, np.ones_like),
    "relu": (lambda z: np.maximum(z, 0), lambda z: z > 0),
    "sigmoid": (expit, lambda z: expit(z) * expit(-z)),
    "hard_sigmoid": (lambda z: np.clip(z / 6 + 0.5, 0, 1), lambda z: (np.abs(z) < 3) / 6),
    "tanh": (np.tanh, lambda z: np.cosh(z) ** -2),
}


def shortfall(z, y):
    return np.maximum(0, 1 - (2 * y - 1) * z)


def huber(z, y, delta=0.7):
    error = np.abs(z - y)
    return np.where(error < delta, error**2 / 2, delta * (error - delta / 2))


# name: (loss of each cell, its slope). Labels come as rows of probabilities.
LOSSES = {
    "squared_error": (lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y),
    "absolute_error": (lambda z, y: np.abs(z - y), lambda z, y: np.sign(z - y)),
    "huber": (huber, lambda z, y: np.clip(z - y, -0.7, 0.7)),
    "poisson": (lambda z, y: np.exp(z) - y * z + xlogy(y, y) - y, lambda z, y: np.exp(z) - y),
    "logistic": (
        lambda z, y: y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z),
        lambda z, y: expit(z) - y,
    ),
    "hinge": (
        shortfall,
        lambda z, y: (1 - 2 * y) * ((2 * y - 1) * z < 1),
    ),
    "squared_hinge": (
        lambda z, y: shortfall(z, y) ** 2,
        lambda z, y: (2 - 4 * y) * shortfall(z, y),
    ),
    "modified_huber": (
        lambda z, y: np.where(shortfall(z, y) < 2, shortfall(z, y) ** 2, (4 - 8 * y) * z),
        lambda z, y: (2 - 4 * y) * np.minimum(shortfall(z, y), 2),
    ),
    "softmax": (lambda z, y: -y * log_softmax(z, 1), lambda z, y: softmax(z, 1) - y),
}


def forward(weights, biases, X, activation="relu"):
    """Each layer's input, and each layer's value before its activation."""
    inputs, sums = [X], [X @ weights[0] + biases[0]]
    for w, b in zip(weights[1:], biases[1:], strict=True):
        inputs.append(ACTIVATIONS[activation][0](sums[-1]))
        sums.append(inputs[-1] @ w + b)
    return inputs, sums


def loss_and_gradients(weights, biases, X, y, loss, activation="relu", shares=None):
    """The loss is summed over outputs. `shares` weigh the rows, and add up to 1."""
    inputs, sums = forward(weights, biases, X, activation)
    shares = 1 / len(X) if shares is None else shares[:, None]
    value, slope = (part(sums[-1], y) * shares for part in LOSSES[loss])
    of_weights, of_biases = [], []
    for i in reversed(range(len(weights))):
        of_weights.insert(0, inputs[i].T @ slope)
        of_biases.insert(0, slope.sum(0))
        if i:
            slope = slope @ weights[i].T * ACTIVATIONS[activation][1](sums[i - 1])
    return value.sum(), of_weights, of_biases


class Momentum:
    def __init__(self, parameters, beta, nesterov):
        self.parameters, self.beta, self.nesterov = parameters, beta, nesterov
        self.velocities = [np.zeros_like(p) for p in parameters]

    def step(self, gradients, rate):
        for p, g, v in zip(self.parameters, gradients, self.velocities, strict=True):
            v[...] = self.beta * v - rate * g
            p += self.beta * v - rate * g if self.nesterov else v


class Adam:
    def __init__(self, parameters, beta1=0.9, beta2=0.99, epsilon=1e-8):
        self.parameters, self.betas, self.epsilon, self.t = parameters, (beta1, beta2), epsilon, 0
        self.moments = [(np.zeros_like(p), np.zeros_like(p)) for p in parameters]

    def step(self, gradients, rate):
        self.t += 1
        beta1, beta2 = self.betas
        rate *= (1 - beta2**self.t) ** 0.5 / (1 - beta1**self.t)
        for p, g, (m, v) in zip(self.parameters, gradients, self.moments, strict=True):
            m += (1 - beta1) * (g - m)
            v += (1 - beta2) * (g * g - v)
            p -= rate * m / (np.sqrt(v) + self.epsilon)


def random_parameters(widths, rng, dtype=np.float64):
    shapes = list(itertools.pairwise(widths))
    weights = [(rng.normal(size=shape) / shape[0] ** 0.5).astype(dtype) for shape in shapes]
    return weights, [rng.normal(size=width).astype(dtype) / 2 for width in widths[1:]]
