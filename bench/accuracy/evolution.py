"""CMA-ES beside the `cma` package, and a logistic model evolved for a cost table on adult.

`python bench/accuracy/evolution.py FOLDER`, where FOLDER holds the public data sets.
"""

import sys
import time
from pathlib import Path

import cma
import numpy as np
from scipy.optimize import rosen
from scipy.stats import ortho_group
from sklearn.model_selection import train_test_split
from tables import PUBLIC

from downslope import LogisticRegression, TableEncoder, evolve

TARGET, MOST_GENERATIONS, MISS = 1e-8, 10_000, 10


def ellipsoid(x):
    return np.logspace(0, 6, len(x)) @ x**2


def run(search, f):
    """The evaluations to the target, and the search's own seconds for each generation."""
    is_ours, own = isinstance(search, evolve.CMA), []
    for _ in range(MOST_GENERATIONS):
        start = time.perf_counter()
        points = search.ask()
        asked = time.perf_counter()
        values = [f(point) for point in points]
        scored = time.perf_counter()
        search.tell(*([values] if is_ours else [points, values]))
        own.append(time.perf_counter() - scored + asked - start)
        if min(values) < TARGET:
            return len(own) * len(points), np.mean(own)
        if np.ptp(values) < 1e-12:  # a local minimum
            break
    return np.inf, np.mean(own)


def race(f, n):
    found = []
    for seed in range(1, 6):
        turn, x0 = ortho_group.rvs(n, random_state=seed), np.full(n, float(f is ellipsoid))
        ours = evolve.CMA(x0, 0.5, random_state=seed)
        theirs = cma.CMAEvolutionStrategy(x0, 0.5, {"seed": seed, "verbose": -9})
        found.append([run(each, lambda x, turn=turn: f(turn @ x)) for each in (ours, theirs)])
    ours, theirs = np.median(found, 0)
    evaluations, seconds = ours / theirs
    print(f"{f.__name__} {n}: {evaluations:.2f} of cma's evaluations, {seconds:.2f} of its time")


def profit(truth, predicted):
    return -np.mean(MISS * (truth > predicted) + (truth < predicted))


def costs(X, y, seed):
    """On held-out rows: evolved, with a moved threshold, and with class weights."""
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    encoder = TableEncoder().fit(X)
    X, X_test = encoder.transform(X), encoder.transform(X_test)
    answers = (
        evolve.fit(LogisticRegression(), X, y, scoring=profit, random_state=seed).predict(X_test),
        LogisticRegression().fit(X, y).predict_proba(X_test)[:, 1] > 1 / (1 + MISS),
        LogisticRegression(class_weight={0: 1, 1: MISS}).fit(X, y).predict(X_test),
    )
    return [-profit(y_test, each) for each in answers]


for f in (ellipsoid, rosen):
    for n in (10, 30):
        race(f, n)
X, labels = PUBLIC["adult"](Path(sys.argv[1]))
y = np.unique(labels, return_inverse=True)[1]
means = np.mean([costs(X, y, seed) for seed in range(5)], 0)
print("adult: evolved {:.4f}, threshold {:.4f}, class_weight {:.4f}".format(*means))
