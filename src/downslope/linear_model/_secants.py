"""The memory of L-BFGS: its last moves, and the change in gradient that each brought."""

import copy
from collections import deque
from collections.abc import Callable

import numpy as np

from downslope._memory import Array, power_of_two_within, round_up
from downslope.linear_model._forward import LINE
from downslope_kernels.backend import run, threads_for
from downslope_kernels.linear.secants import Loop, apply_secants

MEMORY = 12
PART_CELLS, MOST_PARTS = 2**14, 64
CELL_COST = 100  # of one pass, as flops


class Secants:
    def __init__(self, size: int) -> None:
        self._size, self._room = size, round_up(size, LINE)
        self._moves, self._changes = np.zeros((2, MEMORY, self._room))  # unused rows take no memory
        self._dots = np.zeros(MEMORY)
        self._kept: deque[int] = deque(maxlen=MEMORY)  # their rows, oldest first
        self._parts = min(MOST_PARTS, power_of_two_within(size // PART_CELLS))
        self._threads = min(self._parts, threads_for(CELL_COST * size))

    def __len__(self) -> int:
        return len(self._kept)

    def clear(self) -> None:
        self._kept.clear()

    def add(self, move: Array, change: Array) -> None:
        row = (self._kept[-1] + 1) % MEMORY if self._kept else 0
        self._moves[row, : self._size] = move.ravel()
        self._changes[row, : self._size] = change.ravel()
        self._dots[row] = np.vdot(move, change)
        self._kept.append(row)

    def within(self, free: Array) -> Secants:
        """As if only the `free` parameters had moved."""
        twin, mask = copy.copy(self), np.zeros(self._room)
        mask[: self._size] = free.ravel()
        twin._moves, twin._changes = (
            self._moves[: len(self)] * mask,
            self._changes[: len(self)] * mask,
        )
        twin._dots = np.einsum("ij,ij->i", twin._moves, twin._changes)
        return twin

    def step(self, slope: Array, first_guess: Callable[[Array], Array]) -> Array:
        """Downhill, by a guess at the inverse Hessian that the secants correct."""
        useful = [row for row in self._kept if self._dots[row] > 1e-300]
        if not useful:
            return first_guess(-slope.ravel()).reshape(slope.shape)
        padded = np.zeros(self._room)
        step = np.negative(slope.ravel(), out=padded[: self._size])
        fixed = padded, np.zeros(MEMORY), np.empty(self._parts * LINE)

        def apply(probes: Array, addends: Array, turns: list[int]) -> None:
            loop = Loop(probes, addends, self._dots, self._room, self._parts)
            run(apply_secants, "float64", *fixed, loop, np.array(turns), len(turns), self._threads)

        apply(self._moves, self._changes, useful[::-1])
        change = self._changes[useful[-1], : self._size]
        scale = self._dots[useful[-1]] / np.vdot(change, first_guess(change))
        np.multiply(first_guess(step), scale, out=step)
        apply(self._changes, self._moves, useful)
        return step.reshape(slope.shape)
