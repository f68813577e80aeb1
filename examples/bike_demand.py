"""Forecast the next hour's bike rentals from the day before it, with a GRU.

python examples/bike_demand.py hour.csv

The file is the Bike Sharing data set of Fanaee-T and Gama (2013), from the UCI repository.
"""

import sys

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from downslope import NetworkRegressor
from downslope.layers import GRU

hours = pd.read_csv(sys.argv[1])
table = hours[["cnt", "hr", "weekday", "workingday", "temp", "hum", "weathersit"]].to_numpy(float)
X, y = sliding_window_view(table[:-1], 24, axis=0).swapaxes(1, 2), table[24:, 0]

# Time runs one way, so the later hours validate and the last ones test.
past, recent, future = slice(0, -4000), slice(-4000, -2500), slice(-2500, None)
model = NetworkRegressor([GRU(32)], random_state=0)
model.fit(X[past], y[past], X_val=X[recent], y_val=y[recent])
for name, forecast in ("the GRU", model.predict(X[future])), ("a day ago", X[future, 0, 0]):
    print(f"RMSE of {name}: {np.sqrt(np.mean((forecast - y[future]) ** 2)):.0f}")
