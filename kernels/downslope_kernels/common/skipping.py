"""The product, when most cells of a factor are zero, as a ReLU's values and slopes are.

A word of bits marks which of 64 terms are not zero, and only those are added. They are added in the
order of `multiply`, so for finite factors the choice between the two changes only the time.
"""

from downslope_kernels.common.lookahead import Upcoming, ask_for_share, claim_cells, some_of
from downslope_kernels.common.matrix import (
    Matrix,
    clear_cells,
    columns_of,
    flip,
    padded,
    row_at,
    rows_of,
    shifted,
    transposed,
)
from downslope_kernels.common.product import (
    ACCUMULATE,
    BIAS,
    CLAIM,
    DEPTH,
    DOTS,
    OVERWRITE,
    UPDATE,
    Finish,
    finish_rows,
    how_in_pass,
    is_fleeting,
    left_for_later,
    multiply,
    needs_packing,
    pack,
    put_row,
)
from downslope_kernels.dialect import (
    LANES,
    STRIP_LINES,
    Floats,
    Ints,
    Lanes,
    as_ints,
    at,
    count_ones,
    fma,
    inline,
    kernel,
    line_of,
    load,
    load_like,
    lowest_one,
    nonzero_lanes,
    pair_of,
    quad_of,
    triple_of,
    without_lowest_one,
)

WORD = 64  # terms; their rows of a strip of b stay in the L1 cache
BAND_ROWS = 256  # of a, whose sums and marks stay in the L2 cache
SAMPLED_ROWS = 4
# Where things start in the panel, in Lines. A packed piece of b, or of the sums, comes first.
ZEROS_AT = 4 * WORD
SUMS_AT = ZEROS_AT + 4
MARKS_AT = SUMS_AT + 4 * BAND_ROWS
# Costs, where `multiply` takes 1 for each term in each Line.
TERM_COST = 4.0  # in a strip of up to four Lines: each sum waits for its last term
WORD_COST = 22.0  # likewise
MARK_COST = 16.0  # of a word
TURN_COST = 8.0  # of a Line of the result
LEAST_COST = 1000.0  # a smaller product would not repay a look at its factors


@inline
def word_of(cells: Floats, count: int) -> int:
    word: int = 0
    for j in range(0, count, LANES):
        word |= nonzero_lanes(load(cells, j)) << j
    return word if count == WORD else word & ~(-1 << count)


@inline
def turn_bits(words: Ints) -> None:
    """Transpose a square of bits, by swapping ever smaller blocks across the diagonal."""
    side: int = WORD // 2
    lower: int = 0xFFFFFFFF
    while side > 0:
        for top in range(0, WORD, 2 * side):
            for k in range(top, top + side):
                change: int = (words[k] >> side ^ words[k + side]) & lower
                words[k] ^= change << side
                words[k + side] ^= change
        side >>= 1
        lower ^= lower << side


