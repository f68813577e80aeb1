"""A fitted model as plain arithmetic, for whatever must run it without our kernels."""

from typing import TYPE_CHECKING, NamedTuple

from downslope._data.scaling import Scaler
from downslope._memory import Array

if TYPE_CHECKING:
    from downslope._data.schema import Schema
    from downslope.deep._stack import Stack
    from downslope.tree._trees import Trees


class Formula(NamedTuple):
    """Scale the inputs, go through the layers with the activation between them, and link."""

    layers: list[tuple[Array, Array]]  # weights as (inputs, units), and biases, in one precision
    # "identity" or "exp" for numbers. For labels: "softmax", "one_vs_rest", "multilabel",
    # "clipped", or "margin" with no probabilities. A lone score is the second of two classes' lead.
    link: str = "identity"
    activation: str = "identity"
    inputs: Scaler | None = None
    outputs: Scaler | None = None
    is_flat: bool = True  # whether numbers come as (rows,)


class TreeFormula(NamedTuple):
    """Add to `start` the values of the leaves that a row reaches, and link."""

    trees: Trees  # which take turns at the outputs, if their values are narrower than `start`
    schema: Schema
    start: Array
    link: str  # as above, or "shares" if the sums are probabilities already


class StackFormula(NamedTuple):
    """Scale the inputs, go through a stack of any layers, and link."""

    stack: Stack
    inputs: Scaler
    outputs: Scaler | None
    link: str
