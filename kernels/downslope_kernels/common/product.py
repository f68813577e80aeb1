"""The one matrix product, and what is fused into it.

The order of a cell's sum depends only on the number of terms and on DOTS, so any split of the
result among tiles or threads gives equal bits.
"""

from typing import NamedTuple

from downslope_kernels.common.activations import RELU, activate, apply_slope
from downslope_kernels.common.lookahead import Upcoming, ask_for_share, claim_cells, some_of
from downslope_kernels.common.matrix import Matrix, columns_of, padded, row_at, rows_of, shifted
from downslope_kernels.common.updates import Step, ask_for_state, no_step, update, update_line
from downslope_kernels.dialect import (
    LANES,
    STRIP_LINES,
    Floats,
    Lanes,
    Line,
    as_bytes,
    as_ints,
    at,
    fma,
    held,
    inline,
    keep_rolled,
    kernel,
    lanes,
    line_of,
    load,
    load_like,
    pair_of,
    quad_of,
    store,
    total,
    transpose_square,
    triple_of,
    where_less,
    zero_like,
)

# What happens to the product on its way to memory. Combine them with |.
OVERWRITE = 0
ACCUMULATE = 1  # add what c held
BIAS = 2  # add the first row of `extra`
ACTIVATE = 4
SLOPE = 8  # multiply by the slope of the activation that gave `extra`
UPDATE = 16  # step the parameters `extra` along it; c is then only scratch space
DOTS = 32  # a has so few rows that packing a transposed b would not pay; both are zero-padded
CLAIM = 64  # other cores have read c, so ask for each tile's lines while it is being summed

TILE_ROWS = 6
FINISH_LINES = 24  # fewer would not repay the call, nor hide the wait for a root or a quotient
FEW_TERMS = 4
DEPTH = 512  # terms summed per pass
RESIDENT_LINES = 288  # a strip of b this small stays in the L1 cache, so short sums get wider ones
WIDE_LINES = 8  # of a packed strip: it stays in the L2 cache, and each tile of a in the L1
STRIP_ROOM = WIDE_LINES * (DEPTH + 1)
PANEL_LINES = STRIP_ROOM + DEPTH  # the scratch space that holds a strip of b and a tile of a
PACK_LINES = 32  # rows of b further apart than this are slow to stream, so they are packed,
PACK_ROWS = 48  # provided that this many rows of a will repay the copy
PACK_DEPTH = 192  # a transposed tile of a with more terms than this would overflow the L1 cache


class Finish(NamedTuple):
    how: int
    activation: int
    extra: Matrix
    step: Step
    upcoming: Upcoming  # asked for a few at a time, between tiles


@inline
def simply(how: int, activation: int, extra: Matrix) -> Finish:
    """A finish with no update, and nothing to ask for."""
    nothing: Upcoming = Upcoming(as_bytes(extra.data), 0, as_ints(extra.data), 0)
    return Finish(how, activation, extra, no_step(), nothing)


@inline
def how_in_pass(how: int, p: int, terms: int) -> int:
    """What becomes of the sum of the DEPTH terms from p on."""
    if p + DEPTH < terms:
        how &= ACCUMULATE | BIAS | CLAIM
    return how & ~BIAS | ACCUMULATE if p > 0 else how


@inline
def left_for_later(finish: Finish) -> int:
    """The part of a finish that is not done in registers."""
    return finish.how & (UPDATE if finish.activation == RELU else UPDATE | ACTIVATE | SLOPE)


@inline
def is_fleeting(finish: Finish) -> bool:
    """Whether the product only feeds an update, and so need not reach c."""
    return (finish.how & (UPDATE | ACCUMULATE)) == UPDATE


@kernel
def finish_rows(c: Matrix, extra: Matrix, later: int, finish: Finish) -> None:
    if later & UPDATE:
        update(extra, c, finish.step)
    elif later & ACTIVATE:
        activate(c, finish.activation)
    elif later & SLOPE:
        apply_slope(c, extra, finish.activation)


@inline
def needs_packing(b: Matrix, rows: int) -> bool:
    return b.column_step != 1 or (b.row_step > PACK_LINES * LANES and rows >= PACK_ROWS)


@kernel
def pack(panel: Floats, b: Matrix, by_lines: bool) -> Matrix:
    """Copy a strip of b into consecutive memory. A transposed b is read in whole squares.

    `by_lines` puts each column of Lines after the last, and its column step holds only for those.
    """
    row_step: int = LANES if by_lines else padded(b.columns)
    column_step: int = padded(b.rows) + 1 if by_lines else 1
    if b.column_step == 1:
        for p in range(b.rows):
            for j in range(0, b.columns, LANES):
                store(panel, p * row_step + j * column_step, load(row_at(b, p), j))
    else:
        for j in range(0, b.columns, LANES):
            for p in range(0, b.rows, LANES):
                target: Floats = at(panel, p * row_step + j * column_step)
                transpose_square(target, row_step, at(b.data, j * b.column_step + p), b.column_step)
    return Matrix(panel, b.rows, b.columns, row_step, column_step)


