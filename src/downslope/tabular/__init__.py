"""Models that take any table and need no tuning, and the encoder that they read it with."""

from downslope.tabular._encoder import TableEncoder
from downslope.tabular._estimators import TabularClassifier, TabularRegressor

__all__ = ["TableEncoder", "TabularClassifier", "TabularRegressor"]
