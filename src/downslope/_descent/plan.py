"""What one call to `fit` or `partial_fit` intends, and what it hands on to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

JUDGED_EPOCHS = 4  # a shorter curve cannot show whether it has settled


class Epoch(NamedTuple):
    """What a `callback` is told after each epoch. Losses are in the target's own units."""

    number: int  # from 1, within this call to fit
    loss: float
    validation_loss: float | None
    validation_score: float | None


@dataclass(frozen=True, kw_only=True)
class Vigil:
    """What is watched, and for how long."""

    epochs: int
    tol: float
    patience: float  # epochs without improvement that are borne
    is_lenient: bool = False  # whether only the epochs that overfit count towards that
    stops_early: bool  # whether validation decides when to stop and which epoch to keep
    verbose: bool
    scorer: Callable[[], float] | None
    callback: Callable[[Epoch], bool | None] | None


@dataclass(frozen=True, kw_only=True)
class Plan(Vigil):
    policy: str  # how the rate moves: the `learning_rate` parameter, with "auto" resolved
    rate: float
    power: float  # for "invscaling"
    warm_up: int  # steps
    step_name: str | None  # the parameter by which the user gave the rate; None if we chose it
    cools_down: bool  # whether running out of patience shortens the schedule, or ends it at once
    warns: bool  # whether an unfinished descent is reported
    delay: int = 0  # the steps in a unit of "invscaling"'s time; 0 to count rows, once an epoch


@dataclass
class Progress:
    seed: int
    epochs: int = 0
    steps: int = 0
    rows: int = 0
    slowdown: float = 1.0  # what backing off and the adaptive policy have done to the rate
    lowest: float = math.inf  # the best that the watched loss has been
    stale: int = 0  # epochs since it fell by `tol`


class Recipe(NamedTuple):
    """How a caller that knows when training will end can make `partial_fit` do as `fit` would."""

    epochs: int
    batch: int
    shape: int | None  # of the schedule; None if the user's policy needs no end
    boost: float  # the schedule's peak, over the constant rate of `partial_fit`
    settings: dict[str, Any]  # parameters to set meanwhile
    is_bold: bool = False  # whether the losses on the way are mostly the noise of a large step
