"""Every public model, so that a new one inherits all the checks in tests/every_model."""

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

import downslope

NAMES = (getattr(downslope, name) for name in downslope.__all__)
KINDS = [
    kind
    for kind in NAMES
    if isinstance(kind, type) and issubclass(kind, ClassifierMixin | RegressorMixin)
]
TREES = [kind for kind in KINDS if hasattr(kind, "apply")]
BLENDS = [kind for kind in KINDS if "effort" in kind().get_params()]
STACKS = [kind for kind in KINDS if "layers" in kind().get_params()]
BAYESIAN = [kind for kind in KINDS if kind.__module__.startswith("downslope.bayes")]
NAIVE = [downslope.GaussianNB, downslope.MultinomialNB]
SMOOTH = [kind for kind in KINDS if kind not in TREES + BLENDS]
QUICK = {
    "hidden_layer_sizes": (9,),
    "layers": [downslope.layers.Dense(9, "relu")],
    "max_iter": 8,
    "tol": None,
}


def takes(kind, parameter):
    return parameter in kind().get_params()


def make(kind, **options):
    """Seeded, and with only those of the options that it takes."""
    options = {"random_state": 0, "effort": "low"} | options
    return kind(**{name: value for name, value in options.items() if takes(kind, name)})


def quick(kind, **options):
    few = {"max_iter": 8, "n_estimators": 8} if kind in TREES else {}
    return make(kind, **(QUICK if takes(kind, "batch_size") else few) | options)


def table(rows=120, columns=4, seed=0):
    """Small whole numbers, which every dtype holds, and three noisy classes, as numbers."""
    rng = np.random.default_rng(seed)
    X = 1.0 * rng.integers(6, size=(rows, columns))
    noisy = X[:, 0] - X[:, -1] / 2 + rng.normal(0, 2, rows)
    return X, noisy.argsort().argsort() * 3 // rows


def answers(model, X):
    """The most detailed prediction that the model gives."""
    if is_classifier(model):
        return (getattr(model, "predict_proba", None) or model.decision_function)(X)
    return model.predict(X)


def go_on(model, X, y):
    """Train further, or again."""
    if not hasattr(model, "partial_fit"):
        return model.fit(X, y)
    labels = {"classes": np.unique(y)} if is_classifier(model) and np.ndim(y) == 1 else {}
    return model.partial_fit(X, y, **labels)
