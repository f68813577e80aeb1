"""Step rules, with scikit-learn's conventions. g is the gradient plus penalty * theta.

momentum   m = beta1 m - rate g;  theta += m           (plain descent when beta1 is 0)
Nesterov   m = beta1 m - rate g;  theta += beta1 m - rate g
Adam       m = beta1 m + (1 - beta1) g;  v = beta2 v + (1 - beta2) g^2;
           theta -= rate sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(v) + epsilon)

Decoupled decay first multiplies theta by 1 - rate * decay (Loshchilov and Hutter, 2019).
"""

from math import sqrt
from typing import NamedTuple

from downslope_kernels.common.elementary import flushed, negligible
from downslope_kernels.common.matrix import Matrix, row_at
from downslope_kernels.dialect import (
    LANES,
    Doubles,
    Floats,
    Line,
    fma,
    inline,
    kernel,
    load,
    prefetch,
    prefetch_to_write,
    root,
    store,
)

NO_UPDATE = 0
MOMENTUM = 1
NESTEROV = 2
ADAM = 3


class Optimiser(NamedTuple):
    rule: int
    span: int  # from a parameter to its m, and from there to its v
    beta1: float
    beta2: float
    epsilon: float
    penalty: float  # on the batch's summed loss
    decay: float


class Step(NamedTuple):
    """An optimiser at one moment."""

    rule: int
    span: int
    beta1: float
    beta2: float
    epsilon: float
    penalty: float
    wear: float  # the share of theta that decay takes
    rate: float


@inline
def step_of(o: Optimiser, rate: float, earlier_steps: int, rows: int) -> Step:
    wear: float = rate * o.decay
    if o.rule == ADAM:
        t: float = earlier_steps + 1.0
        rate *= sqrt(1.0 - o.beta2**t) / (1.0 - o.beta1**t)
    return Step(o.rule, o.span, o.beta1, o.beta2, o.epsilon, o.penalty / rows, wear, rate)


@inline
def no_step() -> Step:
    return Step(NO_UPDATE, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@inline
def paced(s: Step, paces: Doubles, group: int) -> Step:
    """Each group of parameters has a factor for the rate, and one for the penalty and the decay."""
    rate: float = s.rate * paces[2 * group]
    drag: float = paces[2 * group + 1]
    return Step(s.rule, s.span, s.beta1, s.beta2, s.epsilon, s.penalty * drag, s.wear * drag, rate)


@inline
def adam_move(theta: Floats, j: int, g: Line, s: Step) -> Line:
    m: Line = flushed(fma(s.beta1, load(theta, j + s.span), (1.0 - s.beta1) * g))
    fresh: Line = fma((1.0 - s.beta2) * g, g, negligible() * negligible())
    v: Line = fma(s.beta2, load(theta, j + 2 * s.span), fresh)
    store(theta, j + s.span, m)
    store(theta, j + 2 * s.span, v)
    return -s.rate * m / (root(v) + s.epsilon)


@inline
def momentum_move(theta: Floats, j: int, g: Line, s: Step) -> Line:
    m: Line = flushed(fma(s.beta1, load(theta, j + s.span), -s.rate * g))
    store(theta, j + s.span, m)
    return fma(s.beta1, m, -s.rate * g) if s.rule == NESTEROV else m


@inline
def ask_for_state_at(theta: Floats, j: int, s: Step) -> None:
    prefetch_to_write(theta, j)
    prefetch(theta, j + s.span)
    prefetch(theta, j + 2 * s.span)


@inline
def ask_for_state(parameters: Matrix, s: Step) -> None:
    """Large layers' moments lie beyond the L2 cache. Ask while their gradient is being summed."""
    for r in range(parameters.rows):
        for j in range(0, parameters.columns, LANES):
            ask_for_state_at(row_at(parameters, r), j, s)


@inline
def update_line(theta: Floats, j: int, gradient: Line, s: Step) -> None:
    old: Line = load(theta, j)
    g: Line = fma(s.penalty, old, gradient)
    move: Line = adam_move(theta, j, g, s) if s.rule == ADAM else momentum_move(theta, j, g, s)
    store(theta, j, flushed(fma(max(0.0, 1.0 - s.wear), old, move)))


@kernel
def update(parameters: Matrix, gradient: Matrix, s: Step) -> None:
    for r in range(gradient.rows):
        for j in range(0, gradient.columns, LANES):
            update_line(row_at(parameters, r), j, load(row_at(gradient, r), j), s)
