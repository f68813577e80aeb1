"""The first layer on sparse rows, in time that follows their cells and not their columns.

A zero stays zero in a column that is not centred, and adds nothing to a sum. The other terms are
added in the order of `multiply`, so predictions are those of dense rows, bit for bit. So is the
gradient of a batch of up to DEPTH rows; a larger one's differs by rounding.
"""

from typing import NamedTuple

from downslope_kernels.common.examples import row_number
from downslope_kernels.common.matrix import Matrix, clear_cells, row_at
from downslope_kernels.common.product import DEPTH
from downslope_kernels.common.table import Table, cell_at, input_cell
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Ints,
    fma,
    inline,
    is_null,
    kernel,
    load,
    store,
)


class Source(NamedTuple):
    """Where a block's rows come from."""

    table: Table
    order: Ints
    first: int


class Term(NamedTuple):
    """A cell that is stored or centred, and the places of the next of each kind."""

    column: int  # the table's width, past the last
    value: float
    stored: int
    centred: int


@inline
def skips_zeros(source: Source) -> bool:
    return not is_null(source.table.centred)


@inline
def term_at(table: Table, row: int, stored: int, centred: int) -> Term:
    held: int = table.indices[stored] if stored < table.starts[row + 1] else table.columns
    j: int = min(held, table.centred[centred])
    if j == table.columns:
        return Term(j, 0.0, stored, centred)
    value: float = input_cell(table, cell_at(table, stored) if j == held else 0.0, j)
    return Term(j, value, stored + int(j == held), centred + int(j == table.centred[centred]))


@inline
def add_scaled(sums: Floats, factor: float, terms: Floats, count: int) -> None:
    for u in range(0, count, LANES):
        store(sums, u, fma(factor, load(terms, u), load(sums, u)))


@kernel
def multiply_sparse(
    values: Matrix, source: Source, weights: Matrix, biases: Floats, spare: Floats
) -> None:
    """values = rows @ weights + biases. `spare` holds one row of them."""
    table: Table = source.table
    for r in range(values.rows):
        row: int = row_number(source.order, source.first + r)
        out: Floats = row_at(values, r)
        for u in range(0, values.columns, LANES):
            store(out, u, load(biases, u))
        term: Term = term_at(table, row, table.starts[row], 0)
        while term.column < table.columns:
            end: int = min(table.columns, (term.column // DEPTH + 1) * DEPTH)  # of this pass
            sums: Floats = spare if end > DEPTH else out
            clear_cells(spare, values.columns)
            while term.column < end:
                add_scaled(sums, term.value, row_at(weights, term.column), values.columns)
                term = term_at(table, row, term.stored, term.centred)
            add_scaled(out, 1.0, spare, values.columns)


@kernel
def add_sparse_gradient(
    sums: Matrix, source: Source, slopes: Matrix, first: int, adds: bool
) -> None:
    """sums = rows' @ slopes for the columns from `first` on, perhaps on top of what it held."""
    table: Table = source.table
    if not adds:
        clear_cells(sums.data, sums.rows * sums.row_step)
    for r in range(slopes.rows):
        row: int = row_number(source.order, source.first + r)
        term: Term = term_at(table, row, table.starts[row], 0)
        while term.column < first + sums.rows:
            if term.column >= first:
                own: Floats = row_at(sums, term.column - first)
                add_scaled(own, term.value, row_at(slopes, r), sums.columns)
            term = term_at(table, row, term.stored, term.centred)
