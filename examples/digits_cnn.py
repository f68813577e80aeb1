"""A convolutional network on scikit-learn's 8 x 8 digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from downslope import NetworkClassifier
from downslope.layers import Conv2D, Dense, Flatten, MaxPool2D

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images[..., None], digits.target, random_state=0)

layers = [
    Conv2D(16, 3, padding="same", activation="relu"),
    MaxPool2D(2),
    Flatten(),
    Dense(64, "relu"),
]
model = NetworkClassifier(layers, max_iter=40, random_state=0).fit(X, y)
model.summary()
print(f"accuracy on unseen digits: {model.score(X_test, y_test):.3f}")
