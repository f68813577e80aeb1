"""Shuffled rows come from main memory. Asking for them during arithmetic hides the wait."""

from typing import NamedTuple

from downslope_kernels.common.matrix import Matrix, row_at
from downslope_kernels.dialect import (
    LANES,
    LINE_BYTES,
    Bytes,
    Ints,
    at,
    inline,
    prefetch,
    prefetch_to_write,
)

MOST_BYTES = 4096  # of a row; the CPU follows a longer one by itself


class Upcoming(NamedTuple):
    """Rows of a dense table that will soon be read."""

    cells: Bytes
    row_bytes: int
    order: Ints
    rows: int


@inline
def some_of(upcoming: Upcoming, first: int, count: int) -> Upcoming:
    rows: int = min(count, upcoming.rows - first)
    return Upcoming(upcoming.cells, upcoming.row_bytes, at(upcoming.order, first), rows)


@inline
def claim_cells(m: Matrix) -> None:
    for r in range(m.rows):
        for j in range(0, m.columns, LANES):
            prefetch_to_write(row_at(m, r), j)


@inline
def ask_for(upcoming: Upcoming) -> None:
    size: int = min(upcoming.row_bytes, MOST_BYTES)
    for r in range(upcoming.rows):
        start: int = upcoming.order[r] * upcoming.row_bytes
        # One line more: rows are not aligned, and even a masked load waits for all that it spans.
        for offset in range(0, size + LINE_BYTES, LINE_BYTES):
            prefetch(upcoming.cells, start + offset)


@inline
def ask_for_share(upcoming: Upcoming, work: int, work_left: int) -> Upcoming:
    """Ask for as many as go with this much of the work that is left. Returns the rest."""
    if upcoming.rows <= 0:
        return upcoming
    due: int = upcoming.rows * work // work_left
    ask_for(some_of(upcoming, 0, due))
    return some_of(upcoming, due, upcoming.rows)
