"""Leaves other programs their cores. A team that must share one spends most of its time waiting."""

import contextlib
import math
import time

import psutil

WORK_BETWEEN_LOOKS = 0.06  # seconds; the system counts its time in hundredths
STALE = 0.5  # seconds, after which a look says nothing about the present
TAKEN = 0.35  # of a core: a program that wants a whole one gets only a half beside us


class Crowding:
    def __init__(self) -> None:
        self._free = self._cores = psutil.cpu_count() or 1
        self._looked, self._others, self._work = -math.inf, 0.0, 0.0

    def threads(self, wanted: int, now: float) -> int:
        """At least half of them: on a machine that is full, fewer would only forgo our share."""
        if now - self._looked > STALE:
            return wanted
        return min(wanted, max(self._free, (wanted + 1) // 2))

    def note_work(self, start: float, end: float) -> None:
        """Looking takes a while, so only work that has taken much longer pays for it."""
        self._work += end - start
        if self._work < WORK_BETWEEN_LOOKS:
            return
        with contextlib.suppress(OSError):  # a sandbox may hide the counts
            counts = psutil.cpu_times()
            others, span = counts.user + counts.system - time.process_time(), end - self._looked
            load = (others - self._others) / span if span <= STALE else 0.0
            self._free = self._cores - int(load + 1 - TAKEN)
            self._looked, self._others = end, others
        self._work = 0.0
