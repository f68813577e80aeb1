"""From theta, on the scaled problem, to the mean loss and its gradient.

One call does it all, since on a small table a pass takes no longer than a few NumPy operations.
"""

from typing import NamedTuple

from downslope_kernels.common.examples import Examples, gather_targets
from downslope_kernels.common.losses import Loss, apply_loss
from downslope_kernels.common.matrix import Matrix, Span, clear_cells, padded, row_at, share
from downslope_kernels.common.table import Table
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
    load_narrowed,
    prange,
    store,
    total,
)
from downslope_kernels.linear.passes import (
    Linear,
    Run,
    Scratch,
    linear_backward,
    linear_forward,
    run_at,
    scratch_of,
)
from downslope_kernels.linear.slabs import Slabs, rows_in

TURNED = 128  # columns that change layout together, while they stay in the L1 cache


class Frame(NamedTuple):
    """How theta, which is (outputs, columns + 1), acts on the rows as the kernels read them."""

    factors: Doubles
    implicit: Doubles  # the centring that they leave undone, and then a 0; or NULL
    columns: int


@inline
def coef_step(model: Linear) -> int:
    """From one column's coefs to the next's."""
    return padded(model.outputs) if model.outputs > 1 else 1


@kernel
def write_model(model: Linear, theta: Doubles, frame: Frame) -> None:
    size: int = frame.columns + 1
    step: int = coef_step(model)
    for first in range(0, size, TURNED):
        for o in range(model.outputs):
            for j in range(first, min(first + TURNED, size)):
                model.coefs[j * step + o] = theta[o * size + j] * frame.factors[j]
    for o in range(0 if is_null(frame.implicit) else model.outputs):
        leans: Line = line_of(0.0)
        for j in range(0, size, LANES):
            coefs: Line = load_narrowed(theta, o * size + j, size - j)
            coefs = coefs * load_narrowed(frame.factors, j, size - j)
            leans = fma(coefs, load_narrowed(frame.implicit, j, size - j), leans)
        model.intercepts[o] -= total(leans)


@entry
def lay_out_theta(model: Linear, theta: Doubles, frame: Frame, threads: int) -> None:
    write_model(model, theta, frame)


@kernel
def read_gradient(out: Doubles, sums: Linear, frame: Frame, weight: float) -> None:
    size: int = frame.columns + 1
    step: int = coef_step(sums)
    share_of_one: float = 1.0 / weight
    for first in range(0, size, TURNED):
        for o in range(sums.outputs):
            whole: float = sums.intercepts[o]
            for j in range(first, min(first + TURNED, size)):
                slope: float = sums.coefs[j * step + o]
                if not is_null(frame.implicit):
                    slope -= whole * frame.implicit[j]
                out[o * size + j] = slope * (frame.factors[j] * share_of_one)


@inline
def gradient_in(sums: Doubles, model: Linear, columns: int, scratch: Scratch) -> Linear:
    """A slab's sums hold a block's worth of losses, then the coefs', then the intercepts'."""
    coefs: Doubles = at(sums, scratch.capacity)
    return Linear(coefs, at(coefs, columns * coef_step(model)), model.outputs, 0)


@kernel
def add_slab(
    sums: Doubles,
    model: Linear,
    table: Table,
    examples: Examples,
    loss: Loss,
    scratch: Scratch,
    slab: Span,
) -> None:
    gradient: Linear = gradient_in(sums, model, table.columns, scratch)
    end: int = slab.first + slab.size
    for first in range(slab.first, end, scratch.capacity):
        run: Run = run_at(scratch, model.outputs, table.columns, examples.order, first, end)
        targets: Matrix = Matrix(run.targets, examples.width, run.raw.columns, scratch.capacity, 1)
        weights: Doubles = row_at(targets, targets.rows)
        gather_targets(targets, weights, examples, first)
        linear_forward(run, model, table)
        apply_loss(sums, run.raw, targets, weights, 1.0, loss)
        linear_backward(run, gradient, table)


@kernel
def add_up(sums: Doubles, slabs: Slabs, losses: int) -> float:
    """In the first slab. Gives the sum of its losses."""
    for slab in range(1, slabs.number):
        for j in range(0, slabs.room, LANES):
            store(sums, j, load(sums, j) + load(sums, slab * slabs.room + j))
    whole: Line = line_of(0.0)
    for j in range(0, losses, LANES):
        whole += load(sums, j)
    return total(whole)


@entry
def loss_and_gradient(
    sums: Doubles,
    out: Doubles,
    theta: Doubles,
    frame: Frame,
    weight: float,
    model: Linear,
    table: Table,
    examples: Examples,
    loss: Loss,
    scratch: Scratch,
    slabs: Slabs,
    threads: int,
) -> float:
    """The call that reaches the last row fills `out`, and gives the loss. `model` is scratch."""
    if slabs.first == 0:
        write_model(model, theta, frame)
    for thread in prange(threads):
        mine: Span = share(slabs.number, 1, thread, threads)
        for slab in range(mine.first, mine.first + mine.size):
            part: Doubles = at(sums, slab * slabs.room)
            clear_cells(part, slabs.room if slabs.first == 0 else 0)
            own: Scratch = scratch_of(scratch, thread)
            add_slab(part, model, table, examples, loss, own, rows_in(slabs, slab))
    whole: float = 0.0
    if slabs.last == examples.size:
        whole = add_up(sums, slabs, scratch.capacity)
        read_gradient(out, gradient_in(sums, model, table.columns, scratch), frame, weight)
    return whole / weight
