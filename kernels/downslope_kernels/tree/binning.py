"""From a column's values to the numbers of their bins."""

from downslope_kernels.dialect import Bytes, Doubles, Ints, as_shorts, entry, inline, kernel

BATCH = 64  # searches that go side by side, so that none waits for memory
WHOLE_FROM = 4503599627370496.0  # 2**52
SINGLE_ERROR = 1.1920928955078125e-07  # 2**-23


@inline
def run_length(ordered: Doubles, first: int, size: int) -> int:
    last: int = first + 1
    while last < size and ordered[last] == ordered[first]:
        last += 1
    return last - first


@kernel
def capped_mass(ordered: Doubles, size: int, cap: int) -> int:
    """The number of values, if none counts for more than `cap` copies."""
    mass: int = min(cap, size)
    for i in range(size - cap):
        mass += int(ordered[i] != ordered[i + cap])
    return mass


@entry
def cut_bins(extents: Doubles, ordered: Doubles, size: int, most: int, threads: int) -> int:
    """Fill `extents`, (bins, 2), with each bin's least and greatest value. Return the bins.

    Bins hold about equal numbers of values. A value that would overfill one gets it to itself, and
    the rest share the others.
    """
    cap: int = 1
    mass: int = capped_mass(ordered, size, cap)
    if mass > most:
        mass = size
        cap = 2 * size
        while (mass + most - 1) // most < 0.95 * cap:
            cap = (mass + most - 1) // most
            mass = capped_mass(ordered, size, cap)
    bins: int = 0
    filled: int = 0
    was_heavy: bool = True
    first: int = 0
    while first < size:
        length: int = run_length(ordered, first, size)
        share_of: int = min(length, cap)
        is_full: bool = (2 * filled + share_of) * (most - bins + 1) > 2 * (mass + filled)
        if bins < most and (was_heavy or length >= cap or is_full):
            extents[2 * bins] = ordered[first]
            bins += 1
            filled = 0
        extents[2 * bins - 1] = ordered[first]
        was_heavy = length >= cap
        filled += share_of
        mass -= share_of
        first += length
    return bins


@entry
def encode_column(
    codes: Bytes,
    code_bytes: int,
    values: Doubles,
    size: int,
    edges: Doubles,
    span: int,
    found: Ints,
    threads: int,
) -> None:
    """A code is 1 plus the edges below the value, or 0 for NaN.

    `edges` is padded with infinity to `span`, a power of two. `found` holds a BATCH.
    """
    for first in range(0, size, BATCH):
        count: int = min(BATCH, size - first)
        for i in range(count):
            found[i] = 0
        step: int = span >> 1
        while step > 0:
            for i in range(count):
                found[i] += step * int(edges[found[i] + step - 1] < values[first + i])
            step >>= 1
        for i in range(count):
            code: int = (found[i] + 1) * int(values[first + i] == values[first + i])
            if code_bytes == 2:
                as_shorts(codes)[first + i] = code
            else:
                codes[first + i] = code


@inline
def is_short_fraction(x: float) -> bool:
    return abs(x) >= WHOLE_FROM / 256 or x * 256 == int(x * 256)


@entry
def place_midpoints(out: Doubles, gaps: Doubles, count: int, threads: int) -> None:
    """Each gap is a low and a high value.

    Halfway from 0.2 to 0.4 lies 0.3, which must take one side however it is rounded. So a
    threshold is raised by float32's error, unless it lies between short binary fractions.
    """
    for i in range(count):
        low: float = gaps[2 * i]
        high: float = gaps[2 * i + 1]
        middle: float = low / 2 + high / 2
        if not (is_short_fraction(low) and is_short_fraction(high)):
            middle += min(max(abs(low), abs(high)) * SINGLE_ERROR, (high - middle) / 100)
        out[i] = middle if low <= middle < high else low
