"""Where a stack's values lie while kernels run it, for samples of up to some length."""

import numpy as np

from downslope._memory import (
    ITEM_BYTES,
    PAGE_BYTES,
    Array,
    aligned_zeros,
    require_memory,
    round_up,
    scratch_zeros,
)
from downslope.deep._graph import VECTOR, Operation
from downslope.deep._stack import Stack, size_of
from downslope_kernels.common.product import PANEL_LINES
from downslope_kernels.layers import program as ops
from downslope_kernels.layers.program import Program, Rooms
from downslope_kernels.layers.simple import MASK_PLACES
from downslope_kernels.layers.steps import APART, PIECES, Gradients

# The samples that go through together should stay in cache, and yet repay a visit to the weights.
CACHE_BYTES, MOST_BYTES, FEW_SAMPLES, MOST_SAMPLES = 2**18, 2**23, 16, 128
READ_PACKED = ops.AFFINE_MAP, ops.CONVOLVE, ops.LOOK_UP, ops.FLATTEN
ELEMENT_FLOPS = 20  # what is done to a value besides products


class Workshop:
    def __init__(self, stack: Stack, rows: int, *, wants_input_slopes: bool = False) -> None:
        """`rows` are those of the longest sample."""
        graph, self._stack = stack.graph, stack
        self._rows = [int(each[0]) for each in graph.rows_by_level(np.array([rows]))]
        self._strides = [round_up(self._columns(op), stack.line) for op in graph.operations]
        is_packed = graph.operations[0].kind in READ_PACKED and not wants_input_slopes
        is_packed &= graph.input.form != VECTOR  # a table's rows are gathered in whole Lines
        self._strides.insert(0, round_up(graph.input.channels, 1 if is_packed else stack.line))
        self._has_slopes = [wants_input_slopes]
        for op in graph.operations:
            self._has_slopes.append(bool(op.weights) or self._has_slopes[op.source.level])
        cells = int(np.dot(self._rows, self._strides))
        self.flops = ELEMENT_FLOPS * cells + sum(map(self._product_flops, graph.operations))
        size = 2 * cells * ITEM_BYTES[stack.precision]
        self.capacity = min(
            max(1, min(FEW_SAMPLES, MOST_BYTES // size), CACHE_BYTES // size), MOST_SAMPLES
        )

    def _columns(self, op: Operation) -> int:
        """Gates, or queries, keys and values, are each padded to whole Lines."""
        is_parted = op.kind == ops.AFFINE_MAP and op.weights and op.weights.parts > 1
        return self._stack.step_of(op.weights) if op.weights and is_parted else op.out.channels

    def _product_flops(self, op: Operation) -> int:
        """For one sample, forward."""
        rows = self._rows[op.out.level]
        if op.kind == ops.ATTEND:
            return rows * rows * (4 * op.out.channels + ELEMENT_FLOPS * abs(op.option))
        is_product = op.kind in (ops.AFFINE_MAP, ops.CONVOLVE, ops.RECUR)
        return 2 * rows * size_of(op.weights) if op.weights and is_product else 0

    def _memory_and_scratch(self, op: Operation, capacity: int) -> tuple[int, int]:
        line, rows, width = self._stack.line, self._rows[op.out.level], self._strides[op.out.level]
        if op.kind == ops.NORMALISE:
            return 2 * rows * capacity, 0
        if op.kind == ops.RECUR:
            wide = self._strides[op.source.level]
            return (rows + 1) * capacity * (2 * width + wide), (2 * capacity + wide) * width
        if op.kind == ops.ATTEND:
            return 0, (5 * width + 2 * round_up(rows, line)) * round_up(rows, line)
        if op.kind == ops.CONVOLVE and op.weights:
            return 0, rows * (op.weights.rows + 2 * line)
        if op.out is self._stack.graph.output:
            return 0, (2 * width + 3) * round_up(rows * capacity, line)
        return 0, 0

    def build(
        self, capacity: int, threads: int, seed: int | None = None, scratch: int = 0
    ) -> tuple[Program, Rooms]:
        """With no `seed` for dropout, it only predicts."""
        stack, graph, line = self._stack, self._stack.graph, self._stack.line
        levels = np.zeros((len(self._rows), ops.LEVEL_FIELDS), np.int64)
        levels[:, ops.STRIDE], levels[:, ops.SLOPES] = self._strides, ops.NO_SLOPES
        levels[0, [ops.COLUMNS, ops.BREADTH]] = graph.input.channels, graph.input.breadth
        size, masks = PANEL_LINES * line, [np.zeros(0)]

        def room(count: int) -> int:
            nonlocal size
            size += round_up(count, line)
            return size - round_up(count, line)

        for level, row in enumerate(levels):
            op = graph.operations[level - 1] if level else None
            cells = (self._rows[level] * capacity + line) * self._strides[level] + line
            is_fork = op is not None and op.kind == ops.FORK
            row[ops.VALUES] = levels[op.source.level, ops.VALUES] if op and is_fork else room(cells)
            if seed is not None and self._has_slopes[level]:
                row[ops.SLOPES] = room(cells)
            if op is None:
                continue
            row[: ops.STRIDE] = op.kind, op.source.level, op.other, op.option, self._columns(op)
            row[ops.BREADTH], row[ops.DOWN :] = op.out.breadth, op.down + op.across
            for field, part in (ops.WEIGHTS, op.weights), (ops.BIASES, op.biases):
                row[field] = stack.places[part.name] if part else 0
            if op.kind == ops.DROP and seed is not None:
                row[ops.WEIGHTS] = sum(map(len, masks))
                masks.append(_masks(op.rate, self._strides[level], [seed, 2, level]))
            memory, needed = self._memory_and_scratch(op, capacity)
            row[ops.MEMORY], scratch = room(memory), max(scratch, needed)
        start = room(scratch + PAGE_BYTES // 4)
        require_memory(threads * size * ITEM_BYTES[stack.precision], "Samples of this size")
        spaces = scratch_zeros(threads, size, 0, stack.precision)
        starts = np.zeros((threads, len(levels), capacity + 1), np.int64)
        pool = np.concatenate(masks).astype(stack.precision)
        return Program(levels, len(levels) - 1, stack.theta, pool), Rooms(
            spaces, size, start, starts, capacity
        )

    def gradients(self, shards: int, max_norm: float) -> Gradients:
        stack = self._stack
        require_memory(shards * stack.span * ITEM_BYTES[stack.precision], "Training these layers")
        cells = aligned_zeros(shards * stack.span, stack.precision)
        squares, losses = np.zeros(PIECES * APART), np.zeros(shards * APART)
        return Gradients(
            cells, stack.span, shards, stack.penalised, stack.learnt, squares, losses, max_norm
        )


def _masks(rate: float, width: int, seed: list[int]) -> Array:
    size = MASK_PLACES + width
    kept = np.random.default_rng(seed).permutation(size) < (1 - rate) * size
    return np.asarray(kept / kept.mean())
