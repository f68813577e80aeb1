"""A growing tree: its nodes, the leaves that wait to be split, and the rows that each holds."""

from typing import NamedTuple

from downslope_kernels.dialect import (
    Bytes,
    Doubles,
    Int32s,
    Ints,
    as_ints,
    as_shorts,
    at,
    inline,
    kernel,
)

# The fields of a node.
CHILD = 0  # the left one, with the right one next to it; 0 in a leaf
DEPTH = 1
COUNT = 2
WEIGHT = 3
SUM = 4  # of slopes in boosting
IMPURITY = 4  # in other trees
# Those of its best split.
MERIT = 5  # NO_SPLIT if there is none
COLUMN = 6
LOW = 7  # the last code that goes left
HIGH = 8  # the first that goes right; 0 if only missing cells do
MISSING_LEFT = 9
LEFT = 10  # the count, weight and sum on that side
LEVELS = 13  # where there are categories: one bit for each code, set if it goes right
LEVEL_WORDS = 4

NO_SPLIT = -1.0
TIE = 1e-9  # merits so close are equal, so that neither rounding nor units choose a split

# The cells of `Tree.sizes`.
NODES = 0
WAITING = 1


class Tree(NamedTuple):
    nodes: Doubles
    stride: int
    queue: Int32s  # a heap if `best_first`, and otherwise a stack
    sizes: Ints
    best_first: bool
    max_leaves: int
    max_depth: int
    min_count: int  # of a node that may be split


class Codes(NamedTuple):
    """(columns, rows) of bin numbers. Code 0 is a missing cell."""

    cells: Bytes
    cell_bytes: int
    rows: int
    columns: int
    categorical: Bytes  # for each column


class Seating(NamedTuple):
    """The rows are dealt into segments, and a node holds one run of each."""

    order: Int32s
    spare: Int32s
    runs: Int32s  # (nodes, segments, 2): first and last
    segments: int


@inline
def node_at(tree: Tree, node: int) -> Doubles:
    return at(tree.nodes, node * tree.stride)


@inline
def run_of(seating: Seating, node: int, segment: int) -> Int32s:
    return at(seating.runs, 2 * (node * seating.segments + segment))


@inline
def bit(place: int) -> int:
    one: int = 1
    return one << place


@inline
def has_bit(words: Ints, place: int) -> int:
    return words[place >> 6] >> (place & 63) & 1


@inline
def beats(merit: float, rival: float, noise: float) -> bool:
    return merit >= 0.0 and (rival < 0.0 or merit > rival * (1.0 + TIE) + noise)


@inline
def add_node(tree: Tree, depth: float) -> None:
    node: Doubles = node_at(tree, tree.sizes[NODES])
    tree.sizes[NODES] += 1
    node[CHILD] = 0.0
    node[DEPTH] = depth
    node[MERIT] = NO_SPLIT


@inline
def plant(tree: Tree) -> None:
    tree.sizes[NODES] = 0
    tree.sizes[WAITING] = 0
    add_node(tree, 0.0)


@inline
def has_room(tree: Tree) -> bool:
    return tree.sizes[NODES] < 2 * tree.max_leaves - 1


@inline
def may_split(tree: Tree, node: Doubles) -> bool:
    return node[COUNT] >= tree.min_count and node[DEPTH] < tree.max_depth and has_room(tree)


@inline
def comes_before(tree: Tree, a: int, b: int) -> bool:
    if a < b:
        return not beats(node_at(tree, b)[MERIT], node_at(tree, a)[MERIT], 0.0)
    return beats(node_at(tree, a)[MERIT], node_at(tree, b)[MERIT], 0.0)


@kernel
def enqueue(tree: Tree, node: int) -> None:
    place: int = tree.sizes[WAITING]
    tree.sizes[WAITING] += 1
    while tree.best_first and place > 0 and comes_before(tree, node, tree.queue[(place - 1) // 2]):
        tree.queue[place] = tree.queue[(place - 1) // 2]
        place = (place - 1) // 2
    tree.queue[place] = node


@inline
def dequeue(tree: Tree) -> int:
    tree.sizes[WAITING] -= 1
    size: int = tree.sizes[WAITING]
    last: int = tree.queue[size]
    if not tree.best_first:
        return last
    best: int = tree.queue[0]
    place: int = 0
    while 2 * place + 1 < size:
        below: int = 2 * place + 1
        if below + 1 < size and comes_before(tree, tree.queue[below + 1], tree.queue[below]):
            below += 1
        if comes_before(tree, last, tree.queue[below]):
            break
        tree.queue[place] = tree.queue[below]
        place = below
    tree.queue[place] = last
    return best


@kernel
def split_next(tree: Tree) -> int:
    """Give children to the leaf whose turn it is, and return it; or -1 if the tree is grown."""
    if tree.sizes[WAITING] == 0 or not has_room(tree):
        return -1
    parent: int = dequeue(tree)
    node: Doubles = node_at(tree, parent)
    node[CHILD] = tree.sizes[NODES]
    add_node(tree, node[DEPTH] + 1.0)
    add_node(tree, node[DEPTH] + 1.0)
    return parent


@inline
def deal(
    seating: Seating, run: Int32s, column: Bytes, node: Doubles, wide: bool, by_level: bool
) -> int:
    """Move the rows that go left to the front, both sides in order. Return where they meet."""
    lowest: int = 1 - int(node[MISSING_LEFT])
    low: int = int(node[LOW])
    first: int = run[0]
    last: int = run[1]
    right: int = first
    for i in range(first, last):
        row: int = seating.order[i]
        code: int = int(as_shorts(column)[row]) if wide else int(column[row])
        seating.order[i + first - right] = row
        seating.spare[right] = row
        if by_level:
            right += has_bit(as_ints(at(node, LEVELS)), code)
        else:
            right += ((code - lowest) | (low - code)) >> 63 & 1
    middle: int = last + first - right
    for i in range(right - first):
        seating.order[middle + i] = seating.spare[first + i]
    return middle


@kernel
def route(tree: Tree, codes: Codes, seating: Seating, parent: int, segment: int) -> None:
    """Hand a parent's rows in one segment down to its children."""
    node: Doubles = node_at(tree, parent)
    run: Int32s = run_of(seating, parent, segment)
    column: Bytes = at(codes.cells, int(node[COLUMN]) * codes.rows * codes.cell_bytes)
    middle: int = 0
    if codes.categorical[int(node[COLUMN])]:
        middle = deal(seating, run, column, node, codes.cell_bytes == 2, True)
    elif codes.cell_bytes == 2:
        middle = deal(seating, run, column, node, True, False)
    else:
        middle = deal(seating, run, column, node, False, False)
    left: Int32s = run_of(seating, int(node[CHILD]), segment)
    right: Int32s = run_of(seating, int(node[CHILD]) + 1, segment)
    left[0] = run[0]
    left[1] = middle
    right[0] = middle
    right[1] = run[1]