@kernel
def pack_tile(spare: Floats, a: Matrix) -> Matrix:
    """Copy six rows of a transposed a, which take up a cache line or two for each term."""
    for p in range(a.columns):
        terms: Floats = at(a.data, p * a.column_step)
        for r in range(TILE_ROWS):
            spare[p * TILE_ROWS + r] = terms[r]
    return Matrix(spare, TILE_ROWS, a.columns, 1, TILE_ROWS)


@inline
def put_row(c: Matrix, r: int, row: Lanes, how: int, extra: Matrix) -> None:
    """Here ACTIVATE and SLOPE mean ReLU's, which are cheap enough to do in registers."""
    if how & ACCUMULATE:
        row = row + load_like(row, c.data, r * c.row_step)
    if how & ACTIVATE:
        row = where_less(row, 0.0, 0.0, row)
    if how & SLOPE:
        row = where_less(0.0, load_like(row, extra.data, r * extra.row_step), row, 0.0)
    store(c.data, r * c.row_step, row)


@inline
def multiply_tile(
    start: Lanes, height: int, c: Matrix, a: Matrix, b: Matrix, how: int, extra: Matrix
) -> None:
    """`height` is a constant at each call, so the tests on it vanish."""
    t0: Lanes = start
    t1: Lanes = start
    t2: Lanes = start
    t3: Lanes = start
    t4: Lanes = start
    t5: Lanes = start
    for p in range(max(a.columns, 1)):  # a way round the loop would cost four registers
        keep_rolled()
        row: Lanes = load_like(start, b.data, p * b.row_step)
        if height > 1:
            row = held(row)
        column: Floats = at(a.data, p * a.column_step)
        t0 = fma(column[0], row, t0)
        if height > 1:
            t1 = fma(column[a.row_step], row, t1)
        if height > 2:
            t2 = fma(column[2 * a.row_step], row, t2)
        if height > 3:
            t3 = fma(column[3 * a.row_step], row, t3)
        if height > 4:
            t4 = fma(column[4 * a.row_step], row, t4)
        if height > 5:
            t5 = fma(column[5 * a.row_step], row, t5)
    put_row(c, 0, t0, how, extra)
    if height > 1:
        put_row(c, 1, t1, how, extra)
    if height > 2:
        put_row(c, 2, t2, how, extra)
    if height > 3:
        put_row(c, 3, t3, how, extra)
    if height > 4:
        put_row(c, 4, t4, how, extra)
    if height > 5:
        put_row(c, 5, t5, how, extra)


@inline
def tile_height(rows_left: int) -> int:
    """Short tiles leave the multipliers idle, so 8 rows are cut as 4 + 4 and not as 6 + 2."""
    if rows_left <= TILE_ROWS:
        return rows_left
    return TILE_ROWS if rows_left > 9 else (rows_left + 1) // 2


@inline
def multiply_tiles(
    like: Lanes,
    height: int,
    c: Matrix,
    a: Matrix,
    b: Matrix,
    how: int,
    extra: Matrix,
    biases: Floats,
    j: int,
) -> int:
    """Tiles side by side from column j, while a whole one fits. Returns where they end."""
    while j + lanes(like) <= padded(c.columns):
        start: Lanes = load_like(like, biases, j) if how & BIAS else zero_like(like)
        right: Matrix = shifted(b, j * b.column_step)
        multiply_tile(start, height, shifted(c, j), a, right, how, shifted(extra, j))
        j += lanes(like)
    return j


@kernel
def multiply_strip(
    like: Lanes, c: Matrix, a: Matrix, b: Matrix, finish: Finish, spare: Floats
) -> None:
    """c = a @ b for a narrow c. Tiles are finished while they are in the L1 cache."""
    later: int = left_for_later(finish)
    now: int = finish.how & ~later
    fleeting: bool = is_fleeting(finish)
    biases: Floats = finish.extra.data
    done: int = 0  # rows that are finished
    r: int = 0
    while r < a.rows:
        height: int = tile_height(a.rows - r)
        ask_for_share(finish.upcoming, r, height, a.rows)
        out: Matrix = rows_of(c, r - done if fleeting else r, height)
        left: Matrix = rows_of(a, r, height)
        extra: Matrix = rows_of(finish.extra, r, height)
        if later & UPDATE:
            ask_for_state(extra, finish.step)
        elif now & CLAIM:
            claim_cells(out)
        j: int = 0
        if STRIP_LINES == 1 and height < 3 and b.column_step == 1:  # too few sums to hide a wait
            if height == 2:
                j = multiply_tiles(pair_of(0.0), 2, out, left, b, now, extra, biases, 0)
            else:
                j = multiply_tiles(quad_of(0.0), 1, out, left, b, now, extra, biases, 0)
        if height == 6 and a.row_step == 1:
            if c.columns > 4 * LANES and a.columns > PACK_DEPTH:
                left = pack_tile(spare, left)
            # Constant offsets spare five registers.
            left = Matrix(left.data, 6, a.columns, 1, left.column_step)
            multiply_tiles(like, 6, out, left, b, now, extra, biases, 0)
        elif height == 6:
            multiply_tiles(like, 6, out, left, b, now, extra, biases, 0)
        elif height == 5:
            multiply_tiles(like, 5, out, left, b, now, extra, biases, 0)
        elif height == 4:
            multiply_tiles(like, 4, out, left, b, now, extra, biases, 0)
        elif height == 3:
            multiply_tiles(like, 3, out, left, b, now, extra, biases, 0)
        elif height == 2:
            multiply_tiles(like, 2, out, left, b, now, extra, biases, j)
        else:
            multiply_tiles(like, 1, out, left, b, now, extra, biases, j)
        r += height
        if later and (r == a.rows or (r - done) * padded(c.columns) >= FINISH_LINES * LANES):
            out = rows_of(c, 0 if fleeting else done, r - done)
            finish_rows(out, rows_of(finish.extra, done, r - done), later, finish)
            done = r


