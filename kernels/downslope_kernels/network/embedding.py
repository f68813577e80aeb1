"""A first layer for tables, after RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).

Every input is clipped smoothly and multiplied by a scale of its own, which lets a network mute a
useless column. Each of the first few, the numbers, also gives CURVES more values, learnt sums of
waves, with which a network follows a sharp bend in one column as readily as a tree does.

The weights are (FIELDS * waves, numbers), and the scales take the place of biases. The values are
the inputs and then each curve's numbers, every part padded to whole Lines.
"""

from downslope_kernels.common.elementary import clip, turn_of, wave_at, wave_slope
from downslope_kernels.common.matrix import Matrix, Span, padded, row_at
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Line,
    at,
    fma,
    inline,
    kernel,
    line_of,
    load,
    root,
    store,
)

CURVES = 3
# The rows of each wave's weights.
FREQUENCY = 0
PHASE = 1
HEIGHTS = 2  # one for each curve
FIELDS = HEIGHTS + CURVES

REACH = 3.0  # a clipped input stays within this


@inline
def wave_field(waves: Matrix, first: int, which: int, j: int) -> Line:
    return load(row_at(waves, first + which), j)


@kernel
def embed(values: Matrix, inputs: Matrix, waves: Matrix, scales: Floats) -> None:
    """The inputs are clipped where they lie."""
    for r in range(inputs.rows):
        out: Floats = row_at(values, r)
        for j in range(0, inputs.columns, LANES):
            x: Line = clip(load(row_at(inputs, r), j), -1e9, 1e9)
            x = x / root(fma(x, x * (1.0 / (REACH * REACH)), 1.0))
            store(row_at(inputs, r), j, x)
            store(out, j, x * load(scales, j))
        out = at(out, padded(inputs.columns))
        for j in range(0, waves.columns, LANES):
            x = load(row_at(inputs, r), j)
            a: Line = line_of(0.0)
            b: Line = line_of(0.0)
            c: Line = line_of(0.0)
            for k in range(0, waves.rows, FIELDS):
                frequency: Line = wave_field(waves, k, FREQUENCY, j)
                wave: Line = wave_at(turn_of(fma(x, frequency, wave_field(waves, k, PHASE, j))))
                a = fma(wave, wave_field(waves, k, HEIGHTS, j), a)
                b = fma(wave, wave_field(waves, k, HEIGHTS + 1, j), b)
                c = fma(wave, wave_field(waves, k, HEIGHTS + 2, j), c)
            store(out, j, a * load(scales, j))
            store(out, padded(waves.columns) + j, b * load(scales, j))
            store(out, 2 * padded(waves.columns) + j, c * load(scales, j))


@inline
def put(cells: Floats, j: int, line: Line, accumulates: bool) -> None:
    store(cells, j, line + load(cells, j) if accumulates else line)


@kernel
def add_embedding_gradient(
    wave_sums: Matrix,
    scale_sums: Floats,
    waves: Matrix,
    scales: Floats,
    inputs: Matrix,
    slopes: Matrix,
    mine: Span,
    accumulates: bool,
) -> None:
    """For the columns in `mine`. The waves are found again, which is cheaper than keeping them."""
    step: int = padded(waves.columns)
    for j in range(mine.first, mine.first + mine.size, LANES):
        by_scale: Line = line_of(0.0)
        for r in range(inputs.rows):
            by_scale = fma(load(row_at(slopes, r), j), load(row_at(inputs, r), j), by_scale)
        for k in range(0, waves.rows if j < waves.columns else 0, FIELDS):
            by_frequency: Line = line_of(0.0)
            by_phase: Line = line_of(0.0)
            by_a: Line = line_of(0.0)
            by_b: Line = line_of(0.0)
            by_c: Line = line_of(0.0)
            for r in range(inputs.rows):
                above: Floats = at(row_at(slopes, r), padded(inputs.columns) + j)
                x: Line = load(row_at(inputs, r), j)
                frequency: Line = wave_field(waves, k, FREQUENCY, j)
                turn: Line = turn_of(fma(x, frequency, wave_field(waves, k, PHASE, j)))
                wave: Line = wave_at(turn)
                by_a = fma(wave, load(above, 0), by_a)
                by_b = fma(wave, load(above, step), by_b)
                by_c = fma(wave, load(above, 2 * step), by_c)
                pull: Line = load(above, 0) * wave_field(waves, k, HEIGHTS, j)
                pull = fma(load(above, step), wave_field(waves, k, HEIGHTS + 1, j), pull)
                pull = fma(load(above, 2 * step), wave_field(waves, k, HEIGHTS + 2, j), pull)
                pull *= wave_slope(turn)
                by_phase += pull
                by_frequency = fma(pull, x, by_frequency)
            scale: Line = load(scales, j)
            put(row_at(wave_sums, k + FREQUENCY), j, by_frequency * scale, accumulates)
            put(row_at(wave_sums, k + PHASE), j, by_phase * scale, accumulates)
            put(row_at(wave_sums, k + HEIGHTS), j, by_a * scale, accumulates)
            put(row_at(wave_sums, k + HEIGHTS + 1), j, by_b * scale, accumulates)
            put(row_at(wave_sums, k + HEIGHTS + 2), j, by_c * scale, accumulates)
            by_scale = fma(by_a, wave_field(waves, k, HEIGHTS, j), by_scale)
            by_scale = fma(by_b, wave_field(waves, k, HEIGHTS + 1, j), by_scale)
            by_scale = fma(by_c, wave_field(waves, k, HEIGHTS + 2, j), by_scale)
        put(scale_sums, j, by_scale, accumulates)
