"""The learning rate from epoch to epoch. Within an epoch, the kernel's schedule moves it."""

from downslope._descent.plan import Plan, Progress
from downslope_kernels.common import schedules
from downslope_kernels.common.schedules import Schedule, rate_at

# These reach zero at the end of the budget, so they need to know it.
PLANNED = {"cosine": schedules.COSINE, "linear": schedules.LINEAR}
FOREVER = 2**62  # steps; kernels count in 64 bits
ADAPTIVE_FACTOR, ADAPTIVE_FLOOR = 5.0, 1e-6  # as in scikit-learn


class Rates:
    def __init__(self, plan: Plan, progress: Progress, steps_per_epoch: int) -> None:
        self._plan, self._progress, self._steps_per_epoch = plan, progress, steps_per_epoch
        self._planned: Schedule | None = None
        self.epochs_left = plan.epochs
        if plan.policy in PLANNED:
            self._plan_ahead(plan.rate * progress.slowdown, plan.warm_up)

    def _plan_ahead(self, rate: float, warm_up: int) -> None:
        steps, shape = self.epochs_left * self._steps_per_epoch, PLANNED[self._plan.policy]
        self._planned = Schedule(shape, rate, self._progress.steps, warm_up, min(steps, FOREVER))

    def schedule(self) -> Schedule:
        """For the coming epoch."""
        if self._planned is not None:
            return self._planned
        plan, progress = self._plan, self._progress
        rate = plan.rate * progress.slowdown
        if plan.policy == "invscaling" and plan.delay:
            return Schedule(schedules.INVERSE, rate, 0, 0, plan.delay, plan.power)
        if plan.policy == "invscaling":
            rate /= (progress.rows + 1) ** plan.power
        return Schedule(schedules.CONSTANT, rate, 0, plan.warm_up, 0)

    def current(self) -> float:
        return rate_at(self.schedule(), self._progress.steps)

    def slow_down(self) -> bool:
        """Answer a plateau with a lower rate, if the policy has one left."""
        if self._plan.policy != "adaptive" or self.current() <= ADAPTIVE_FLOOR:
            return False
        self._progress.slowdown /= ADAPTIVE_FACTOR
        self._progress.stale = 0
        return True

    def cool_down(self) -> None:
        """Bring a long schedule to its end soon. Stopping at a high rate would keep its noise."""
        if self.epochs_left > self._plan.patience:
            self.epochs_left = int(self._plan.patience)
            self._plan_ahead(self.current(), 0)
