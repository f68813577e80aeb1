"""Small and medium models, trained fast on a CPU, and right with default settings."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from downslope._config import config_context, show_config, warm_up
    from downslope._onnx import to_onnx
    from downslope._saving.models import load, save
    from downslope.bayes import BayesianLogisticRegression, BayesianRidge, GaussianNB, MultinomialNB
    from downslope.deep._estimators import NetworkClassifier, NetworkRegressor
    from downslope.deep._gan import GAN
    from downslope.ensemble import (
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from downslope.linear_model import (
        LinearRegression,
        LogisticRegression,
        Ridge,
        SGDClassifier,
        SGDRegressor,
    )
    from downslope.neural_network import MLPClassifier, MLPRegressor
    from downslope.tabular import TableEncoder, TabularClassifier, TabularRegressor
    from downslope.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"
__all__ = [
    "GAN",
    "BayesianLogisticRegression",
    "BayesianRidge",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "GaussianNB",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "MultinomialNB",
    "NetworkClassifier",
    "NetworkRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "SGDClassifier",
    "SGDRegressor",
    "TableEncoder",
    "TabularClassifier",
    "TabularRegressor",
    "config_context",
    "load",
    "save",
    "show_config",
    "to_onnx",
    "warm_up",
]

# Names load on first use, because scikit-learn takes a second to import.
_HOMES = {
    "_config": ["config_context", "show_config", "warm_up"],
    "_onnx": ["to_onnx"],
    "dask": [],
    "plot": [],
    "evolve": [],
    "bayes": ["BayesianLogisticRegression", "BayesianRidge", "GaussianNB", "MultinomialNB"],
    "layers": [],
    "naive_bayes": [],
    "deep._estimators": ["NetworkClassifier", "NetworkRegressor"],
    "deep._gan": ["GAN"],
    "_saving.models": ["load", "save"],
    "linear_model": [
        "LinearRegression",
        "LogisticRegression",
        "Ridge",
        "SGDClassifier",
        "SGDRegressor",
    ],
    "neural_network": ["MLPClassifier", "MLPRegressor"],
    "tabular": ["TableEncoder", "TabularClassifier", "TabularRegressor"],
    "tree": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "ensemble": [
        "HistGradientBoostingClassifier",
        "HistGradientBoostingRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name == home or name in names:
            module = importlib.import_module(f"downslope.{home}")
            return module if name == home else getattr(module, name)
    raise AttributeError(f"module 'downslope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *(home for home in _HOMES if home[0] != "_" and "." not in home)]
