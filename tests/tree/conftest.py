import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def shop():
    """A table as users have it, and a target that depends on each kind of column."""
    rng, rows = np.random.default_rng(0), 900
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows).round(2)),
            "town": rng.choice(np.array([*"abcdefg", None], object), rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(90, size=rows), "D"),
            "open": rng.random(rows) < 0.5,
        }
    )
    y = X["size"].fillna(3) + 4 * X.town.isin([*"bdg"]) + (X.day > "2020-02-10") + X.open
    return X, y.to_numpy()
