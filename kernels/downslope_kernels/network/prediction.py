"""Prediction: each block of rows goes through all the layers while it is in cache."""

from downslope_kernels.common.links import Link, apply_link
from downslope_kernels.common.matrix import Matrix, Span, share
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.common.table import Table
from downslope_kernels.common.team import NO_PART, Team, member_of, next_part
from downslope_kernels.dialect import LANES, Doubles, Floats, Ints, at, entry, kernel, prange
from downslope_kernels.network.layout import WIDTH, Block, Network, field
from downslope_kernels.network.passes import (
    Dropout,
    forward,
    forward_outputs,
    forward_units,
    take_in,
)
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


@kernel
def share_layers(net: Network, block: Block, team: Team) -> None:
    for i in range(1, net.depth):
        part: int = next_part(team, i, NO_PART)
        while part != NO_PART:
            units: Span = share(field(net, i, WIDTH), LANES, part, team.size)
            if units.size > 0:
                forward_units(net, block, i, units)
            part = next_part(team, i, part)


@entry
def predict_together(
    out: Doubles,
    net: Network,
    table: Table,
    order: Ints,
    link: Link,
    scratch: Floats,
    capacity: int,
    board: Ints,
    rows: int,
    threads: int,
) -> bool:
    """`predict`, for one block of a dense network. Threads share out the units and not the rows,
    so each reads only its own part of the weights.

    `scratch` holds a panel for each thread, and then the block. The board starts as zeros.
    """
    space: Floats = at(scratch, threads * PANEL_LINES * LANES)
    block: Block = Block(space, capacity, 0, rows, scratch)
    probe: float = take_in(net, block, Source(table, order, 0))
    for thread in prange(threads):
        own: Block = Block(space, capacity, 0, rows, at(scratch, thread * PANEL_LINES * LANES))
        share_layers(net, own, member_of(board, threads, thread))
    return probe + apply_link(out, forward_outputs(net, block), link) == 0.0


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
