"""Boosting beside LightGBM, and the forest beside scikit-learn's, at equal settings.

`python bench/accuracy/trees.py FOLDER [SEEDS]` prints the mean error or RMSE on a held-out fifth.
"""

import runpy
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.model_selection import train_test_split

import downslope

TABLES = runpy.run_path(str(Path(__file__).parents[2] / "tests/public.py"))


def error(model, X, y, seed):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
    found = model.set_params(random_state=seed).fit(X_train, y_train).predict(X_test)
    return np.sqrt(np.mean((found - y_test) ** 2)) if y.dtype == float else np.mean(found != y_test)


def compare(name, folder, seeds):
    X, y = TABLES[name](folder)
    role = "Regressor" if y.dtype == float else "Classifier"
    text = X.select_dtypes(exclude="number").columns
    boosted = getattr(downslope, f"HistGradientBoosting{role}")(early_stopping=False)
    leader = getattr(lightgbm, f"LGBM{role}")(verbose=-1)
    forests = [getattr(each, f"RandomForest{role}")(n_jobs=-1) for each in (downslope, ensemble)]
    pairs = {
        "boosting": [(boosted, X), (leader, X.astype(dict.fromkeys(text, "category")))],
        "forest": [(forests[0], X), (forests[1], pd.get_dummies(X))],
    }
    for family, pair in pairs.items():
        ours, theirs = (np.mean([error(*each, y, seed) for seed in range(seeds)]) for each in pair)
        print(f"{name:14}{family:10}{ours:12.5g}{theirs:12.5g}{ours / theirs:8.3f}", flush=True)


if __name__ == "__main__":
    print(f"{'downslope':>36}{'peer':>12}{'ratio':>8}")
    for table in "adult", "housing", "letter", "bike_sharing":
        compare(table, Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 5)
