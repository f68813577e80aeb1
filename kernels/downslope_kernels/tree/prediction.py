"""Adds up what trees predict, tree by tree, in one of two ways that give the same bits.

A walk takes each row down its own path. A sweep tries every split of a small tree on whole vectors
of rows, from the leaves up, which is quicker than following any of them.
"""

from typing import NamedTuple

from downslope_kernels.common.matrix import Span, share
from downslope_kernels.common.table import Table, cell_at
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Ints,
    Quad,
    as_doubles,
    as_ints,
    as_singles,
    at,
    bits_of,
    entry,
    inline,
    is_null,
    kernel,
    load_bits,
    load_like,
    prange,
    prefetch,
    quad_of,
    store,
    where_less,
)
from downslope_kernels.tree.levels import MOST_CODES
from downslope_kernels.tree.nodes import LEVEL_WORDS, bit, has_bit

LARGEST = 1.7976931348623157e308  # an infinite cell counts as this
STRIP = 32  # rows in a sweep: a Quad
NODES_AHEAD = 48  # rows whose nodes are on their way from memory
MARK_WORDS = 8  # for each sparse row, with a bit set for each stored column modulo their bits
MOST_SWEPT = 255  # nodes in a tree

# What a walk must be ready for.
SINGLE_CELLS = 0
DOUBLE_CELLS = 1
LEVEL_CELLS = 2  # a table with categories always comes dense, in float64
SPARSE_CELLS = 3


class Paths(NamedTuple):
    """A node is a threshold, and a link: child << 32 | column << 1 | whether NaN goes right.

    Children count from their tree's root. A leaf is its own left child, and sends all that way.
    """

    roots: Ints
    nodes: Doubles
    levels: Ints  # (nodes, LEVEL_WORDS); NULL if no split is by category
    values: Doubles  # (nodes, width)
    width: int
    outputs: int  # trees take turns at them, if they are more than `width`


class Sweeps(NamedTuple):
    """A step is a threshold, a number for each side, and the rows of scratch that it uses.

    Those are packed as input << 48 | left << 32 | right << 16 | result, and a side is worth its
    number plus its row. Row 0 holds zeros, and a tree's result ends in row 1.

    The inputs from `numbers` on are words, each with the verdicts of 64 splits on a row's level. A
    step that reads one has the place of its bit as a threshold.
    """

    starts: Ints  # of each tree's steps; NULL if the trees cannot be swept
    steps: Doubles
    columns: Ints  # of each input
    fillers: Doubles  # the infinity that stands for NaN in each input
    verdicts: Ints  # (inputs - numbers, codes): a bit is set if the row goes left
    numbers: int
    inputs: int


class Errand(NamedTuple):
    sums: Doubles  # (rows, outputs), which is added to; or NULL
    leaves: Ints  # (rows, trees); or NULL
    first_tree: int
    trees: int


@inline
def stored_cell(table: Table, row: int, column: int) -> float:
    low: int = table.starts[row]
    size: int = table.starts[row + 1] - low
    while size > 1:
        low += (size >> 1) * int(table.indices[low + (size >> 1)] <= column)
        size -= size >> 1
    return cell_at(table, low) if size == 1 and table.indices[low] == column else 0.0


@inline
def mark_stored(marks: Ints, table: Table, rows: Span) -> None:
    for r in range(rows.size):
        words: Ints = at(marks, r * MARK_WORDS)
        for word in range(MARK_WORDS):
            words[word] = 0
        for k in range(table.starts[rows.first + r], table.starts[rows.first + r + 1]):
            words[table.indices[k] >> 6 & (MARK_WORDS - 1)] |= bit(table.indices[k] & 63)


@inline
def read_cell(table: Table, row: int, column: int, cells: int, marks: Ints) -> float:
    """A sparse row's marks spare the search for nearly all of its zeros."""
    if cells == SINGLE_CELLS:
        return as_singles(table.cells)[row * table.columns + column]
    if cells == SPARSE_CELLS:
        is_marked: int = has_bit(marks, column & (64 * MARK_WORDS - 1))
        return stored_cell(table, row, column) if is_marked else 0.0
    return as_doubles(table.cells)[row * table.columns + column]


@inline
def level_code(x: float) -> int:
    """Any cell gives some code, and with no branch."""
    return bits_of(x + 4503599627370497.0) & (255 * int(x == x))  # 2**52 + 1


@inline
def descend(scratch: Ints, paths: Paths, root: int, table: Table, rows: Span, cells: int) -> None:
    """All the rows take one step at a time, so none waits for memory or on a branch.

    `scratch` holds each row's place, its marks, and row << 32 | node for those still on their way.
    """
    marks: Ints = at(scratch, rows.size)
    active: Ints = at(marks, rows.size * MARK_WORDS)
    nodes: Doubles = at(paths.nodes, 2 * root)
    for r in range(rows.size):
        active[r] = r << 32
    size: int = rows.size
    while size > 0:
        kept: int = 0
        for i in range(size):
            soon: int = active[i + NODES_AHEAD] & 0xFFFFFFFF
            prefetch(nodes, 2 * soon)
            row: int = active[i] >> 32
            node: int = active[i] & 0xFFFFFFFF
            link: int = as_ints(nodes)[2 * node + 1]
            column: int = link >> 1 & 0x7FFFFFFF
            x: float = read_cell(
                table, rows.first + row, column, cells, at(marks, row * MARK_WORDS)
            )
            right: int = int(nodes[2 * node] < x) | (int(x != x) & link)
            if cells == LEVEL_CELLS:
                prefetch(paths.levels, (root + soon) * LEVEL_WORDS)
                right |= has_bit(at(paths.levels, (root + node) * LEVEL_WORDS), level_code(x))
            scratch[row] = node
            active[kept] = (row << 32) + (link >> 32) + right
            kept += int(link >> 32 != node)
        size = kept


