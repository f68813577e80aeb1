"""Runs a stack forward. Its layout takes longer to make than a few samples do, so it is kept."""

import contextlib
from typing import NamedTuple

import numpy as np

from downslope._descent.pacing import LONGEST_CALL
from downslope._memory import Array, empty_result
from downslope.deep._samples import Feed
from downslope.deep._stack import Stack
from downslope.deep._workshop import Workshop
from downslope_kernels.backend import FLOPS_PER_SECOND, run, threads_for
from downslope_kernels.layers.program import Program, Rooms
from downslope_kernels.layers.training import run_program

KEPT_BYTES = 2**23  # of scratch space; more would be needed only by work that repays making it


class Layout(NamedTuple):
    longest: int  # rows in a sample
    samples: int
    flops: int  # of the longest
    program: Program
    rooms: Rooms


def raw_predictions(stack: Stack, longest: int, feed: Feed, answers: Array) -> Array:
    """For positions that have these many rows of `answers` each."""
    size, places = len(answers), np.zeros(len(answers) + 1, np.int64)
    answers.cumsum(out=places[1:])
    out = empty_result(places[-1], stack.graph.output.channels)
    layout, threads = _borrow(stack, longest, size)
    given = out, places, layout.program, layout.rooms, *feed
    step = threads * max(layout.rooms.capacity, int(LONGEST_CALL * FLOPS_PER_SECOND / layout.flops))
    for first in range(0, size, step):
        run(run_program, stack.precision, *given, first, min(first + step, size), threads)
    # After an overflow, even the padding may hold NaN.
    if layout.rooms.cells.nbytes <= KEPT_BYTES and np.isfinite(out).all():
        stack.spare_layout.append(layout)
    return out


def _borrow(stack: Stack, longest: int, size: int) -> tuple[Layout, int]:
    """A layout, and the threads to use. It is lent, so that Python threads can share a model."""
    with contextlib.suppress(IndexError):
        layout: Layout = stack.spare_layout.pop()
        threads = min(size, threads_for(size * layout.flops))
        is_enough = layout.samples >= size and len(layout.rooms.starts) >= threads
        if is_enough and layout.longest == longest:
            return layout, threads
    workshop = Workshop(stack, longest)
    threads = min(size, threads_for(size * workshop.flops))
    built = workshop.build(min(workshop.capacity, size), threads)
    return Layout(longest, size, workshop.flops, *built), threads
