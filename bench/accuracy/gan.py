"""A default GAN on a ring of 8 clusters and a grid of 25, in odd units, and on white wine.

python bench/accuracy/gan.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score, train_test_split

from downslope import GAN

ANGLES = np.arange(8) * np.pi / 4
MIXTURES = {
    "ring": (2 * np.c_[np.cos(ANGLES), np.sin(ANGLES)], 0.02),
    "grid": (2.0 * np.mgrid[-2:3, -2:3].reshape(2, -1).T, 0.05),
}
OFFSET, UNIT, ROWS = np.array([1.7e9, -40]), np.array([3600, 0.01]), 10_000


def mixture(name, seed):
    (centres, sigma), rng = MIXTURES[name], np.random.default_rng(seed)
    X = centres[rng.integers(len(centres), size=ROWS)] + rng.normal(0, sigma, (ROWS, 2))
    drawn = (GAN(random_state=seed).fit(OFFSET + UNIT * X).sample(ROWS) - OFFSET) / UNIT
    distances = np.linalg.norm(drawn[:, None] - centres, axis=2) / sigma
    is_near = distances.min(1) < 3
    shares = np.bincount(distances.argmin(1)[is_near], minlength=len(centres)) * len(centres) / ROWS
    spread = np.sqrt(np.mean(distances.min(1)[is_near] ** 2) / 2)
    print(
        f"{name} {seed}: the poorest mode has {shares.min():.2f} of its share, "
        f"{is_near.mean():.0%} lie within 3σ, and their spread is {spread:.2f}σ",
        flush=True,
    )


def wine(folder):
    X = pd.read_csv(folder / "wine_quality/winequality-white.csv", sep=";").drop(columns="quality")
    known, real = train_test_split(X.to_numpy(), random_state=0)
    gaussian = np.random.default_rng(0).multivariate_normal(
        known.mean(0), np.cov(known.T), len(real)
    )
    values = [np.unique(column) for column in known.T]
    nearest = [v[np.abs(x[:, None] - v).argmin(1)] for x, v in zip(gaussian.T, values, strict=True)]
    fakes = {
        "GAN": GAN(random_state=0).fit(known).sample(len(real)),
        "Gaussian": gaussian,
        "rounded Gaussian": np.transpose(nearest),
    }
    for name, fake in fakes.items():
        rows, is_fake = np.r_[real, fake], np.repeat([0, 1], len(real))
        told = cross_val_score(HistGradientBoostingClassifier(), rows, is_fake).mean()
        print(f"wine: boosting tells the {name}'s samples from real rows {told:.1%} of the time")


if __name__ == "__main__":
    wine(Path(sys.argv[1]))
    for name in MIXTURES:
        for seed in range(5):
            mixture(name, seed)