@kernel
def multiply_by_dots(c: Matrix, a: Matrix, b: Matrix, finish: Finish) -> None:
    for r in range(c.rows):
        out: Floats = row_at(c, r)
        for j in range(c.columns):
            products: Line = line_of(0.0)
            for p in range(0, a.columns, LANES):
                products = fma(load(row_at(a, r), p), load(b.data, j * b.column_step + p), products)
            out[j] = out[j] + total(products) if finish.how & ACCUMULATE else total(products)
    finish_rows(c, finish.extra, finish.how, finish)


@kernel
def update_by_few_terms(c: Matrix, a: Matrix, b: Matrix, finish: Finish) -> None:
    """So short a sum fits in the wait for the last Line's root, and would not repay a tile."""
    for r in range(c.rows):
        ask_for_share(finish.upcoming, r, 1, c.rows)
        factors: Floats = row_at(a, r)
        theta: Floats = row_at(finish.extra, r)
        for j in range(0, c.columns, LANES):
            sums: Line = fma(factors[0], load(b.data, j), 0.0)
            for p in range(1, a.columns):
                keep_rolled()
                sums = fma(factors[p * a.column_step], load(row_at(b, p), j), sums)
            update_line(theta, j, sums, finish.step)


@kernel
def multiply(c: Matrix, a: Matrix, b: Matrix, finish: Finish, panel: Floats) -> None:
    """c = a @ b, finished as `finish` says. Either factor may be a transposed view."""
    if c.rows == 0:
        return
    if finish.how & DOTS:
        multiply_by_dots(c, a, b, finish)
        return
    if a.columns > 0 and a.columns <= FEW_TERMS and is_fleeting(finish) and b.column_step == 1:
        update_by_few_terms(c, a, b, finish)
        return
    upcoming: Upcoming = finish.upcoming
    packs: bool = needs_packing(b, a.rows)
    by_lines: bool = packs and STRIP_LINES == 1 and a.rows >= PACK_ROWS
    spare: Floats = at(panel, STRIP_ROOM * LANES)
    for p in range(0, a.columns, DEPTH):
        how: int = how_in_pass(finish.how, p, a.columns)
        left: Matrix = columns_of(a, p, DEPTH)
        widest: int = max(STRIP_LINES, min(4, RESIDENT_LINES // left.columns))
        if by_lines:
            widest = WIDE_LINES
        elif a.rows < TILE_ROWS:  # b is read once or twice, so it need not stay in the cache
            widest = 4
        j: int = 0
        while j < c.columns:
            # A strip of one Line is slow, so five Lines are cut as 3 + 2.
            lines: int = padded(c.columns - j) // LANES
            lines = min(3 if lines == 5 and STRIP_LINES > 1 else lines, widest)
            out: Matrix = columns_of(c, j, lines * LANES)
            right: Matrix = columns_of(rows_of(b, p, DEPTH), j, lines * LANES)
            if packs:
                right = pack(panel, right, by_lines)
            extra: Matrix = columns_of(finish.extra, j, lines * LANES)
            due: int = 0  # the last pass shares the upcoming rows among its strips
            if upcoming.rows > 0 and p + DEPTH >= a.columns:
                due = upcoming.rows * out.columns // (c.columns - j)
            soon: Upcoming = some_of(upcoming, 0, due)
            upcoming = some_of(upcoming, due, upcoming.rows)
            strip: Finish = Finish(how, finish.activation, extra, finish.step, soon)
            if STRIP_LINES == 1 or lines == 1:
                multiply_strip(line_of(0.0), out, left, right, strip, spare)
            elif lines == 2:
                multiply_strip(pair_of(0.0), out, left, right, strip, spare)
            elif lines == 3:
                multiply_strip(triple_of(0.0), out, left, right, strip, spare)
            else:
                multiply_strip(quad_of(0.0), out, left, right, strip, spare)
            j += lines * LANES
