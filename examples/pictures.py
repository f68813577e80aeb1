"""Draw the pictures of docs/guide.md into a folder: pictures.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_diabetes

from downslope import MLPRegressor, SGDRegressor, plot

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng = np.random.default_rng(0)
x = rng.uniform(-1.5, 2, (100, 1))
y = 1 + 2 * x[:, 0] + rng.normal(0, 1, 100)


def keep(name, ax):
    ax.figure.savefig(folder / f"{name}.png", dpi=90)
    pyplot.close(ax.figure)


def descend(step, batch, epochs):
    plain = {"penalty": None, "standardize": False, "tol": None, "random_state": 0}
    model = SGDRegressor(eta0=step, batch_size=batch, max_iter=epochs, keep_path=True, **plain)
    return model.fit(x, y, coef_init=[-2], intercept_init=4)


# Descent diverges once the step passes 2 over the loss's sharpest curvature.
limit = 2 / np.linalg.norm(np.c_[np.ones(100), x], 2) ** 2 * 100
steps = {"too small": 0.02 * limit, "about right": 0.3 * limit, "too large": 0.97 * limit}
fits = {f"{name}, {step:.2g}": descend(step, "full", 20) for name, step in steps.items()}
keep("steps", plot.descent_path(fits, x, y))

batches = {"stochastic": (1, 2), "mini-batch of 10": (10, 5), "batch": ("full", 50)}
fits = {name: descend(0.07, batch, epochs) for name, (batch, epochs) in batches.items()}
keep("descents", plot.descent_path(fits, x, y))

wave = np.sin(2 * x[:, 0]) + rng.normal(0, 0.1, 100)
network = MLPRegressor(
    hidden_layer_sizes=3, activation="sigmoid", solver="lbfgs", alpha=0.01, random_state=0
)
keep("components", plot.components(network.fit(x, wave), x, wave))

network = MLPRegressor(max_iter=100, random_state=0).fit(*load_diabetes(return_X_y=True))
keep("loss_curves", plot.loss_curves(network))