@kernel
def walk(errand: Errand, paths: Paths, table: Table, rows: Span, places: Ints) -> None:
    if not is_null(table.starts):
        mark_stored(at(places, rows.size), table, rows)
    for t in range(errand.trees):
        tree: int = errand.first_tree + t
        root: int = paths.roots[tree]
        if not is_null(table.starts):
            descend(places, paths, root, table, rows, SPARSE_CELLS)
        elif table.cell_bytes == 4:
            descend(places, paths, root, table, rows, SINGLE_CELLS)
        elif is_null(paths.levels):
            descend(places, paths, root, table, rows, DOUBLE_CELLS)
        else:
            descend(places, paths, root, table, rows, LEVEL_CELLS)
        if is_null(errand.sums):
            for r in range(rows.size):
                errand.leaves[(rows.first + r) * errand.trees + t] = places[r]
            continue
        sums: Doubles = at(
            errand.sums, rows.first * paths.outputs + tree * paths.width % paths.outputs
        )
        if paths.width == 1:
            for r in range(rows.size):
                sums[r * paths.outputs] += paths.values[root + places[r]]
            continue
        for r in range(rows.size):
            values: Doubles = at(paths.values, (root + places[r]) * paths.width)
            for o in range(paths.width):
                sums[r * paths.outputs + o] += values[o]


@inline
def gather_inputs(inputs: Doubles, sweeps: Sweeps, table: Table, rows: Span) -> None:
    """A column is there twice if some splits send its missing cells left, and others right."""
    raw: Quad = quad_of(0.0)
    for k in range(sweeps.numbers):
        cells: Doubles = at(inputs, k * STRIP)
        if k == 0 or sweeps.columns[k] != sweeps.columns[k - 1]:
            for r in range(rows.size):
                cells[r] = cell_at(table, (rows.first + r) * table.columns + sweeps.columns[k])
            raw = load_like(raw, cells, 0)
            raw = where_less(LARGEST, raw, LARGEST, where_less(raw, -LARGEST, -LARGEST, raw))
        store(cells, 0, where_less(raw * 0.0, 1.0, raw, sweeps.fillers[k]))
    for k in range(sweeps.numbers, sweeps.inputs):
        verdicts: Ints = at(sweeps.verdicts, (k - sweeps.numbers) * MOST_CODES)
        for r in range(rows.size):
            x: float = cell_at(table, (rows.first + r) * table.columns + sweeps.columns[k])
            as_ints(inputs)[k * STRIP + r] = verdicts[level_code(x)]


@kernel
def sweep(
    errand: Errand, outputs: int, sweeps: Sweeps, table: Table, rows: Span, results: Doubles
) -> None:
    column: Doubles = at(results, (MOST_SWEPT + 1) * STRIP)
    inputs: Doubles = at(column, STRIP)
    gather_inputs(inputs, sweeps, table, rows)
    store(results, 0, quad_of(0.0))
    for o in range(min(outputs, errand.trees)):
        sums: Doubles = at(errand.sums, rows.first * outputs + (errand.first_tree + o) % outputs)
        for r in range(rows.size):
            column[r] = sums[r * outputs]
        summed: Quad = load_like(quad_of(0.0), column, 0)
        for tree in range(errand.first_tree + o, errand.first_tree + errand.trees, outputs):
            for k in range(sweeps.starts[tree + 1] - 1, sweeps.starts[tree] - 1, -1):
                step: Doubles = at(sweeps.steps, 4 * k)
                uses: int = as_ints(step)[3]
                cells: Doubles = at(inputs, (uses >> 48) * STRIP)
                threshold: float = step[0]
                if uses >> 48 >= sweeps.numbers:
                    for j in range(0, STRIP, LANES):
                        store(column, j, load_bits(as_ints(cells), j, int(threshold), 1))
                    cells = column
                    threshold = -0.5
                x: Quad = load_like(summed, cells, 0)
                left: Quad = load_like(summed, results, (uses >> 32 & 0xFFFF) * STRIP) + step[1]
                right: Quad = load_like(summed, results, (uses >> 16 & 0xFFFF) * STRIP) + step[2]
                store(results, (uses & 0xFFFF) * STRIP, where_less(threshold, x, right, left))
            summed += load_like(summed, results, STRIP)
        store(column, 0, summed)
        for r in range(rows.size):
            sums[r * outputs] = column[r]


@kernel
def run_errand(
    errand: Errand,
    paths: Paths,
    sweeps: Sweeps,
    table: Table,
    mine: Span,
    places: Ints,
    block: int,
    results: Doubles,
) -> None:
    step: int = block if is_null(results) else STRIP
    for first in range(mine.first, mine.first + mine.size, step):
        rows: Span = Span(first, min(step, mine.first + mine.size - first))
        if is_null(results):
            walk(errand, paths, table, rows, places)
        else:
            sweep(errand, paths.outputs, sweeps, table, rows, results)


@entry
def consult(
    errand: Errand,
    paths: Paths,
    sweeps: Sweeps,
    table: Table,
    first: int,
    last: int,
    places: Ints,
    block: int,
    results: Doubles,
    room: int,
    threads: int,
) -> None:
    """Each thread has `room` in `results` to sweep in or, if that is NULL, places to walk in."""
    for thread in prange(threads):
        part: Span = share(last - first, STRIP, thread, threads)
        mine: Span = Span(first + part.first, part.size)
        own: Ints = at(places, thread * ((MARK_WORDS + 2) * block + NODES_AHEAD))
        run_errand(errand, paths, sweeps, table, mine, own, block, at(results, thread * room))