@kernel
def mark_terms(marks: Ints, a: Matrix) -> None:
    """marks[w * BAND_ROWS + r] gets word w of row r."""
    for p in range(0, a.columns, WORD):
        words: Ints = at(marks, p // WORD * BAND_ROWS)
        terms: int = min(WORD, a.columns - p)
        if a.column_step == 1:
            for r in range(a.rows):
                words[r] = word_of(at(row_at(a, r), p), terms)
            continue
        for top in range(0, a.rows, WORD):
            for k in range(WORD):
                cells: Floats = at(a.data, (p + k) * a.column_step + top)
                words[top + k] = word_of(cells, min(WORD, a.rows - top)) if k < terms else 0
            turn_bits(at(words, top))


@kernel
def add_marked(
    like: Lanes,
    c: Matrix,
    start: Matrix,
    a: Matrix,
    b: Matrix,
    words: Ints,
    how: int,
    extra: Matrix,
) -> None:
    """c = start + a @ b, for one word of terms and a c as wide as `like`."""
    for r in range(c.rows):
        sums: Lanes = load_like(like, start.data, r * start.row_step)
        factors: Floats = row_at(a, r)
        word: int = words[r]
        while word != 0:
            p: int = lowest_one(word)
            word = without_lowest_one(word)
            sums = fma(factors[p * a.column_step], load_like(like, b.data, p * b.row_step), sums)
        put_row(c, r, sums, how, extra)


@kernel
def put_turned(c: Matrix, sums: Matrix, extra: Matrix, finish: Finish, panel: Floats) -> None:
    """Finish a transposed c from its sums, a Line of their columns at a time."""
    units: int = padded(sums.rows)
    clear_cells(row_at(sums, sums.rows), (units - sums.rows) * sums.row_step)
    for j in range(0, c.columns, LANES):
        out: Matrix = transposed(columns_of(c, j, LANES))
        turned: Matrix = Matrix(panel, out.rows, units, units, 1)
        if (finish.how & (UPDATE | ACCUMULATE)) == OVERWRITE:
            turned = Matrix(out.data, out.rows, units, out.row_step, 1)
        flip(turned, shifted(sums, j))
        if finish.how & ACCUMULATE:
            for r in range(out.rows):
                for k in range(0, units, LANES):
                    put_row(shifted(out, k), r, load(row_at(turned, r), k), ACCUMULATE, out)
        else:
            out = turned
        finish_rows(out, transposed(columns_of(extra, j, LANES)), finish.how & UPDATE, finish)


@kernel
def multiply_band(
    c: Matrix, a: Matrix, b: Matrix, extra: Matrix, finish: Finish, panel: Floats
) -> None:
    """Up to BAND_ROWS rows and DEPTH terms. `extra` is that part of the finish's."""
    marks: Ints = as_ints(at(panel, MARKS_AT * LANES))
    mark_terms(marks, a)
    zeros: Floats = at(panel, ZEROS_AT * LANES)
    clear_cells(zeros, 4 * LANES)
    later: int = left_for_later(finish)
    is_direct: bool = c.column_step == 1 and not is_fleeting(finish)
    j: int = 0
    while j < c.columns:
        lines: int = padded(c.columns - j) // LANES
        lines = 3 if lines > 4 and lines % 4 else min(lines, 4)
        out: Matrix = columns_of(c, j, lines * LANES)
        ask_for_share(finish.upcoming, j, out.columns, c.columns)
        if finish.how & CLAIM:
            claim_cells(out if c.column_step == 1 else transposed(out))
        sums: Matrix = Matrix(at(panel, SUMS_AT * LANES), out.rows, out.columns, 4 * LANES, 1)
        beside: Matrix = columns_of(extra, j, out.columns)
        first: Floats = at(finish.extra.data, j) if finish.how & BIAS else zeros
        start: Matrix = Matrix(first, out.rows, out.columns, 0, 1)
        for p in range(0, a.columns, WORD):
            left: Matrix = columns_of(a, p, WORD)
            right: Matrix = columns_of(rows_of(b, p, WORD), j, out.columns)
            if needs_packing(b, a.rows):
                right = pack(panel, right, False)
            words: Ints = at(marks, p // WORD * BAND_ROWS)
            how: int = OVERWRITE
            if is_direct and p + WORD >= a.columns:
                sums = out
                how = finish.how & ~later
            if lines == 4:
                add_marked(quad_of(0.0), sums, start, left, right, words, how, beside)
            elif lines == 3:
                add_marked(triple_of(0.0), sums, start, left, right, words, how, beside)
            elif lines == 2:
                add_marked(pair_of(0.0), sums, start, left, right, words, how, beside)
            else:
                add_marked(line_of(0.0), sums, start, left, right, words, how, beside)
            start = sums
        if c.column_step == 1:
            finish_rows(sums, beside, later, finish)
        else:
            put_turned(out, sums, beside, finish, panel)
        j += lines * LANES


@kernel
def cost_of_skipping(a: Matrix, columns: int, limit: float) -> float:
    """For a @ b with so many columns, judged by a few rows unless it must pass `limit`."""
    strips: int = (padded(columns) // LANES + 3) // 4
    cost: float = a.rows * ((a.columns + WORD - 1) // WORD) * (MARK_COST + strips * WORD_COST)
    if cost >= limit:
        return cost
    stored: Matrix = a if a.column_step == 1 else transposed(a)
    sampled: int = min(stored.rows, SAMPLED_ROWS)
    terms: int = 0
    for k in range(sampled):
        cells: Floats = row_at(stored, (2 * k + 1) * stored.rows // (2 * sampled))
        for j in range(0, stored.columns, LANES):
            terms += count_ones(nonzero_lanes(load(cells, j)))
    return cost + strips * TERM_COST * terms * stored.rows / sampled


@inline
def plain_cost(a: Matrix, columns: int) -> float:
    return a.rows * a.columns * (padded(columns) // LANES) / min(STRIP_LINES, 2)


@kernel
def try_skipping(c: Matrix, a: Matrix, b: Matrix, finish: Finish, panel: Floats) -> bool:
    """Do the product, if that would be the quicker way. A gradient may skip the zeros of b."""
    plain: float = plain_cost(a, c.columns)
    cost: float = cost_of_skipping(a, c.columns, plain)
    extra: Matrix = finish.extra
    if a.column_step != 1 and (finish.how & ~(ACCUMULATE | UPDATE | CLAIM)) == 0:
        turning: float = TURN_COST * c.rows * (padded(c.columns) // LANES)
        other: float = turning + cost_of_skipping(transposed(b), c.rows, min(plain, cost) - turning)
        if other < min(plain, cost):
            cost = other
            factor: Matrix = a
            a = transposed(b)
            b = transposed(factor)
            c = transposed(c)
            extra = transposed(extra)
    if cost >= plain:
        return False
    upcoming: Upcoming = finish.upcoming
    for top in range(0, c.rows, BAND_ROWS):
        for p in range(0, a.columns, DEPTH):
            how: int = how_in_pass(finish.how, p, a.columns)
            multiply_band(
                rows_of(c, top, BAND_ROWS),
                columns_of(rows_of(a, top, BAND_ROWS), p, DEPTH),
                rows_of(b, p, DEPTH),
                rows_of(extra, top, BAND_ROWS),
                Finish(how, finish.activation, finish.extra, finish.step, upcoming),
                panel,
            )
            upcoming = some_of(upcoming, 0, 0)
    return True


@inline
def multiply_skipping(c: Matrix, a: Matrix, b: Matrix, finish: Finish, panel: Floats) -> None:
    """`multiply`, for factors that may be mostly zeros."""
    is_small: bool = plain_cost(a, c.columns) < LEAST_COST or (finish.how & DOTS) != 0
    if is_small or not try_skipping(c, a, b, finish, panel):
        multiply(c, a, b, finish, panel)
