"""Plans a kernel's sum over rows: its slabs, its threads and the length of its calls."""

from collections.abc import Callable
from typing import Any

from downslope._memory import Array, aligned_zeros, power_of_two_within
from downslope.linear_model._forward import CALL_COST, PAGE
from downslope_kernels.backend import run, threads_for
from downslope_kernels.linear.gram import BAND
from downslope_kernels.linear.slabs import Slabs

MOST_SLABS, FEWEST_ROWS = 64, 128  # the rows are those of a slab in one call
SLAB_COST, SUM_COST = 4e6, 3000  # the least work that repays a slab, and each of its sums
SECOND_SUM_COST = 500  # a second slab may halve the time, and so is worth more


class Summation:
    """`size` rows, each of this `cost`, into `room` sums, which start as zeros."""

    def __init__(self, entry: Callable[..., Any], room: int, size: int, cost: float) -> None:
        repaid = int(size * cost / max(SLAB_COST, SUM_COST * room))
        if size * cost >= 2 * max(SLAB_COST, SECOND_SUM_COST * room):
            repaid = max(2, repaid)
        number = min(MOST_SLABS, power_of_two_within(repaid))
        self.threads = threads_for(size * cost) if number > 1 or room > BAND**2 else 1
        room += PAGE * (number > 1)
        self.slabs = aligned_zeros(number * room, "float64").reshape(number, room)
        step = max(number * FEWEST_ROWS, int(CALL_COST / cost))
        self._calls = [Slabs(number, room, i, min(i + step, size)) for i in range(0, size, step)]
        self._entry = entry

    def run(self, *arguments: Any) -> Any:
        """Gives what the last call does."""
        for slabs in self._calls:
            result = run(self._entry, "float64", self.slabs, *arguments, slabs, self.threads)
        return result

    def total(self, *arguments: Any) -> Array:
        """Run, once, and add up the slabs in the first one."""
        self.run(*arguments)
        first: Array = self.slabs[0]
        for slab in range(1, len(self.slabs)):
            first += self.slabs[slab]
        return first
