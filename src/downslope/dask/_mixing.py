"""Deals the rows out at random, so that every chunk is a fair sample whatever their order was."""

import math
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed
from scipy import sparse

from downslope._data.sample import Sample
from downslope._memory import Array

GROUP = 32  # chunks that deal to each other; all to all would need a task for every pair


class Hand(NamedTuple):
    X: Array
    targets: Array
    weights: Array | None

    def rows(self, which: Array | slice) -> Hand:
        return Hand(
            self.X[which],
            self.targets[which],
            None if self.weights is None else self.weights[which],
        )


def mixed(samples: list[Delayed], fewest: int, seed: int) -> list[Delayed]:
    """Each result is a Hand, or None. There are as many as there were, or `fewest`."""
    hands = [delayed(_hand)(sample) for sample in samples]
    random = np.random.default_rng([seed, 3])
    for _ in range(max(1, math.ceil(math.log(len(hands), GROUP)))):
        groups, dealt = np.array_split(random.permutation(len(hands)), -(-len(hands) // GROUP)), []
        for group in groups:
            count = max(len(group), fewest if len(groups) == 1 else 0)
            piles = [
                delayed(_deal, nout=count)(hands[i], count, random.integers(2**32)) for i in group
            ]
            dealt += [
                delayed(_gather)(random.integers(2**32), *pile) for pile in zip(*piles, strict=True)
            ]
        hands = dealt
    return hands


def _hand(sample: Sample | None) -> Hand | None:
    if sample is None:
        return None
    weights = None if sample.weights is None else sample.weights * sample.weight_unit
    hand = Hand(sample.rows.data, sample.targets, weights)
    return hand if sample.picked is None else hand.rows(sample.picked)


def _deal(hand: Hand | None, count: int, seed: int) -> list[Hand | None]:
    if hand is None:
        return [None] * count
    order = np.random.default_rng(seed).permutation(len(hand.targets))
    return [hand.rows(order[(first + seed) % count :: count]) for first in range(count)]


def _gather(seed: int, *pile: Hand | None) -> Hand | None:
    hands = [hand for hand in pile if hand is not None and len(hand.targets)]
    if not hands:
        return None
    X, targets, weights = zip(*hands, strict=True)
    whole = Hand(
        sparse.vstack(X, "csr") if sparse.issparse(X[0]) else np.concatenate(X),
        np.concatenate(targets),
        None if weights[0] is None else np.concatenate(weights),
    )
    return whole.rows(np.random.default_rng(seed).permutation(len(whole.targets)))
