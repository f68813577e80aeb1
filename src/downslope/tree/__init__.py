"""Decision trees, and what forests and boosting share with them."""

from downslope.tree._decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from downslope.tree._text import export_text

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_text"]
