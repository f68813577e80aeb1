"""Linear models: solved to the optimum, or trained by descent."""

from downslope.linear_model._logistic import LogisticRegression
from downslope.linear_model._regression import LinearRegression, Ridge
from downslope.linear_model._sgd_estimators import SGDClassifier, SGDRegressor

__all__ = ["LinearRegression", "LogisticRegression", "Ridge", "SGDClassifier", "SGDRegressor"]
