"""Train a network on scikit-learn's handwritten digits, with raw pixels and default settings."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from downslope import MLPClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

for attempt in "first fit, which loads the kernels", "second fit":
    start = time.perf_counter()
    model = MLPClassifier(random_state=0).fit(X_train, y_train)
    print(f"{attempt}: {time.perf_counter() - start:.2f} s")
print(f"accuracy on {len(y_test)} unseen digits: {model.score(X_test, y_test):.3f}")
