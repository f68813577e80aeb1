"""The operations that need no matrix product, each beside its way back."""

from math import sqrt

from downslope_kernels.common.activations import store_within
from downslope_kernels.common.elementary import turn_of, wave_at, wave_slope
from downslope_kernels.common.matrix import Matrix, padded, row_at
from downslope_kernels.common.randomness import random_bits
from downslope_kernels.dialect import (
    LANES,
    Floats,
    Line,
    at,
    fma,
    inline,
    kernel,
    lane_numbers,
    line_of,
    load,
    store,
    total,
    where_less,
)

NORM_EPSILON = 1e-5
MASK_PLACES = 4096  # each row takes its mask from a random place in a pool of 0s and 1 / keep


@inline
def mean_of(m: Matrix, r: int) -> float:
    sums: Line = line_of(0.0)
    for j in range(0, m.columns, LANES):
        sums += load(row_at(m, r), j)
    return total(sums) / m.columns


@inline
def centred(m: Matrix, r: int, j: int, mean: float) -> Line:
    return where_less(lane_numbers(), float(m.columns - j), load(row_at(m, r), j) - mean, 0.0)


@kernel
def normalise(out: Matrix, x: Matrix, gains: Floats, biases: Floats, kept: Floats) -> None:
    """`kept` gets each row's mean and inverse spread."""
    for r in range(x.rows):
        kept[2 * r] = mean_of(x, r)
    for r in range(x.rows):  # in passes, so that the rows' long waits overlap
        squares: Line = line_of(0.0)
        for j in range(0, x.columns, LANES):
            gap: Line = centred(x, r, j, kept[2 * r])
            squares = fma(gap, gap, squares)
        kept[2 * r + 1] = 1.0 / sqrt(total(squares) / x.columns + NORM_EPSILON)
    for r in range(x.rows):
        for j in range(0, x.columns, LANES):
            gap = centred(x, r, j, kept[2 * r]) * float(kept[2 * r + 1])
            store(row_at(out, r), j, fma(gap, load(gains, j), load(biases, j)))


@kernel
def normalise_back(
    below: Matrix, slopes: Matrix, x: Matrix, gains: Floats, gain_sums: Floats, kept: Floats
) -> None:
    for r in range(x.rows):
        inverse: float = kept[2 * r + 1]
        plain: Line = line_of(0.0)
        along: Line = line_of(0.0)
        for j in range(0, x.columns, LANES):
            unit: Line = centred(x, r, j, kept[2 * r]) * inverse
            slope: Line = load(row_at(slopes, r), j)
            store(gain_sums, j, fma(slope, unit, load(gain_sums, j)))
            plain = fma(slope, load(gains, j), plain)
            along = fma(slope * load(gains, j), unit, along)
        shift: float = total(plain) / x.columns
        tilt: float = total(along) / x.columns * inverse
        for j in range(0, x.columns, LANES):
            slope = load(row_at(slopes, r), j) * load(gains, j) - shift
            store_within(below, r, j, (slope - centred(x, r, j, kept[2 * r]) * tilt) * inverse)


@kernel
def drop(out: Matrix, x: Matrix, masks: Floats, seed: int) -> None:
    """For one sample, in either direction."""
    for r in range(x.rows):
        mask: Floats = at(masks, random_bits(seed, r) & (MASK_PLACES - 1))
        for j in range(0, x.columns, LANES):
            store(row_at(out, r), j, load(row_at(x, r), j) * load(mask, j))


@kernel
def look_up(out: Matrix, tokens: Matrix, table: Floats) -> None:
    for r in range(out.rows):
        found: Floats = at(table, int(row_at(tokens, r)[0]) * padded(out.columns))
        for j in range(0, out.columns, LANES):
            store(row_at(out, r), j, load(found, j))


@kernel
def look_up_back(sums: Floats, tokens: Matrix, slopes: Matrix) -> None:
    for r in range(slopes.rows):
        found: Floats = at(sums, int(row_at(tokens, r)[0]) * padded(slopes.columns))
        for j in range(0, slopes.columns, LANES):
            store(found, j, load(found, j) + load(row_at(slopes, r), j))


@kernel
def mean_pool(out: Floats, x: Matrix) -> None:
    for j in range(0, x.columns, LANES):
        sums: Line = line_of(0.0)
        for r in range(x.rows):
            sums += load(row_at(x, r), j)
        store(out, j, sums / float(x.rows))


@kernel
def spread_back(below: Matrix, slopes: Floats, each: float, last: float) -> None:
    """Give every row but the last `each` of the slopes, and that one `last` of them."""
    for r in range(below.rows):
        for j in range(0, below.columns, LANES):
            store(row_at(below, r), j, load(slopes, j) * (each if r < below.rows - 1 else last))


@kernel
def ripple(out: Matrix, x: Matrix, first: int) -> None:
    for r in range(x.rows):
        for j in range(0, x.columns, LANES):
            value: Line = load(row_at(x, r), j)
            store(row_at(out, r), j, value if j < first else wave_at(turn_of(value)))


@kernel
def ripple_back(below: Matrix, slopes: Matrix, x: Matrix, first: int) -> None:
    for r in range(x.rows):
        for j in range(0, x.columns, LANES):
            slope: Line = load(row_at(slopes, r), j)
            if j >= first:
                slope *= wave_slope(turn_of(load(row_at(x, r), j)))
            store(row_at(below, r), j, slope)
