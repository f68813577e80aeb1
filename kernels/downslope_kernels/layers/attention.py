"""Attention within one sequence. Its input holds queries, keys and values, each padded to Lines.

Scores are (keys, queries), so that a softmax runs down the rows, for a Line of queries at once.
"""

from math import sqrt

from downslope_kernels.common.activations import IDENTITY
from downslope_kernels.common.elementary import exp, flushed
from downslope_kernels.common.matrix import (
    Matrix,
    clear_cells,
    columns_of,
    padded,
    row_at,
    rows_of,
    transposed,
)
from downslope_kernels.common.product import OVERWRITE, multiply, simply
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Line,
    fma,
    inline,
    kernel,
    lane_numbers,
    line_of,
    load,
    store,
    where_less,
)
from downslope_kernels.layers.program import Space, turn_over

HIDDEN_SCORE = -1e30


@inline
def over_steps(start: Floats, rows: int, steps: int) -> Matrix:
    return Matrix(start, rows, steps, padded(steps), 1)


@inline
def after(m: Matrix, rows: int) -> Matrix:
    """The next matrix in the scratch."""
    return over_steps(row_at(m, padded(m.rows)), rows, m.columns)


@inline
def set_product(c: Matrix, a: Matrix, b: Matrix, space: Space) -> None:
    multiply(c, a, b, simply(OVERWRITE, IDENTITY, c), space.cells)


@kernel
def weigh_keys(
    shares: Matrix, keys: Matrix, queries: Matrix, is_causal: bool, space: Space
) -> None:
    set_product(shares, keys, queries, space)
    scale: float = 1.0 / sqrt(float(keys.columns))
    for j in range(0, shares.columns, LANES):
        seen: int = min(shares.rows, j + LANES) if is_causal else shares.rows
        for k in range(j if is_causal else seen, seen):
            score: Line = load(row_at(shares, k), j)
            store(
                row_at(shares, k), j, where_less(lane_numbers(), float(k - j), HIDDEN_SCORE, score)
            )
        top: Line = load(shares.data, j)
        for k in range(1, seen):
            top = where_less(top, load(row_at(shares, k), j), load(row_at(shares, k), j), top)
        odds: Line = line_of(0.0)
        for k in range(seen):
            score = flushed(exp((load(row_at(shares, k), j) - top) * scale))
            store(row_at(shares, k), j, score)
            odds += score
        odds = 1.0 / odds
        for k in range(shares.rows):
            store(
                row_at(shares, k),
                j,
                load(row_at(shares, k), j) * odds if k < seen else line_of(0.0),
            )


@kernel
def attend(out: Matrix, x: Matrix, heads: int, space: Space) -> None:
    """The rows after those of `out` are spoilt, up to a whole square."""
    width: int = padded(out.columns)
    size: int = out.columns // max(heads, -heads)
    queries: Matrix = over_steps(space.scratch, width, x.rows)
    mixed: Matrix = after(queries, width)
    shares: Matrix = after(mixed, x.rows)
    turn_over(queries.data, queries.row_step, columns_of(x, 0, width))
    clear_cells(row_at(mixed, out.columns), (width - out.columns) * mixed.row_step)
    for first in range(0, out.columns, size):
        keys: Matrix = columns_of(x, width + first, size)
        weigh_keys(shares, keys, rows_of(queries, first, size), heads < 0, space)
        values: Matrix = transposed(columns_of(x, 2 * width + first, size))
        set_product(rows_of(mixed, first, size), values, shares, space)
    turn_over(out.data, out.row_step, mixed)


@kernel
def through_softmax(slopes: Matrix, shares: Matrix, scale: float) -> None:
    for j in range(0, shares.columns, LANES):
        mean: Line = line_of(0.0)
        for k in range(shares.rows):
            mean = fma(load(row_at(shares, k), j), load(row_at(slopes, k), j), mean)
        for k in range(shares.rows):
            slope: Line = (load(row_at(slopes, k), j) - mean) * load(row_at(shares, k), j)
            store(row_at(slopes, k), j, flushed(slope * scale))


@kernel
def attend_back(below: Matrix, slopes: Matrix, x: Matrix, heads: int, space: Space) -> None:
    """The shares are found again, so memory grows with only one sequence's square."""
    width: int = padded(slopes.columns)
    size: int = slopes.columns // max(heads, -heads)
    queries: Matrix = over_steps(space.scratch, width, x.rows)
    above: Matrix = after(queries, width)
    shares: Matrix = after(above, x.rows)
    by_score: Matrix = after(shares, x.rows)
    found: Matrix = after(by_score, 3 * width)
    turn_over(queries.data, queries.row_step, columns_of(x, 0, width))
    turn_over(above.data, above.row_step, slopes)
    for part in range(3):
        spare: int = (width - slopes.columns) * found.row_step
        clear_cells(row_at(found, part * width + slopes.columns), spare)
    for first in range(0, slopes.columns, size):
        keys: Matrix = columns_of(x, width + first, size)
        asked: Matrix = rows_of(queries, first, size)
        given: Matrix = rows_of(above, first, size)
        weigh_keys(shares, keys, asked, heads < 0, space)
        set_product(by_score, columns_of(x, 2 * width + first, size), given, space)
        through_softmax(by_score, shares, 1.0 / sqrt(float(size)))
        set_product(rows_of(found, first, size), transposed(keys), by_score, space)
        set_product(rows_of(found, width + first, size), asked, transposed(by_score), space)
        set_product(rows_of(found, 2 * width + first, size), given, transposed(shares), space)
    turn_over(below.data, below.row_step, found)
