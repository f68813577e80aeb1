"""A stack of layers as data: a table with one level for each operation, and one flat theta.

Level 0 is the input. A level's values are a matrix with a row for each position of each sample: a
pixel, a step, or the sample itself. Sequences lie end to end, so there is no padding between them.
Rows are padded with zeros to whole Lines, except in an input that only products read.
"""

from typing import NamedTuple

from downslope_kernels.common.matrix import Matrix, padded, row_at, rows_of
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Ints,
    Line,
    at,
    inline,
    kernel,
    lane_numbers,
    line_of,
    load,
    store,
    transpose_square,
    where_less,
)

# The operations. Those from FLATTEN on leave one row for each sample.
AFFINE_MAP = 1  # OPTION is the activation, here and in a convolution
NORMALISE = 2
DROP = 3
FORK = 4  # shares its source's values, for a branch that the level OTHER joins
JOIN = 5
LOOK_UP = 6
POSITION = 7
RECUR = 8  # OPTION is the cell
ATTEND = 9  # OPTION is the heads, negative if it is causal
RIPPLE = 10  # waves of the columns from OPTION on
CONVOLVE = 11
MAX_POOL = 12
FLATTEN = 13
MEAN_POOL = 14
LAST_STEP = 15

# The columns of `Program.levels`.
OPERATION = 0
SOURCE = 1
OTHER = 2
OPTION = 3
COLUMNS = 4
STRIDE = 5
BREADTH = 6  # of an image; 1 for anything else
WEIGHTS = 7  # places in theta; in DROP, in the masks
BIASES = 8
VALUES = 9  # places in a space
SLOPES = 10  # NO_SLOPES if nothing before it learns
MEMORY = 11
DOWN = 12  # a window's size, stride, padding before and padding in all
ACROSS = 16
LEVEL_FIELDS = 20

NO_SLOPES = -1


class Program(NamedTuple):
    levels: Ints
    last: int
    theta: Floats
    masks: Floats


class Rooms(NamedTuple):
    """A space for each thread. It starts with the product's panel, and then some scratch."""

    cells: Floats
    size: int
    scratch: int
    starts: Ints  # (threads, levels, capacity + 1)
    capacity: int  # samples


class Space(NamedTuple):
    cells: Floats
    scratch: Floats
    starts: Ints
    capacity: int
    samples: int


@inline
def space_for(rooms: Rooms, program: Program, thread: int, samples: int) -> Space:
    cells: Floats = at(rooms.cells, thread * rooms.size)
    starts: Ints = at(rooms.starts, thread * (program.last + 1) * (rooms.capacity + 1))
    return Space(cells, at(cells, rooms.scratch), starts, rooms.capacity, samples)


@inline
def about(program: Program, level: int, which: int) -> int:
    return program.levels[level * LEVEL_FIELDS + which]


@inline
def starts_of(space: Space, level: int) -> Ints:
    """The first row of each sample, and then the number of rows."""
    return at(space.starts, level * (space.capacity + 1))


@inline
def tensor(program: Program, space: Space, level: int, which: int) -> Matrix:
    """A level's VALUES or SLOPES."""
    return Matrix(
        at(space.cells, about(program, level, which)),
        starts_of(space, level)[space.samples],
        about(program, level, COLUMNS),
        about(program, level, STRIDE),
        1,
    )


@inline
def sample_in(m: Matrix, starts: Ints, n: int) -> Matrix:
    return rows_of(m, starts[n], starts[n + 1] - starts[n])


@inline
def part_in(flat: Floats, program: Program, level: int, which: int, rows: int) -> Matrix:
    """A level's WEIGHTS or BIASES in theta or a gradient, as wide as its values."""
    columns: int = about(program, level, COLUMNS)
    return Matrix(at(flat, about(program, level, which)), rows, columns, padded(columns), 1)


@inline
def windows_along(program: Program, level: int, way: int, size: int) -> int:
    reach: int = size + about(program, level, way + 3) - about(program, level, way)
    return reach // about(program, level, way + 1) + 1


@kernel
def count_rows(program: Program, space: Space) -> None:
    """Fill in every level's starts, from the input's."""
    for level in range(1, program.last + 1):
        operation: int = about(program, level, OPERATION)
        source: int = about(program, level, SOURCE)
        before: Ints = starts_of(space, source)
        starts: Ints = starts_of(space, level)
        starts[0] = 0
        for n in range(space.samples):
            rows: int = 1 if operation >= FLATTEN else before[n + 1] - before[n]
            if operation == CONVOLVE or operation == MAX_POOL:
                rows = windows_along(program, level, DOWN, rows // about(program, source, BREADTH))
                rows *= about(program, level, BREADTH)
            starts[n + 1] = starts[n] + rows


@kernel
def copy_rows(target: Floats, step: int, source: Matrix) -> None:
    """Each row is followed by zeros, which may run a Line into whatever comes next."""
    is_solid: bool = step == source.columns and source.row_step == step
    columns: int = source.rows * step if is_solid else source.columns
    whole: int = columns & -LANES
    for r in range(1 if is_solid else source.rows):
        for j in range(0, whole, LANES):
            store(target, r * step + j, load(row_at(source, r), j))
        if whole < columns:
            rest: float = columns - whole
            tail: Line = where_less(lane_numbers(), rest, load(row_at(source, r), whole), 0.0)
            store(target, r * step + whole, tail)


@kernel
def turn_over(target: Floats, step: int, source: Matrix) -> None:
    """Transpose in whole squares, so both sides need room for a padded number of rows."""
    for r in range(0, source.rows, LANES):
        for j in range(0, source.columns, LANES):
            transpose_square(
                at(target, j * step + r), step, at(row_at(source, r), j), source.row_step
            )


@kernel
def add_column_sums(sums: Floats, m: Matrix) -> None:
    for j in range(0, m.columns, LANES):
        even: Line = load(sums, j)
        odd: Line = line_of(0.0)
        for r in range(0, m.rows - 1, 2):
            even += load(row_at(m, r), j)
            odd += load(row_at(m, r + 1), j)
        if m.rows % 2:
            even += load(row_at(m, m.rows - 1), j)
        store(sums, j, even + odd)


@kernel
def add_rows_to(target: Matrix, a: Matrix, b: Matrix) -> None:
    """target = a + b, which may be the same as either."""
    for r in range(target.rows):
        for j in range(0, target.columns, LANES):
            store(row_at(target, r), j, load(row_at(a, r), j) + load(row_at(b, r), j))
