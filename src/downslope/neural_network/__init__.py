"""Dense networks. This module stands in for `sklearn.neural_network`."""

from downslope.neural_network._classifier import MLPClassifier
from downslope.neural_network._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
