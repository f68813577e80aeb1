"""Coefficients laid out for the kernels, and the forward pass."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from downslope._data.rows import Rows, is_plain
from downslope._memory import (
    PAGE_BYTES,
    Array,
    aligned_zeros,
    empty_result,
    lanes,
    round_up,
    scratch_zeros,
    skewed,
)
from downslope_kernels.backend import run, threads_for
from downslope_kernels.common.links import Link, result_width
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.linear.columns import BAND_ROWS, predict_by_columns
from downslope_kernels.linear.passes import Linear, Scratch, predict_linear

LINE = lanes("float64")
PAGE = PAGE_BYTES // 8
MANY_COLUMNS = 2000  # whose coefs take as long to lay out as a sparse matrix does to make
CALL_COST = 1e10  # of one kernel call; Ctrl-C waits for it to end


def row_cost(rows: Rows, outputs: int) -> float:
    """A row's share of a pass, as the flops that a matrix product does in the same time."""
    per_cell = 80 + 10 * outputs if rows.is_sparse else 30 + 5 * outputs
    return per_cell * rows.cells / rows.size + 800 + 400 * outputs


def room_for(outputs: int, columns: int) -> int:
    """For coefs and then intercepts, as the kernels lay them out."""
    return round_up(columns + 1, LINE) if outputs == 1 else (columns + 1) * round_up(outputs, LINE)


def theta_in(flat: Array, outputs: int, columns: int) -> Array:
    """A view of those as (outputs, columns + 1)."""
    width = round_up(outputs, LINE) if outputs > 1 else 1
    return flat[: (columns + 1) * width].reshape(-1, width).T[:outputs]


def blank_model(outputs: int, columns: int) -> tuple[Linear, Array]:
    """The kernels' view of it, and ours."""
    flat = aligned_zeros(room_for(outputs, columns), "float64")
    theta = theta_in(flat, outputs, columns)
    return Linear(flat, theta[:, -1], outputs, 0), theta


def laid_out(coefs: Array, intercepts: Array) -> Linear:
    """From (outputs, columns) and (outputs,)."""
    if len(coefs) == 1:
        return Linear(np.ascontiguousarray(coefs), np.ascontiguousarray(intercepts), 1, 0)
    model, theta = blank_model(*coefs.shape)
    theta[:, :-1], theta[:, -1] = coefs, intercepts
    return model


def block_rows(rows: Rows, outputs: int) -> int:
    """As many as stay in the L1 cache between the way forward and the way back."""
    if outputs > 1:
        return 48
    return LINE * max(1, min(8, 200 * rows.size // (rows.cells + 1)))


def scratch_for(rows: Rows, outputs: int, threads: int, powers: int = 0) -> Scratch:
    capacity, stride = block_rows(rows, outputs), 0
    room = capacity * (2 * outputs + 2) + PAGE * (threads > 1)
    if outputs == 1:
        return Scratch(np.zeros(threads * room), room, capacity, stride)
    room += capacity * round_up(outputs, LINE)
    if rows.is_sparse and not powers:
        return Scratch(aligned_zeros(threads * room, "float64"), room, capacity, stride)
    stride = skewed(rows.columns if powers < 2 else 2 * rows.columns + LINE, "float64")
    panel_start = room - PAGE * (threads > 1)
    room += PANEL_LINES * LINE + capacity * stride
    return Scratch(scratch_zeros(threads, room, panel_start, "float64"), room, capacity, stride)


@functools.lru_cache(maxsize=4)
def unscaled(columns: int) -> Array:
    return np.array([np.zeros(columns), np.ones(columns)])


def forward_into(
    out: Array, model: Linear, rows: Rows, scaling: Array, picked: Array | None, kind: int
) -> bool:
    """For plain rows. Say whether every raw prediction was finite."""
    cost, size = row_cost(rows, model.outputs), len(out)
    cost += 5 * model.powers * rows.columns * model.outputs
    threads, step = threads_for(size * cost / 2), 1 + int(CALL_COST / cost)
    link = Link(kind, out.shape[1], None)
    scratch = scratch_for(rows, model.outputs, threads, model.powers)
    fixed, finite = (out, model, rows.table(scaling), picked, link, scratch), True
    for first in range(0, size, step):
        finite &= run(predict_linear, "float64", *fixed, first, min(first + step, size), threads)
    return finite


def predict(rows: Rows, coefs: Array, intercepts: Array, kind: int, checks: bool = True) -> Array:
    if rows.is_sparse and len(coefs) > 1 and 0 < rows.cells < (rows.columns - MANY_COLUMNS) / 8:
        # Laying out all the coefs would be most of the work, so each cell gets its own copy.
        table, own = rows.data, np.arange(rows.cells, dtype=np.int32)
        coefs = coefs[:, table.indices]
        rows = Rows(sparse.csr_array((table.data, own, table.indptr), (rows.size, rows.cells)))
    return _results(rows, laid_out(coefs, intercepts), unscaled(rows.columns), kind, checks)


def on_scaled_rows(theta: Array, scaling: Array, kind: int) -> Callable[[Rows], Array]:
    """Each row of `theta` is for the scaled cells, perhaps their squares, and then a 1.

    Only several outputs go through the product, which scales, so a lone one is given a twin.
    """
    model, laid = blank_model(max(2, len(theta)), theta.shape[1] - 1)
    laid[:] = theta
    model = model._replace(powers=(theta.shape[1] - 1) // scaling.shape[1])
    width = result_width(kind, len(theta))
    return lambda rows: _results(rows, model, scaling, kind, True)[:, :width]


def _results(rows: Rows, model: Linear, scaling: Array, kind: int, checks: bool) -> Array:
    out = empty_result(rows.size, result_width(kind, model.outputs))
    if model.outputs == 1 and not rows.is_plain and is_plain(rows.data.T):  # it has no scaling
        finite = _forward_by_columns(out, model, rows, kind)
    else:
        finite = True
        for where, chunk in rows.chunks():
            finite &= forward_into(out[where], model, chunk, scaling, None, kind)
    if checks and not finite:
        rows.refuse("X", "The prediction is not finite. Check the units of X, and coef_.")
    return out


def _forward_by_columns(out: Array, model: Linear, rows: Rows, kind: int) -> bool:
    threads = threads_for(rows.size * row_cost(rows, 1) / 2)
    room = LINE * (1 + min(BAND_ROWS, round_up(rows.size, LINE))) + PAGE * (threads > 1)
    given = Rows(rows.data.T).table(), rows.columns, Link(kind, out.shape[1], None)
    scratch = aligned_zeros(threads * room, "float64")
    return bool(run(predict_by_columns, "float64", out, model, *given, scratch, room, threads))
