"""The race's networks with default training, on a random 8,000 of 10,000 MNIST digits.

`python bench/accuracy/digits.py` prints each one's accuracy on the rest, over three splits.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from downslope import NetworkClassifier

sys.path.insert(0, str(Path(__file__).parents[1] / "race"))
import layers as race

for name, case in race.CASES.items():
    scores = []
    for seed in range(3):
        parts = train_test_split(*race.data(case["kind"]), train_size=8000, random_state=seed)
        model = NetworkClassifier(race.stack(case["kind"], case["width"]), random_state=seed)
        scores.append(model.fit(*parts[::2]).score(*parts[1::2]))
    print(f"{name:12}{np.mean(scores):.4f}", flush=True)
