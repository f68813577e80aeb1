"""24 public tables. A target of floats is a regression, and any other is a class.

Besides those in FOLDER, they come with scikit-learn, statsmodels and ISLP.
"""

import importlib.util
import runpy
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn import datasets

PUBLIC = runpy.run_path(str(Path(__file__).parents[2] / "tests/public.py"))


def islp(name, target, is_number, dropped=()):
    home = Path(importlib.util.find_spec("ISLP").origin).parent  # importing it needs PyTorch
    X = pd.read_csv(home / f"data/{name}.csv").dropna(subset=target).drop(columns=list(dropped))
    y = X.pop(target)
    return X, y.astype(float) if is_number else y


def statsmodels(name, target, as_target):
    X = importlib.import_module(f"statsmodels.datasets.{name}").load_pandas().data
    return X, as_target(X.pop(target))


def bundled(name, **options):
    return getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True, **options)


def tables(folder):
    """Loaders, in order of the tables' rows."""
    shared = {name: partial(read, folder) for name, read in PUBLIC.items() if callable(read)}
    return {
        "Hitters": partial(islp, "Hitters", "Salary", True),
        "Auto": partial(islp, "Auto", "mpg", True),
        "Carseats": partial(islp, "Carseats", "Sales", True),
        "Credit": partial(islp, "Credit", "Balance", True),
        "diabetes": partial(bundled, "diabetes", scaled=False),
        "breast cancer": partial(bundled, "breast_cancer"),
        "College": partial(islp, "College", "Grad.Rate", True),
        "Titanic": shared["titanic"],
        "anes96": partial(statsmodels, "anes96", "PID", lambda y: y.astype(int)),
        "OJ": partial(islp, "OJ", "Purchase", False),
        "red wine": partial(shared["wine_quality"], "red"),
        "digits": partial(bundled, "digits"),
        "COVID-19": shared["covid"],
        "Wage": partial(islp, "Wage", "wage", True, ["logwage"]),
        "spambase": shared["spambase"],
        "white wine": partial(shared["wine_quality"], "white"),
        "Caravan": partial(islp, "Caravan", "Purchase", False),
        "fair": partial(statsmodels, "fair", "affairs", lambda y: y > 0),
        "Default": partial(islp, "Default", "default", False),
        "bike sharing": shared["bike_sharing"],
        "letter": shared["letter"],
        "randhie": partial(statsmodels, "randhie", "mdvis", lambda y: y.astype(float)),
        "housing": shared["housing"],
        "adult": shared["adult"],
    }


def kept_aside(folder):
    """Every third by size. No default was chosen on these."""
    return dict(list(tables(folder).items())[1::3])
