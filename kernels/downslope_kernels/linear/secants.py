"""Either loop of the L-BFGS recursion (Nocedal, 1980), in one pass for each secant."""

from typing import NamedTuple

from downslope_kernels.common.matrix import Span, share
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Ints,
    Line,
    at,
    entry,
    fma,
    kernel,
    line_of,
    load,
    prange,
    store,
    total,
)


class Loop(NamedTuple):
    """Each secant in turn adds to the step its addend times (share - probe . step / dot)."""

    probes: Doubles  # (secants, size), like the addends
    addends: Doubles
    dots: Doubles
    size: int  # a multiple of LANES
    parts: int  # whose sums are taken apart, whatever the threads


@kernel
def add_and_probe(
    step: Doubles, addend: Doubles, multiple: float, probe: Doubles, cells: Span
) -> float:
    products: Line = line_of(0.0)
    for j in range(cells.first, cells.first + cells.size, LANES):
        line: Line = fma(multiple, load(addend, j), load(step, j))
        store(step, j, line)
        products = fma(line, load(probe, j), products)
    return total(products)


@entry
def apply_secants(
    step: Doubles, shares: Doubles, sums: Doubles, loop: Loop, turns: Ints, count: int, threads: int
) -> None:
    """`turns` holds the numbers of `count` secants, at least one. Each share is left as minus its
    multiple, ready for the second loop. `sums` is a Line of scratch for each part."""
    multiple: float = 0.0
    for turn in range(count + 1):  # the first only probes, and the last only adds
        secant: int = turns[min(turn, count - 1)]
        probe: Doubles = at(loop.probes, secant * loop.size) if turn < count else step
        addend: Doubles = at(loop.addends, turns[turn - 1] * loop.size) if turn > 0 else probe
        for thread in prange(threads):
            for part in range(int(thread), loop.parts, threads):
                cells: Span = share(loop.size, LANES, part, loop.parts)
                sums[part * LANES] = add_and_probe(step, addend, multiple, probe, cells)
        if turn < count:
            dot: float = 0.0
            for each in range(loop.parts):
                dot += sums[each * LANES]
            multiple = shares[secant] - dot / loop.dots[secant]
            shares[secant] = -multiple
