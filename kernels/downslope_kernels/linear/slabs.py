"""Sums over rows are taken in slabs that the shape alone fixes, so threads change no bit."""

from typing import NamedTuple

from downslope_kernels.common.matrix import Span, share
from downslope_kernels.dialect import LANES, inline


class Slabs(NamedTuple):
    number: int
    room: int  # between their sums
    first: int  # the positions that this call shares among them
    last: int


@inline
def rows_in(slabs: Slabs, slab: int) -> Span:
    rows: Span = share(slabs.last - slabs.first, LANES, slab, slabs.number)
    return Span(slabs.first + rows.first, rows.size)
