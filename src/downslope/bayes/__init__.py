"""Models that say how sure they are."""

from downslope.bayes._logistic import BayesianLogisticRegression
from downslope.bayes._naive import GaussianNB, MultinomialNB
from downslope.bayes._ridge import BayesianRidge

__all__ = ["BayesianLogisticRegression", "BayesianRidge", "GaussianNB", "MultinomialNB"]
