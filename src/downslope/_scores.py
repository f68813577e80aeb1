"""From scores, (rows, classes) or the second of two classes' lead, to what a classifier answers."""

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from downslope._memory import Array

TRACE = 1e-300


def choices_from(scores: Array) -> Array:
    return np.asarray(scores.argmax(1) if scores.shape[1] > 1 else scores[:, 0] > 0, np.intp)


def probabilities_from(scores: Array) -> Array:
    if scores.shape[1] > 1:
        return np.asarray(softmax(scores, 1))
    return np.asarray(expit(np.hstack([-scores, scores])))


def log_probabilities_from(scores: Array) -> Array:
    if scores.shape[1] > 1:
        return np.asarray(log_softmax(scores, 1))
    return np.asarray(log_expit(np.hstack([-scores, scores])))


def clipped_probabilities(scores: Array) -> Array:
    """The modified Huber loss's (Zhang, 2004). A row that no class wants is shared evenly."""
    if scores.shape[1] == 1:
        scores = scores * [-1.0, 1.0]
    chances = scores.clip(-1.0, 1.0) + 1.0 + TRACE
    return np.asarray(chances / chances.sum(1, keepdims=True))
