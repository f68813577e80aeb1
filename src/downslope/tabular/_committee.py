"""Fits every member on every split, and weighs them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from downslope._config import config_context
from downslope._descent.watch import progress_bar
from downslope._fields import Fields
from downslope._memory import Array
from downslope._objective import Judge
from downslope._threads import in_threads
from downslope.tabular._blend import blend
from downslope.tabular._boosters import TreeBag, fit_booster, least_booster_seconds
from downslope.tabular._clock import Allotment, Clock
from downslope.tabular._effort import Effort, NetworkEffort
from downslope.tabular._features import Features, Inputs
from downslope.tabular._linear import fit_linear
from downslope.tabular._networks import NetworkBag, fit_network, least_network_seconds
from downslope.tabular._task import Task
from downslope_kernels import backend
from downslope_kernels.common.randomness import random_bits

LINEAR, TREES = "linear", "boosted trees"
LINEAR_CLAIM, BLEND_CLAIM = 0.12, 0.04  # shares of a time limit
SPENDABLE = 0.4  # on the shortest fits, since their time is only reckoned


class Member(NamedTuple):
    """A member's weight in the blend, and its R² or accuracy on rows that it had not seen."""

    weight: float
    score: float


@dataclass(frozen=True)
class Committee:
    members: dict[str, Member]
    bags: dict[str, Any]  # of the members that have weight
    sharpness: float  # multiplies the blend
    score: float

    def predict(self, inputs: Inputs) -> Array:
        terms = (self.members[name].weight * bag.predict(inputs) for name, bag in self.bags.items())
        return np.asarray(self.sharpness * sum(terms))

    def saved(self) -> dict[str, Any]:
        return {
            "members": list(self.members),
            "member_table": np.array(list(self.members.values())),
            "sharpness": self.sharpness,
            "score": self.score,
        } | {
            f"{name}.{key}": value
            for name, bag in self.bags.items()
            for key, value in bag.saved().items()
        }

    @classmethod
    def restored(cls, fields: Fields, features: Features, outputs: int) -> Self:
        names = fields.take("members", list)
        table = fields.array("member_table", len(names), 2, finite=False).tolist()
        members = {str(name): Member(*row) for name, row in zip(names, table, strict=True)}
        bags = {
            name: (TreeBag if name == TREES else NetworkBag).restored(
                fields.under(name), features, outputs
            )
            for name, member in members.items()
            if member.weight > 0
        }
        if not bags:
            raise ValueError("member_table gives no member a weight")
        return cls(members, bags, fields.take("sharpness", float), fields.take("score", float))


def convene(
    task: Task, splits: list[Array], effort: Effort, seed: int, clock: Clock, verbose: bool
) -> Committee:
    """Each split is a mask of the rows to hold out. If none are, no network can be trained."""
    networks, fewer = _affordable(task, splits, effort, clock.seconds * backend.thread_limit())
    clock.was_short |= len(fewer) < len(splits) or bool(splits[0].any() and not networks)
    splits = fewer
    fitters: dict[str, tuple[Callable[[Task, Array, int, Allotment], Any], float]] = {
        name: (partial(fit_network, each), each.seconds) for name, each in networks.items()
    }
    fitters[TREES] = partial(fit_booster, effort), effort.tree_seconds  # last: it can stop any time
    jobs = [(name, number) for name in fitters for number in range(len(splits))]
    threads = min(backend.thread_limit(), len(jobs))
    with progress_bar(verbose, len(jobs) + 1, "model") as show:
        fitted = {LINEAR: fit_linear(task, splits, clock.allot(LINEAR_CLAIM))}
        show()

        def run(job: int) -> tuple[Any, Array]:
            name, number = jobs[job]
            (fit, claim), held = fitters[name], splits[number]
            with config_context(threads=1):  # whole models on a thread each lose nothing to waiting
                bag = fit(task, held, random_bits(seed, job), clock.allot(claim))
                show()
                return bag, bag.predict(task.inputs, np.flatnonzero(held)) if held.any() else held

        clock.expect(sum(fitters[name][1] for name, _ in jobs), threads, BLEND_CLAIM)
        done = in_threads(run, range(len(jobs)), threads, clock.abandon)
    fitted |= {
        name: [bag for (of, _), (bag, _) in zip(jobs, done, strict=True) if of == name]
        for name in fitters
    }
    if not splits[0].any():
        members = dict.fromkeys(fitted, Member(1 / len(fitted), math.nan))
        return Committee(members, {name: bags[0] for name, bags in fitted.items()}, 1.0, math.nan)
    linear = (
        bag.predict(task.inputs, np.flatnonzero(held))
        for bag, held in zip(fitted[LINEAR], splits, strict=True)
    )
    return _weigh(task, splits, fitted, [*linear, *(raw for _, raw in done)])


def _affordable(
    task: Task, splits: list[Array], effort: Effort, seconds: float
) -> tuple[dict[str, NetworkEffort], list[Array]]:
    """Short of time, splits are given up first, and then the networks."""
    networks = effort.networks if splits[0].any() else {}
    trees = least_booster_seconds(task)
    both = trees + sum(least_network_seconds(each, task) for each in networks.values())
    networks, least = (networks, both) if both < SPENDABLE * seconds else ({}, trees)
    return networks, splits[: max(1, int(min(len(splits), SPENDABLE * seconds / least)))]


def _weigh(
    task: Task, splits: list[Array], fitted: dict[str, list[Any]], found: list[Array]
) -> Committee:
    """`found` are the predictions for each split's rows, member by member."""
    votes = np.sum(splits, 0)
    raws, rows = np.zeros((len(fitted), task.sample.size, task.outputs)), np.flatnonzero(votes)
    for number, raw in enumerate(found):
        member, split = divmod(number, len(splits))
        raws[member, splits[split]] += raw
    raws = np.ascontiguousarray(raws[:, rows] / votes[rows, None])
    shares, judge = blend(task, raws, rows), Judge(task.objective(), task.sample.only(rows))
    sharpness = float(shares.sum())
    shares = shares / sharpness if sharpness else np.full(len(shares), 1 / len(shares))
    each = zip(fitted, shares.tolist(), raws, strict=True)
    members = {name: Member(share, judge.score(raw)) for name, share, raw in each}
    bags = {name: type(bags[0]).mean(bags) for name, bags in fitted.items() if members[name].weight}
    return Committee(members, bags, sharpness, judge.score(np.einsum("m,mik->ik", shares, raws)))
