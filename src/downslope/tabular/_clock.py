"""Shares what is left of a time limit among the jobs that are still to run."""

import math
import threading
from time import perf_counter


class Clock:
    def __init__(self, seconds: float | None) -> None:
        self._end = perf_counter() + (math.inf if seconds is None else seconds)
        self._limit = seconds
        self._lock = threading.Lock()
        self._claims, self._threads = 1.0, 1
        self.is_abandoned = False
        self.was_short = False  # whether any job did less than it would have with no limit

    @property
    def seconds(self) -> float:
        return max(0.0, self._end - perf_counter())

    def expect(self, claims: float, threads: int, reserve: float) -> None:
        """Jobs of these claims in all will run, so many at once. `reserve` is kept for later."""
        self._end -= reserve * (self._limit or 0.0)
        self._claims, self._threads = claims, threads

    def allot(self, claim: float) -> Allotment:
        with self._lock:
            share = min(1.0, claim * self._threads / max(self._claims, claim))
            self._claims -= claim
        now = perf_counter()
        return Allotment(self, now + share * max(0.0, self._end - now))

    def abandon(self) -> None:
        self.is_abandoned = True


class Allotment:
    def __init__(self, clock: Clock, end: float) -> None:
        self._clock, self._end = clock, end

    @property
    def seconds(self) -> float:
        return max(0.0, self._end - perf_counter())

    def trim(self, wanted: int, seconds_each: float) -> int:
        """How many of these steps there is time for. It is at least one."""
        affordable = max(1, int(min(wanted, self.seconds / seconds_each)))
        if affordable < wanted:
            self._clock.was_short = True
        return affordable

    def is_over(self, *_: object) -> bool:
        if self.seconds == 0:
            self._clock.was_short = True
        return self._clock.is_abandoned or self.seconds == 0
