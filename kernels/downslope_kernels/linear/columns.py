"""Predicts one output for a table that lies column by column, as pandas and Polars keep it.

A row's products are added in the order of `row_dot`, so the layout changes no bit.
"""

from downslope_kernels.common.links import Link, apply_link
from downslope_kernels.common.matrix import Matrix, Span, clear_cells, padded, share
from downslope_kernels.common.table import Table, cells_at
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Line,
    at,
    entry,
    fma,
    inline,
    kernel,
    load,
    narrow,
    prange,
    prefetch,
    store,
)
from downslope_kernels.linear.passes import Linear

BAND_ROWS = 1024


@inline
def add_column(sums: Doubles, turned: Table, j: int, coef: float, rows: Span, then: int) -> None:
    """Meanwhile it asks for the column that comes `then`."""
    for r in range(0, rows.size, LANES):
        prefetch(turned.cells, (then * turned.columns + rows.first + r) * turned.cell_bytes)
        cells: Line = narrow(cells_at(turned, j * turned.columns + rows.first + r, rows.size - r))
        store(sums, r, fma(cells, coef, load(sums, r)))


@kernel
def band_dots(sums: Doubles, model: Linear, turned: Table, columns: int, rows: Span) -> None:
    """`sums` has a band for each lane of `row_dot`, and the results end in the first."""
    whole: int = columns & -LANES
    step: int = padded(rows.size)
    for lane in range(LANES):
        own: Doubles = at(sums, lane * step)
        clear_cells(own, step)
        if whole + lane < columns:
            add_column(own, turned, whole + lane, model.coefs[whole + lane], rows, lane)
        for j in range(lane, whole, LANES):
            add_column(
                own, turned, j, model.coefs[j], rows, j + LANES if j + LANES < columns else lane + 1
            )
    half: int = LANES * step >> 1
    while half >= step:
        for r in range(0, half, LANES):
            store(sums, r, load(sums, r) + load(sums, half + r))
        half >>= 1
    for r in range(0, step, LANES):
        store(sums, r, load(sums, r) + model.intercepts[0])


@entry
def predict_by_columns(
    out: Doubles,
    model: Linear,
    turned: Table,
    columns: int,
    link: Link,
    scratch: Doubles,
    room: int,
    threads: int,
) -> bool:
    """`turned` is the transposed table. Say whether every raw prediction was finite."""
    for thread in prange(threads):
        mine: Span = share(turned.columns, LANES, thread, threads)
        sums: Doubles = at(scratch, thread * room + LANES)
        scratch[thread * room] = 0.0
        for first in range(mine.first, mine.first + mine.size, BAND_ROWS):
            rows: Span = Span(first, min(BAND_ROWS, mine.first + mine.size - first))
            band_dots(sums, model, turned, columns, rows)
            raw: Matrix = Matrix(sums, 1, rows.size, padded(rows.size), 1)
            scratch[thread * room] += apply_link(at(out, first * link.width), raw, link)
    probe: float = 0.0
    for part in range(threads):
        probe += scratch[part * room]
    return probe == 0.0
