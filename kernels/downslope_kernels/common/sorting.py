"""Sparse rows put in order of column, with no comparisons. A vectoriser leaves them out of order.

A row marks its columns in a field of bits, and the marks before a cell's own give its place.
A second field marks the words of the first that are in use, so that the empty ones are not read.
"""

from downslope_kernels.common.matrix import Span, share
from downslope_kernels.common.table import Table
from downslope_kernels.dialect import (
    Bytes,
    Int32s,
    Ints,
    as_doubles,
    as_singles,
    at,
    count_ones,
    entry,
    inline,
    kernel,
    lowest_one,
    prange,
    without_lowest_one,
)

PAIR = 2  # a word of marks, and the place of its first cell


@inline
def words_for(bits: int) -> int:
    return (bits + 63) >> 6


@inline
def set_bit(word: Ints, place: int) -> None:
    one: int = 1
    word[0] |= one << (place & 63)


@kernel
def sort_span(cells: Bytes, indices: Int32s, table: Table, marks: Ints, rows: Span) -> bool:
    used: Ints = at(marks, PAIR * words_for(table.columns))
    for row in range(rows.first, rows.first + rows.size):
        first: int = table.starts[row]
        end: int = table.starts[row + 1]
        for k in range(first, end):
            column: int = table.indices[k]
            set_bit(at(marks, PAIR * (column >> 6)), column)
            set_bit(at(used, column >> 12), column >> 6)
        place: int = first
        for group in range(words_for(words_for(table.columns))):
            waiting: int = used[group]
            used[group] = 0
            while waiting != 0:
                pair: Ints = at(marks, PAIR * (64 * group + lowest_one(waiting)))
                waiting = without_lowest_one(waiting)
                pair[1] = place
                place += count_ones(pair[0])
        if place != end:
            return False
        for k in range(first, end):
            column = table.indices[k]
            pair = at(marks, PAIR * (column >> 6))
            place = pair[1] + count_ones(pair[0] & ~(-1 << (column & 63)))
            indices[place] = column
            if table.cell_bytes == 8:
                as_doubles(cells)[place] = as_doubles(table.cells)[k]
            else:
                as_singles(cells)[place] = as_singles(table.cells)[k]
        for k in range(first, end):
            marks[PAIR * (table.indices[k] >> 6)] = 0
    return True


@entry
def sort_rows(
    cells: Bytes, indices: Int32s, table: Table, rows: int, scratch: Ints, room: int, threads: int
) -> bool:
    """Give up, and say so, if a row repeats a column. Each thread has `room` zeros of scratch."""
    for thread in prange(threads):
        mine: Span = share(rows, 1, thread, threads)
        marks: Ints = at(scratch, thread * room + PAIR)
        scratch[thread * room] = sort_span(cells, indices, table, marks, mine)
    done: int = 0
    for part in range(threads):
        done += scratch[part * room]
    return done == threads
