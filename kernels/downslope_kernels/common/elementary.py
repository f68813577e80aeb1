"""Elementary functions of a Line, to within a few units in the last place. NaN stays NaN."""

from downslope_kernels.dialect import (
    DOUBLE,
    Line,
    exponent,
    fma,
    inline,
    into_exponent,
    line_of,
    where_less,
)

LOG_2_HIGH = 355.0 / 512.0  # so few bits that its multiples are exact
LOG_2_LOW = -2.1219444005469058e-4


@inline
def negligible() -> float:
    """Far too small to matter, and yet its square is a normal number."""
    return 1e-150 if DOUBLE else 1e-18


@inline
def exponent_bias() -> float:
    return 1023.0 if DOUBLE else 127.0


@inline
def rounder() -> float:
    """Adding this rounds to a whole number n, and leaves n's biased exponent in the lowest bits."""
    return 1.5 * (2.0**52 if DOUBLE else 2.0**23) + exponent_bias()


@inline
def at_least(x: Line, low: float) -> Line:
    return where_less(x, low, low, x)


@inline
def clip(x: Line, low: float, high: float) -> Line:
    return at_least(where_less(high, x, high, x), low)


@inline
def magnitude(x: Line) -> Line:
    return where_less(x, 0.0 - x, 0.0 - x, x)


@inline
def flushed(x: Line) -> Line:
    """Round what is negligible to zero, before it decays into subnormals, which are slow."""
    return (x + negligible()) - negligible()


@inline
def exp_minus(x: Line, offset: float) -> Line:
    """exp(x) - offset, as 2**n * exp(r) with |r| <= log(2) / 2. It saturates."""
    limit: float = 708.0 if DOUBLE else 87.0  # beyond this, exp would be infinite or subnormal
    x = clip(x, -limit, limit)
    rounded: Line = fma(x, 1.4426950408889634, rounder())
    n: Line = rounded - rounder()
    r: Line = fma(n, 0.0 - LOG_2_LOW, fma(n, -LOG_2_HIGH, x))
    # Taylor's series, to the power 13 or 7. Its odd and even terms do not wait for each other.
    factorial: float = 6227020800.0 if DOUBLE else 5040.0
    odd: Line = line_of(1.0 / factorial)
    even: Line = line_of(0.0)
    for k in range(13 if DOUBLE else 7, 1, -2):
        even = (
            fma(even, r * r, k / factorial) if k < (13 if DOUBLE else 7) else line_of(k / factorial)
        )
        factorial /= k * (k - 1)
        odd = fma(odd, r * r, 1.0 / factorial)
    series: Line = fma(even, r, odd)
    power: Line = into_exponent(rounded)
    return fma(series * r, power, power - offset)


@inline
def exp(x: Line) -> Line:
    return exp_minus(x, 0.0)


@inline
def log(x: Line) -> Line:
    """For positive x = 2**n * m with m near 1, by the series of 2 atanh((m - 1) / (m + 1))."""
    n: Line = exponent(x * 1.4142135623730951) - exponent_bias()
    m: Line = x * into_exponent(rounder() - n)
    s: Line = (m - 1.0) / (m + 1.0)
    square: Line = s * s
    upper: Line = line_of(2.0 / (23 if DOUBLE else 11))
    lower: Line = line_of(2.0 / (21 if DOUBLE else 9))
    for k in range(17 if DOUBLE else 5, 0, -4):
        upper = fma(upper, square * square, 2.0 / (k + 2))
        lower = fma(lower, square * square, 2.0 / k)
    series: Line = fma(upper, square, lower)
    return fma(n, LOG_2_HIGH, fma(series, s, n * LOG_2_LOW))


@inline
def log_one_plus(small: Line) -> Line:
    """For 0 <= small <= 1. The last term restores what rounding the sum lost."""
    both: Line = 1.0 + small
    return log(both) + (small - (both - 1.0)) / both


@inline
def sigmoid(x: Line) -> Line:
    return 1.0 / (1.0 + exp(0.0 - x))


@inline
def tanh(x: Line) -> Line:
    grown: Line = exp_minus(x + x, 1.0)
    return grown / (grown + 2.0)


@inline
def turn_of(turns: Line) -> Line:
    """What is left of whole turns, from -1/2 to 1/2."""
    return turns - ((turns + rounder()) - rounder())


@inline
def wave_at(turn: Line) -> Line:
    """Two parabolas that stay close to a sine, at a fraction of its cost."""
    return turn * fma(magnitude(turn), -16.0, 8.0)


@inline
def wave_slope(turn: Line) -> Line:
    return fma(magnitude(turn), -32.0, 8.0)
