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
def ask_for_share(upcoming: Upcoming, done: int, work: int, all_work: int) -> None:
    """Ask for the cache lines that go with this much more of the work. A burst would stall it."""
    if upcoming.rows <= 0:
        return
    # One line more: rows are not aligned, and even a masked load waits for all that it spans.
    lines: int = (min(upcoming.row_bytes, MOST_BYTES) + 2 * LINE_BYTES - 1) // LINE_BYTES
    first: int = upcoming.rows * lines * done // all_work
    r: int = first // lines
    line: int = first - r * lines
    for _ in range(first, upcoming.rows * lines * (done + work) // all_work):
        prefetch(upcoming.cells, upcoming.order[r] * upcoming.row_bytes + line * LINE_BYTES)
        line += 1
        if line == lines:
            line = 0
            r += 1
