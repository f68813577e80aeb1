"""Recurrent cells, with PyTorch's equations and order of gates.

The inputs' share of every gate comes from one product over all steps, in the level before. Here
each step multiplies all the samples' states at once. Every gate is padded to whole Lines.
"""

from typing import NamedTuple

from downslope_kernels.common.activations import IDENTITY
from downslope_kernels.common.elementary import flushed, sigmoid, tanh
from downslope_kernels.common.matrix import Matrix, clear_cells, padded, row_at, rows_of, transposed
from downslope_kernels.common.product import ACCUMULATE, BIAS, multiply, simply
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Ints,
    Line,
    fma,
    inline,
    kernel,
    load,
    store,
)
from downslope_kernels.layers.program import Space, add_column_sums, turn_over

# A cell is known by the number of its gates.
PLAIN_CELL = 1
GRU_CELL = 3
LSTM_CELL = 4


class Memory(NamedTuple):
    """Each has a row for every sample at every step, step by step."""

    states: Matrix  # from before the first step
    echoes: Matrix  # the states' share of the gates; on the way back, its slopes
    cells: Matrix  # an LSTM's, from before the first step
    steps: int


@inline
def memory_in(start: Floats, starts: Ints, samples: int, width: int, gates: int) -> Memory:
    steps: int = 0
    for n in range(samples):
        steps = max(steps, starts[n + 1] - starts[n])
    states: Matrix = Matrix(start, (steps + 1) * samples, width, width, 1)
    echoes: Matrix = Matrix(
        row_at(states, states.rows), steps * samples, gates * width, gates * width, 1
    )
    return Memory(
        states, echoes, Matrix(row_at(echoes, echoes.rows), states.rows, width, width, 1), steps
    )


@inline
def open_gate(gates: Floats, echo: Floats, j: int) -> Line:
    """The gate's value takes the place of its input."""
    value: Line = flushed(sigmoid(load(gates, j) + load(echo, j)))
    store(gates, j, value)
    return value


@kernel
def take_step(
    out: Floats, gates: Floats, memory: Memory, place: int, samples: int, kind: int
) -> None:
    width: int = memory.states.columns
    echo: Floats = row_at(memory.echoes, place)
    if kind != PLAIN_CELL:
        for j in range(0, 2 * width, LANES):
            open_gate(gates, echo, j)
    if kind == LSTM_CELL:
        for j in range(0, width, LANES):
            open_gate(gates, echo, 3 * width + j)
    for j in range(0, width, LANES):
        third: int = j if kind == PLAIN_CELL else 2 * width + j
        state: Line = load(echo, third)
        if kind == GRU_CELL:
            state *= load(gates, j)
        state = tanh(state + load(gates, third))
        store(gates, third, state)
        if kind == GRU_CELL:
            state = fma(
                load(gates, width + j), load(row_at(memory.states, place), j) - state, state
            )
        elif kind == LSTM_CELL:
            kept: Line = load(gates, width + j) * load(row_at(memory.cells, place), j)
            kept = flushed(fma(load(gates, j), state, kept))
            store(row_at(memory.cells, place + samples), j, kept)
            state = load(gates, 3 * width + j) * tanh(kept)
        store(row_at(memory.states, place + samples), j, state)
        store(out, j, state)


@kernel
def recur(
    out: Matrix,
    gates: Matrix,
    weights: Floats,
    biases: Floats,
    start: Floats,
    starts: Ints,
    space: Space,
) -> None:
    width: int = padded(out.columns)
    kind: int = padded(gates.columns) // width
    samples: int = space.samples
    memory: Memory = memory_in(start, starts, samples, width, kind)
    loop: Matrix = Matrix(weights, out.columns, kind * width, kind * width, 1)
    offsets: Matrix = Matrix(biases, 1, kind * width, kind * width, 1)
    clear_cells(memory.states.data, samples * width)
    clear_cells(memory.cells.data, samples * width if kind == LSTM_CELL else 0)
    for t in range(memory.steps):
        before: Matrix = Matrix(row_at(memory.states, t * samples), samples, out.columns, width, 1)
        echoes: Matrix = rows_of(memory.echoes, t * samples, samples)
        multiply(echoes, before, loop, simply(BIAS, IDENTITY, offsets), space.cells)
        for n in range(samples):
            r: int = starts[n] + t
            if r < starts[n + 1]:
                take_step(row_at(out, r), row_at(gates, r), memory, t * samples + n, samples, kind)
            else:
                clear_cells(row_at(memory.states, (t + 1) * samples + n), width)


