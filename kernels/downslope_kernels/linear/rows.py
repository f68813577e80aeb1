"""One row of a table against one vector, straight from where the row lies."""

from downslope_kernels.common.examples import row_number
from downslope_kernels.common.table import Table, cell_at, cells_at
from downslope_kernels.dialect import (
    LANES,
    Bytes,
    Doubles,
    Ints,
    Line,
    at,
    fma,
    inline,
    is_null,
    line_of,
    load,
    load_narrowed,
    narrow,
    prefetch,
    store,
    total,
)

STARTS_AHEAD = 16  # rows
ASKED_CELLS = 32


@inline
def bytes_ahead(table: Table, order: Ints, position: int, last: int) -> Bytes:
    """Where a later dense row starts. `row_dot` asks for half of it and `add_row` for the rest,
    so that memory is busy during both."""
    row: int = row_number(order, min(position, last - 1)) if is_null(table.starts) else 0
    return at(table.cells, row * table.columns * table.cell_bytes)


@inline
def ask_for_sparse_row(table: Table, order: Ints, position: int, last: int) -> None:
    """A shuffled row's first cells, and where a later one starts. The CPU follows a long row."""
    if is_null(table.starts) or is_null(order):
        return
    prefetch(table.starts, order[min(position + STARTS_AHEAD, last - 1)])
    row: int = order[min(position, last - 1)]
    first: int = table.starts[row]
    for k in range(first, first + ASKED_CELLS, LANES):
        prefetch(table.cells, k * table.cell_bytes)
        prefetch(table.indices, k)


@inline
def centred(table: Table, row: int, j: int, count: int) -> Line:
    cells: Line = narrow(cells_at(table, row * table.columns + j, count))
    return cells - load_narrowed(table.scaling, j, count)


@inline
def stored_term(table: Table, vector: Doubles, k: int) -> float:
    return cell_at(table, k) * vector[table.indices[k]]


@inline
def sparse_dot(table: Table, row: int, vector: Doubles) -> float:
    """Terms are added in fours, or each would wait for the sum of the last."""
    end: int = table.starts[row + 1]
    rest: int = end - ((end - table.starts[row]) & 3)
    result: float = 0.0
    for k in range(table.starts[row], rest, 4):
        pair: float = stored_term(table, vector, k) + stored_term(table, vector, k + 1)
        result += pair + (stored_term(table, vector, k + 2) + stored_term(table, vector, k + 3))
    for k in range(rest, end):
        result += stored_term(table, vector, k)
    return result


@inline
def row_dot(table: Table, row: int, vector: Doubles, ahead: Bytes) -> float:
    if not is_null(table.starts):
        return sparse_dot(table, row, vector)
    whole: int = table.columns & -LANES
    rest: int = table.columns - whole
    products: Line = line_of(0.0)
    if rest > 0:
        products = centred(table, row, whole, rest) * load_narrowed(vector, whole, rest)
    for j in range(0, whole, LANES):
        prefetch(ahead, j * table.cell_bytes >> 1)
        products = fma(centred(table, row, j, LANES), load(vector, j), products)
    prefetch(ahead, whole * table.cell_bytes >> 1)
    return total(products)


@inline
def term_of(table: Table, row: int, vector: Doubles, j: int) -> float:
    if j >= table.columns:
        return 0.0
    return (cell_at(table, row * table.columns + j) - table.scaling[j]) * vector[j]


@inline
def short_dot(table: Table, row: int, vector: Doubles) -> float:
    """`row_dot`, bit for bit, for up to four dense cells, which would not repay a Line."""
    even: float = term_of(table, row, vector, 0) + term_of(table, row, vector, 2)
    return even + (term_of(table, row, vector, 1) + term_of(table, row, vector, 3))


@inline
def add_cells(vector: Doubles, j: int, cells: Line, scale: float, factors: Doubles) -> None:
    times: Line = line_of(scale)
    if not is_null(factors):  # one at a time, since a factor's square may overflow
        cells = cells * load(factors, j)
        times = times * load(factors, j)
    store(vector, j, fma(cells, times, load(vector, j)))


@inline
def add_row(
    vector: Doubles, table: Table, row: int, scale: float, factors: Doubles, ahead: Bytes
) -> None:
    """vector += row * scale * factors ** 2. Both are padded, and `factors` may be NULL."""
    if not is_null(table.starts):
        for k in range(table.starts[row], table.starts[row + 1]):
            column: int = table.indices[k]
            if is_null(factors):
                vector[column] += cell_at(table, k) * scale
            else:
                vector[column] += cell_at(table, k) * factors[column] * (scale * factors[column])
        return
    whole: int = table.columns & -LANES
    for j in range(0, whole, LANES):
        prefetch(ahead, (table.columns + j) * table.cell_bytes >> 1)
        add_cells(vector, j, centred(table, row, j, LANES), scale, factors)
    prefetch(ahead, table.columns * table.cell_bytes - 1)
    if whole < table.columns:
        add_cells(vector, whole, centred(table, row, whole, table.columns - whole), scale, factors)
