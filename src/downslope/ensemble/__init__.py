"""Many trees as one model: averaged in a forest, or added up by boosting."""

from downslope.ensemble._boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from downslope.ensemble._forest import RandomForestClassifier, RandomForestRegressor

__all__ = [
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
