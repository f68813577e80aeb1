"""X'(Xw + b - y) from the raw cells, with every sum held as two float64s: about 32 digits.

Refinement needs them. In float64 alone, it gains nothing on a badly conditioned fit with large
residuals. The error of a sum is Knuth's, and that of a product comes from `fma`.
"""

from downslope_kernels.common.examples import Examples, row_number
from downslope_kernels.common.matrix import Span, padded, share
from downslope_kernels.common.table import Table, cells_at
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Line,
    at,
    entry,
    fma,
    inline,
    is_null,
    kernel,
    line_of,
    load,
    narrow,
    prange,
    store,
    total,
)
from downslope_kernels.linear.slabs import Slabs, rows_in


@inline
def sum_error(a: Line, b: Line) -> Line:
    moved: Line = (a + b) - a
    return (a - ((a + b) - moved)) + (b - moved)


@inline
def product_error(a: Line, b: Line) -> Line:
    return fma(a, b, 0.0 - a * b)


@inline
def stored_span(table: Table, row: int) -> Span:
    if is_null(table.starts):
        return Span(row * table.columns, table.columns)
    return Span(table.starts[row], table.starts[row + 1] - table.starts[row])


@inline
def pick(vector: Doubles, table: Table, cells: Span, j: int, spare: Doubles) -> Line:
    """The entries of a padded vector that go with a row's stored cells, from the jth on."""
    if is_null(table.starts):
        return load(vector, j)
    store(spare, 0, line_of(0.0))
    for k in range(min(LANES, cells.size - j)):
        spare[k] = vector[table.indices[cells.first + j + k]]
    return load(spare, 0)


@inline
def place(vector: Doubles, table: Table, cells: Span, j: int, spare: Doubles, line: Line) -> None:
    if is_null(table.starts):
        store(vector, j, line)
        return
    store(spare, 0, line)
    for k in range(min(LANES, cells.size - j)):
        vector[table.indices[cells.first + j + k]] = spare[k]


@kernel
def add_exact_slab(
    highs: Doubles, theta: Doubles, table: Table, examples: Examples, slab: Span
) -> None:
    last: int = padded(table.columns)  # the intercept's Line
    lows: Doubles = at(highs, last + LANES)
    spare: Doubles = at(lows, last + LANES)
    for position in range(slab.first, slab.first + slab.size):
        row: int = row_number(examples.order, position)
        cells: Span = stored_span(table, row)
        high: Line = line_of(0.0)
        low: Line = line_of(0.0)
        for j in range(0, cells.size, LANES):
            x: Line = narrow(cells_at(table, cells.first + j, cells.size - j))
            other: Line = pick(theta, table, cells, j, spare)
            low += sum_error(high, x * other) + product_error(x, other)
            high += x * other
        # From here on, every lane holds the same number: the row's weighted residual.
        store(spare, 0, high)
        spare[LANES] = theta[last]
        high = line_of(-examples.targets[row * examples.width])
        low = line_of(total(low))
        for k in range(LANES + 1):
            low += sum_error(high, line_of(spare[k]))
            high += spare[k]
        other = line_of(1.0 if is_null(examples.weights) else examples.weights[row])
        x = high + low
        low = fma(sum_error(high, low), other, product_error(x, other))
        high = x * other

        for j in range(0, cells.size, LANES):
            x = narrow(cells_at(table, cells.first + j, cells.size - j))
            other = pick(highs, table, cells, j, spare)
            error: Line = sum_error(other, x * high) + fma(x, low, product_error(x, high))
            place(highs, table, cells, j, spare, other + x * high)
            place(lows, table, cells, j, spare, pick(lows, table, cells, j, spare) + error)
        store(lows, last, load(lows, last) + (sum_error(load(highs, last), high) + low))
        store(highs, last, load(highs, last) + high)


@entry
def add_exact_gradient(
    sums: Doubles, theta: Doubles, table: Table, examples: Examples, slabs: Slabs, threads: int
) -> None:
    """For the first target. `theta` is the padded coefs and a Line that starts with the intercept.

    Each slab's sums hold the high parts in that layout, then the low parts, then two spare Lines.
    """
    for thread in prange(threads):
        mine: Span = share(slabs.number, 1, thread, threads)
        for slab in range(mine.first, mine.first + mine.size):
            out: Doubles = at(sums, slab * slabs.room)
            add_exact_slab(out, theta, table, examples, rows_in(slabs, slab))
