"""How the learning rate moves from step to step."""

from math import cos
from typing import NamedTuple

from downslope_kernels.dialect import inline

CONSTANT = 0
COSINE = 1
LINEAR = 2
INVERSE = 3  # rate / (1 + step / horizon) ** power


class Schedule(NamedTuple):
    shape: int
    rate: float  # at its peak
    start: int  # the step at which it begins
    warm_up: int  # steps over which it rises to that peak
    horizon: int  # steps after which COSINE or LINEAR has reached zero
    power: float = 0.0


@inline
def rate_at(schedule: Schedule, step: int) -> float:
    """The rate after `step` earlier steps."""
    step -= schedule.start
    if step < schedule.warm_up:
        return schedule.rate * (step + 1.0) / schedule.warm_up
    if schedule.shape == CONSTANT:
        return schedule.rate
    done: float = float(step - schedule.warm_up) / (schedule.horizon - schedule.warm_up)
    if schedule.shape == COSINE:
        return schedule.rate * 0.5 * (1.0 + cos(3.141592653589793 * done))
    if schedule.shape == LINEAR:
        return schedule.rate * (1.0 - done)
    return float(schedule.rate / (1.0 + done) ** schedule.power)