@inline
def give(below: Floats, echo: Floats, j: int, slope: Line) -> None:
    store(below, j, flushed(slope))
    store(echo, j, flushed(slope))


@inline
def through_gate(gate: Line, slope: Line) -> Line:
    return slope * gate * (1.0 - gate)


@kernel
def step_back(
    below: Floats,
    slopes: Floats,
    gates: Floats,
    carried: Floats,
    memory: Memory,
    place: int,
    samples: int,
) -> None:
    """`carried` has the slopes that later steps gave this state and, further on, its cell."""
    width: int = memory.states.columns
    kind: int = memory.echoes.columns // width
    echo: Floats = row_at(memory.echoes, place)
    for j in range(0, width, LANES):
        slope: Line = load(slopes, j) + load(carried, j)
        fresh: Line = load(gates, j if kind == PLAIN_CELL else 2 * width + j)
        store(carried, j, slope * 0.0)
        if kind == PLAIN_CELL:
            give(below, echo, j, slope * (1.0 - fresh * fresh))
            continue
        first: Line = load(gates, j)
        keep: Line = load(gates, width + j)
        if kind == GRU_CELL:
            inner: Line = slope * (1.0 - keep) * (1.0 - fresh * fresh)
            give(below, echo, j, through_gate(first, inner * load(echo, 2 * width + j)))
            before: Line = load(row_at(memory.states, place), j)
            give(below, echo, width + j, through_gate(keep, slope * (before - fresh)))
            store(below, 2 * width + j, flushed(inner))
            store(echo, 2 * width + j, flushed(inner * first))
            store(carried, j, flushed(slope * keep))
        else:
            shown: Line = tanh(load(row_at(memory.cells, place + samples), j))
            last: Line = load(gates, 3 * width + j)
            inner = fma(slope * last, 1.0 - shown * shown, load(carried, samples * width + j))
            before = load(row_at(memory.cells, place), j)
            give(below, echo, j, through_gate(first, inner * fresh))
            give(below, echo, width + j, through_gate(keep, inner * before))
            give(below, echo, 2 * width + j, inner * first * (1.0 - fresh * fresh))
            give(below, echo, 3 * width + j, through_gate(last, slope * shown))
            store(carried, samples * width + j, flushed(inner * keep))


@kernel
def recur_back(
    below: Matrix,
    slopes: Matrix,
    gates: Matrix,
    weights: Floats,
    weight_sums: Floats,
    bias_sums: Floats,
    start: Floats,
    starts: Ints,
    space: Space,
) -> None:
    width: int = padded(slopes.columns)
    wide: int = padded(gates.columns)
    samples: int = space.samples
    memory: Memory = memory_in(start, starts, samples, width, wide // width)
    carried: Matrix = Matrix(space.scratch, samples, width, width, 1)
    turned: Matrix = Matrix(row_at(carried, 2 * samples), wide, width, width, 1)
    clear_cells(carried.data, 2 * samples * width)
    turn_over(turned.data, width, Matrix(weights, width, wide, wide, 1))
    for t in range(memory.steps - 1, -1, -1):
        for n in range(samples):
            r: int = starts[n] + t
            place: int = t * samples + n
            if r < starts[n + 1]:
                own: Floats = row_at(carried, n)
                step_back(
                    row_at(below, r),
                    row_at(slopes, r),
                    row_at(gates, r),
                    own,
                    memory,
                    place,
                    samples,
                )
            else:
                clear_cells(row_at(memory.echoes, place), wide)
        if t > 0:
            echoes: Matrix = rows_of(memory.echoes, t * samples, samples)
            multiply(carried, echoes, turned, simply(ACCUMULATE, IDENTITY, carried), space.cells)
    sums: Matrix = Matrix(weight_sums, slopes.columns, wide, wide, 1)
    states: Matrix = Matrix(start, memory.echoes.rows, slopes.columns, width, 1)
    multiply(
        sums, transposed(states), memory.echoes, simply(ACCUMULATE, IDENTITY, sums), space.cells
    )
    add_column_sums(bias_sums, memory.echoes)
