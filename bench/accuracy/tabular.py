"""The tabular models beside their peers, all with default settings.

python bench/accuracy/tabular.py FOLDER error [--all]   error over LightGBM's, on tables kept aside
python bench/accuracy/tabular.py FOLDER time            seconds for 4,000 rows, beside RealMLP-TD
python bench/accuracy/tabular.py FOLDER growth          seconds for up to a million rows
"""

import argparse
import contextlib
import io
import logging
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from sklearn.model_selection import train_test_split

import downslope

TIMED_ROWS = 4000


def text_columns(X):
    return X.select_dtypes(exclude=["number", "bool"]).columns


def ours(effort, role, X, seed):
    return getattr(downslope, f"Tabular{role}")(effort=effort, random_state=seed), X


def lightgbm(role, X, seed):
    import lightgbm

    X = X.astype(dict.fromkeys(text_columns(X), "category")).set_axis(range(X.shape[1]), axis=1)
    return getattr(lightgbm, f"LGBM{role}")(random_state=seed, verbose=-1), X


def catboost(role, X, seed):
    import catboost

    text = list(text_columns(X))
    quiet = {"verbose": False, "allow_writing_files": False}
    model = getattr(catboost, f"CatBoost{role}")(cat_features=text, random_seed=seed, **quiet)
    return model, X.fillna(dict.fromkeys(text, "")).astype(dict.fromkeys(text, object))


def realmlp(role, X, seed):
    import pytabkit

    logging.disable(logging.WARNING)
    X = X.fillna(X.median(numeric_only=True)).astype(dict.fromkeys(text_columns(X), "category"))
    return getattr(pytabkit, f"RealMLP_TD_{role}")(random_state=seed, device="cpu"), X


OURS = {"default": partial(ours, "medium"), "low": partial(ours, "low")}


def trial(contender, X, y, seed, train_size=0.75):
    """The error rate or RMSE on the other rows, and the seconds of the fit."""
    is_number = y.dtype == float
    y = y.to_numpy() if is_number else np.unique(y, return_inverse=True)[1]
    model, X = contender("Regressor" if is_number else "Classifier", X, seed)
    X, X_test, y, y_test = train_test_split(X, y, train_size=train_size, random_state=seed)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(X, y)
    seconds, found = time.perf_counter() - start, model.predict(X_test).ravel()
    return np.sqrt(np.mean((found - y_test) ** 2)) if is_number else np.mean(
        found != y_test
    ), seconds


def compare_errors(loaders):
    """Over ten random splits of a small table, five of a middling one and two of a large one."""
    contenders, found = {"LightGBM": lightgbm, "CatBoost": catboost} | OURS, {}
    for name, load in loaders.items():
        X, y = load()
        seeds = range(10 if len(X) < 1000 else 5 if len(X) < 10_000 else 2)
        found[name] = {
            who: np.mean([trial(contender, X, y, seed)[0] for seed in seeds])
            for who, contender in contenders.items()
        }
    errors = pd.DataFrame(found).T
    ratios = errors.div(errors.pop("LightGBM"), axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(ratios.round(3))


def compare_times(loaders):
    for name in "spambase", "Caravan", "housing":
        X, y = loaders[name]()
        for who, contender in ({"RealMLP-TD": realmlp} | OURS).items():
            error, seconds = trial(contender, X, y, 0, TIMED_ROWS)
            print(f"{name:10}{who:12}{seconds:7.2f} s   error {error:.5g}", flush=True)


def show_growth():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 20))
    y = np.sin(2 * X[:, 0] * X[:, 1]) + X[:, 2] ** 2 + rng.normal(size=len(X))
    for rows in 1000, 10_000, 100_000, 1_000_000:
        start = time.perf_counter()
        downslope.TabularRegressor(random_state=0).fit(X[:rows], y[:rows])
        print(f"{rows:10,}{time.perf_counter() - start:8.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["error", "time", "growth"])
    parser.add_argument(
        "--all", action="store_true", help="include the tables that chose the defaults"
    )
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    if asked.what == "error":
        compare_errors((tables.tables if asked.all else tables.kept_aside)(asked.folder))
    elif asked.what == "time":
        compare_times(tables.tables(asked.folder))
    else:
        show_growth()
