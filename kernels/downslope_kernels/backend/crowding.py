"""Leaves other programs their cores. A team that must share one spends most of its time waiting."""

import contextlib
import math
import time
from typing import NamedTuple

import psutil

WORK_BETWEEN_LOOKS = 0.06  # seconds; the system counts its time in hundredths
LONGEST_BREAK = 0.03  # seconds; a program that works only while we rest is not in our way
TAKEN = 0.35  # of a core: a program that wants a whole one gets only a half beside us


class Look(NamedTuple):
    time: float
    others: float  # seconds of a core that they have had so far


class Crowding:
    def __init__(self) -> None:
        self._free = self._cores = psutil.cpu_count() or 1
        self._look: Look | None = None
        self._work, self._ended = 0.0, -math.inf

    def threads(self, wanted: int, now: float) -> int:
        """At least half of them: on a machine that is full, fewer would only forgo our share."""
        if now - self._ended > LONGEST_BREAK:
            self._free, self._look = self._cores, None
        return min(wanted, max(self._free, (wanted + 1) // 2))

    def note_work(self, start: float, end: float) -> None:
        """Looking takes a while, so only work that has taken much longer pays for it."""
        self._work, self._ended = self._work + end - start, end
        if self._work < WORK_BETWEEN_LOOKS:
            return
        self._work, last = 0.0, self._look
        with contextlib.suppress(OSError):  # a sandbox may hide the counts
            counts = psutil.cpu_times()
            self._look = Look(end, counts.user + counts.system - time.process_time())
            if last is not None:
                load = (self._look.others - last.others) / (end - last.time)
                self._free = self._cores - int(load + 1 - TAKEN)
