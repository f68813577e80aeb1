"""Cuts an epoch into kernel calls, and finds by timing how many threads serve it best.

Threads change no bit of a result, so they can be tried on the real work. Whether they pay depends
on the load and on which cores the host has given us, and so the trial is repeated now and then.
"""

import functools
import time
from collections.abc import Callable, Hashable

from downslope_kernels.backend import FLOPS_PER_SECOND, thread_limit

LONGEST_CALL = 0.05  # seconds; Ctrl-C waits for a call to end
TRIAL, BETWEEN_TRIALS = 3e-4, 1e-2
# Seconds of one round's arithmetic for each thread. Outside this range there is nothing to try.
NEVER_PAYS, ALWAYS_PAYS = 1e-6, 2e-4


class Pacer:
    def __init__(self, round_seconds: float, limit: int) -> None:
        most = max(1, min(limit, int(round_seconds / NEVER_PAYS)))
        least = max(1, min(most, int(round_seconds / ALWAYS_PAYS)))
        counts = [most >> halvings for halvings in range(most.bit_length())]
        self._costs = {threads: round_seconds / threads for threads in counts if threads >= least}
        self._timed: set[int] = set()
        self._until_trial, self._trials = 0.0, 0
        self.most = most

    def run(self, call: Callable[[int, int, int], None], rounds: int) -> None:
        """Make calls of (first round, last round, threads) that cover `rounds`."""
        first = 0
        while first < rounds:
            threads, seconds = self._choose()
            cost = self._costs[threads]
            last = min(rounds, first + 1 + int(seconds / cost))
            start = time.perf_counter()
            call(first, last, threads)
            spent = time.perf_counter() - start
            # One slow call may be a compile or a hiccup, so a cost rises only by steps.
            ceiling = cost * (1.3 if threads in self._timed else 4.0)
            self._costs[threads] = min(spent / (last - first) + 1e-9, ceiling)
            self._timed.add(threads)
            self._until_trial -= spent
            first = last

    def _choose(self) -> tuple[int, float]:
        ranked = sorted(self._costs, key=self._costs.__getitem__)
        if len(ranked) == 1:
            return ranked[0], LONGEST_CALL
        if self._until_trial > 0:
            return ranked[0], self._until_trial
        self._trials += 1
        rivals = [n for n in ranked[1:] if ranked[0] // 2 <= n <= 2 * ranked[0] + 1]
        rival = rivals[self._trials % len(rivals)]
        # Early trials come close together, while little is known.
        self._until_trial = max(
            min(self._trials * 4 * TRIAL, BETWEEN_TRIALS), 40 * self._costs[rival]
        )
        return rival, TRIAL


_remembered = functools.lru_cache(maxsize=64)(lambda shape, *args: Pacer(*args))


def pacer_for(shape: Hashable, round_flops: float, most_parts: int) -> Pacer:
    """What was learnt about a shape is kept, for the sake of short fits and `partial_fit`."""
    seconds = round_flops / FLOPS_PER_SECOND
    limit = min(most_parts, thread_limit()) if seconds >= 2 * NEVER_PAYS else 1
    return _remembered(shape, seconds, limit)
