"""Time every public call, with default settings, beside scikit-learn's, and list the worst first.

Each model meets a small and a large table in each form that users have. The lead is that of the
slower back end. Saving is set against joblib. Scores are on rows that the fit did not see.
"""

import argparse
import contextlib
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import all_estimators, get_tags

import downslope

BACKENDS = "numba", "cython"
FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "sparse": sparse.csr_array,
}
# Rows, dense columns and sparse columns. Heavy models get less, or the peers would take hours.
SIZES = {"small": (400, 7, 300), "large": (60_000, 37, 9000)}
HEAVY_SIZES = SIZES | {"large": (6000, 17, 700)}
HEAVY = "Tree", "Forest", "Boosting", "MLP", "Network", "Tabular", "GAN", "Bayesian"
NEAREST = {"NetworkClassifier": "MLPClassifier", "NetworkRegressor": "MLPRegressor"}
NEAREST["TableEncoder"] = "RobustScaler"
SETTLING_SECONDS = 0.15  # BLAS's idle threads spin for about so long
PEERS = dict(all_estimators())
MODELS = [name for name in downslope.__all__ if name[0].isupper()]


class Timing(NamedTuple):
    seconds: dict[str, float]  # for each call
    score: float


def draw(model, rows, columns, is_sparse):
    """Twice the rows. Dense columns are related, and sparse ones are like a text's words."""
    rng = np.random.default_rng(rows)
    if is_sparse:
        words = (columns ** rng.random((2 * rows, 20))).astype(np.int32)
        starts = np.arange(0, words.size + 1, 20, np.int32)
        X = sparse.csr_array((np.full(words.size, 0.2), words.ravel(), starts), (2 * rows, columns))
        X.sum_duplicates()
    else:
        X = rng.normal(size=(2 * rows, columns)) + 0.5 * rng.normal(size=(2 * rows, 1))
        X = np.floor(np.exp(X)) if get_tags(model).input_tags.positive_only else X
    a, b = ((s := X @ rng.normal(size=columns)) / s.std() for _ in "ab")
    y = a + 0.5 * np.abs(b - b.mean()) + 0.3 * rng.normal(size=2 * rows)
    return X, np.digitize(y, np.quantile(y, [0.3, 0.7])) if is_classifier(model) else y


def least_seconds(call):
    """The first run may compile or load, so it counts only if it is too long for that to show."""
    times = []
    while sum(times[1:]) < 0.03 and sum(times) < 1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def calls_on(model, X, y, unseen, path):
    """In an order in which each can run. Files do not depend on the form, so some get no path."""
    is_ours = type(model).__module__.startswith("downslope")
    save, load = (downslope.save, downslope.load) if is_ours else (joblib.dump, joblib.load)
    stream, labels = clone(model), {"classes": np.unique(y)} if is_classifier(model) else {}
    one = unseen[:1]
    calls = {
        "fit": lambda: model.fit(X, y),
        "partial_fit": lambda: stream.partial_fit(X, y, **labels),
        "predict": lambda: model.predict(unseen),
        "predict one": lambda: model.predict(one),
        "predict_proba": lambda: model.predict_proba(unseen),
        "transform": lambda: model.transform(unseen),
        "sample": lambda: model.sample(len(y)),
    }
    calls = {name: call for name, call in calls.items() if hasattr(model, name.split()[0])}
    if path:
        calls |= {"save": lambda: save(model, path), "load": lambda: load(path)}
    return calls | ({"to_onnx": lambda: downslope.to_onnx(model)} if path and is_ours else {})


def time_model(model, shape, form, path):
    rows, is_sparse = shape[0], form == "sparse"
    X, y = draw(model, rows, shape[1 + is_sparse], is_sparse)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    seen, unseen, seconds = FORMS[form](X[:rows]), FORMS[form](X[rows:]), {}
    time.sleep(SETTLING_SECONDS)
    for name, call in calls_on(model, seen, y[:rows], unseen, path).items():
        with contextlib.suppress(*[TypeError] * (name == "to_onnx")):  # not every model has a graph
            seconds[name] = least_seconds(call)
    is_scored = is_classifier(model) or is_regressor(model)
    return Timing(seconds, model.score(unseen, y[rows:]) if is_scored else np.nan)


def quickest(timings):
    calls = timings[0].seconds
    return timings[0]._replace(seconds={c: min(t.seconds[c] for t in timings) for c in calls})


def sweep(name, size, form, backends, rounds, folder):
    """A lead and a line for each call."""
    kind, peer = getattr(downslope, name), PEERS.get(NEAREST.get(name, name))
    if form == "sparse" and not get_tags(kind()).input_tags.sparse:
        return
    given = shape_for(name, size), form, folder / "model" if form == "C" else None
    has_peer = peer and (form != "sparse" or get_tags(peer()).input_tags.sparse)

    def on(backend):
        with downslope.config_context(backend=backend):
            return time_model(kind(), *given)

    def theirs_once():
        return time_model(peer(), *given) if has_peer else Timing({}, np.nan)

    runs = [[*map(on, backends), theirs_once()] for _ in range(rounds)]
    *ours, theirs = map(quickest, zip(*runs, strict=True))
    for call in ours[0].seconds:
        seconds = [each.seconds.get(call, np.nan) for each in (*ours, theirs)]
        lead, times = seconds[-1] / max(seconds[:-1]), "".join(f"{1e3 * s:11.3f}" for s in seconds)
        scores = f"{ours[0].score:8.3f}{theirs.score:7.3f}" * (call == "fit")
        yield lead, f"{name:31}{call:14}{size:6}{form:7}{times}{lead:8.2f}x{scores}"


def shape_for(name, size):
    return (HEAVY_SIZES if any(word in name for word in HEAVY) else SIZES)[size]


def grow(name):
    """Time and peak memory of a fit, at the large size and at ten times its rows."""
    model, (rows, columns, _), found = getattr(downslope, name)(), shape_for(name, "large"), []
    for size in rows, 10 * rows:
        X, y = draw(model, size // 2, columns, False)
        seconds = least_seconds(lambda: model.fit(X, y))  # noqa: B023
        tracemalloc.start()
        model.fit(X, y)
        found.append((seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    times, memories = np.divide(found[1], found[0])
    return f"{name:31}time {times:5.1f}x   memory {memories:5.1f}x, {found[1][1] / X.nbytes:5.2f} X"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="parts of their names")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--rounds", type=int, default=1, help="take turns so often; keep the best")
    parser.add_argument("--grow", action="store_true", help=grow.__doc__)
    asked = parser.parse_args()
    names = [name for name in MODELS if any(part in name for part in asked.models or [""])]
    warnings.simplefilter("ignore")
    if "numba" in asked.backends:
        downslope.warm_up()
    if asked.grow:
        for name in names:
            print(grow(name), flush=True)
        return
    print(f"{'ms':58}", *(f"{who:>10}" for who in [*asked.backends, "peer"]), "    lead    scores")
    leads = []
    with tempfile.TemporaryDirectory() as folder:
        for case in ((n, s, f) for n in names for s in asked.sizes for f in asked.forms):
            for lead, line in sweep(*case, asked.backends, asked.rounds, Path(folder)):
                print(line, flush=True)
                leads += [(lead, line)] * bool(lead > 0)
    print(f"\nAhead in {sum(lead > 1 for lead, _ in leads)} of {len(leads)}. The smallest leads:")
    print(*(line for _, line in sorted(leads)[:40]), sep="\n")


if __name__ == "__main__":
    main()
