"""Prediction: each block of rows goes through all the layers while it is in cache."""

from downslope_kernels.common.links import Link, apply_link
from downslope_kernels.common.matrix import Matrix, Span, share
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.common.table import Table
from downslope_kernels.dialect import LANES, Doubles, Floats, Ints, at, entry, kernel, prange
from downslope_kernels.network.layout import Block, Network
from downslope_kernels.network.passes import Dropout, forward, take_in
from downslope_kernels.network.sparse import Source


@kernel
def predict_span(
    out: Doubles,
    net: Network,
    table: Table,
    order: Ints,
    link: Link,
    scratch: Floats,
    capacity: int,
    mine: Span,
) -> None:
    """`scratch` holds a Line for the probe, a panel and a block."""
    panel: Floats = at(scratch, LANES)
    probe: float = 0.0
    for first in range(mine.first, mine.first + mine.size, capacity):
        rows: int = min(capacity, mine.first + mine.size - first)
        block: Block = Block(at(panel, PANEL_LINES * LANES), capacity, 0, rows, panel)
        source: Source = Source(table, order, first)
        probe += take_in(net, block, source)
        raw: Matrix = forward(net, block, source, Dropout(1.0, panel, 0, 0))
        probe += apply_link(at(out, first * link.width), raw, link)
    scratch[0] = probe


@entry
def predict(
    out: Doubles,
    net: Network,
    table: Table,
    order: Ints,
    link: Link,
    scratch: Floats,
    room: int,
    capacity: int,
    first: int,
    last: int,
    threads: int,
) -> bool:
    """Fill rows `first` to `last` of `out`, and say whether all that was met was finite."""
    for thread in prange(threads):
        mine: Span = share(last - first, 1, thread, threads)
        span: Span = Span(first + mine.first, mine.size)
        predict_span(out, net, table, order, link, at(scratch, thread * room), capacity, span)
    probe: float = 0.0
    for part in range(threads):
        probe += scratch[part * room]
    return probe == 0.0


@entry
def predict_each(
    out: Doubles,
    net: Network,
    span: int,
    members: int,
    table: Table,
    order: Ints,
    rows: int,
    link: Link,
    scratch: Floats,
    room: int,
    capacity: int,
    threads: int,
) -> None:
    """Fill `out`, (members, rows, width), for as many thetas, which lie `span` apart."""
    for thread in prange(threads):
        mine: Span = share(members, 1, thread, threads)
        for member in range(mine.first, mine.first + mine.size):
            own: Network = Network(net.levels, net.depth, at(net.theta, member * span))
            results: Doubles = at(out, member * rows * link.width)
            space: Floats = at(scratch, thread * room)
            predict_span(results, own, table, order, link, space, capacity, Span(0, rows))
