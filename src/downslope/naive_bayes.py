"""The naive Bayes models, where scikit-learn has them."""

from downslope.bayes import GaussianNB, MultinomialNB

__all__ = ["GaussianNB", "MultinomialNB"]
