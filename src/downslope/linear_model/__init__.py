"""Linear models: solved to the optimum, or trained by descent."""

from typing import Any

import downslope
from downslope.linear_model._logistic import LogisticRegression
from downslope.linear_model._regression import LinearRegression, Ridge
from downslope.linear_model._sgd_estimators import SGDClassifier, SGDRegressor

__all__ = ["LinearRegression", "LogisticRegression", "Ridge", "SGDClassifier", "SGDRegressor"]


def __getattr__(name: str) -> Any:
    """scikit-learn has BayesianRidge here. Ours builds on this package, so it loads late."""
    if name == "BayesianRidge":
        return getattr(downslope, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
