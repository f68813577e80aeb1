"""The subset of Python that kernels are written in: decorators, types and primitives.

This file only declares them, so kernels import without Numba. `backend/intrinsics.py` defines the
primitives for Numba and `backend/simd.h` for Cython. docs/architecture.md has the rules.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

from numpy.typing import NDArray

# Python passes C-ordered arrays, or None for NULL. A kernel sees bare pointers.
Floats = Annotated[Any, "the model's precision"]
Singles = Annotated[Any, "float32"]
Doubles = Annotated[Any, "float64"]
Ints = Annotated[Any, "int64"]
Int32s = Annotated[Any, "int32"]
Shorts = Annotated[Any, "uint16"]
Bytes = Annotated[Any, "any type"]

LINE_BYTES = 64

# Each back end fills these in as it compiles.
DOUBLE: bool = NotImplemented  # whether the model's precision is float64
LANES: int = NotImplemented  # numbers in a Line
STRIP_LINES: int = NotImplemented  # six rows of this many Lines fill the register file


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call."""
    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that is always inlined, so its vectors and views stay in registers."""
    function.__dict__["inline"] = True
    return function


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that Python calls through `backend.run`, compiled by `njit(parallel=True)`.

    Its last argument is the number of threads. Only an entry may hold a `prange`.
    """
    function.__dict__["is_entry"] = True
    return function


def prange(threads: int) -> range: ...


class Vector:
    """A scalar operand is rounded to the vector's precision and broadcast."""

    def __add__(self, other: Self | float) -> Self: ...
    def __sub__(self, other: Self | float) -> Self: ...
    def __mul__(self, other: Self | float) -> Self: ...
    def __truediv__(self, other: Self | float) -> Self: ...
    def __radd__(self, other: float) -> Self: ...
    def __rsub__(self, other: float) -> Self: ...
    def __rmul__(self, other: float) -> Self: ...
    def __rtruediv__(self, other: float) -> Self: ...


class Line(Vector):
    """A cache line of Floats, whatever the register width, so no sum's order depends on the CPU."""


class Pair(Vector):
    """Two Lines."""


class Triple(Vector):
    """Three Lines."""


class Quad(Vector):
    """Four Lines."""


class Wide(Vector):
    """As many float64s as a Line has lanes."""


Lanes = TypeVar("Lanes", Line, Pair, Triple, Quad)  # a kernel over these is compiled for each


def line_of(value: float) -> Line: ...
def pair_of(value: float) -> Pair: ...
def triple_of(value: float) -> Triple: ...
def quad_of(value: float) -> Quad: ...
def wide_of(value: float) -> Wide: ...
def zero_like[V: Vector](like: V) -> V: ...
def lane_numbers() -> Line: ...
def lanes(vector: Vector) -> int: ...
def narrow(wide: Wide) -> Line: ...
def widen(line: Line) -> Wide: ...
def root[V: Vector](x: V) -> V: ...


def nearest(x: float) -> float:
    """Rounded to the model's precision."""


def fma[V: Vector](a: V | float, b: V | float, c: V | float) -> V:
    """a * b + c, rounded once where the CPU can. No other product is ever fused."""


def where_less[V: Vector](a: V | float, b: V | float, then: V | float, otherwise: V | float) -> V:
    """`then` in the lanes where a < b. NaN is less than nothing."""


def total(line: Line) -> float:
    """The sum of the lanes, found by adding halves."""


def into_exponent(x: Line) -> Line:
    """Shift each lane's lowest bits up into its exponent."""


def exponent(x: Line) -> Line:
    """The biased exponent of each positive lane."""


def load(floats: Floats, offset: int) -> Line: ...
def load_like[V: Vector](like: V, numbers: Floats | Doubles, offset: int) -> V: ...
def store(numbers: Floats | Doubles, offset: int, vector: Vector) -> None: ...


def store_half(floats: Floats, offset: int, line: Line) -> None:
    """Only the first half of the lanes."""


def load_first(numbers: Singles | Doubles, offset: int, count: int) -> Wide:
    """Read no more than `count` numbers, which is positive. The other lanes are zero."""


def load_narrowed(numbers: Singles | Doubles, offset: int, count: int) -> Line:
    """`narrow(load_first(...))`, with no detour through float64."""


def load_bits(words: Ints, offset: int, shift: int, bits: int) -> Line:
    """The signed number in `bits` bits of each word, from bit `shift` up. Up to 52, in float64."""


def nonzero_lanes(line: Line) -> int:
    """A bit for each lane that is not zero, NaN included."""


def lowest_one(word: int) -> int:
    """The place of the lowest bit that is set. There must be one."""


def without_lowest_one(word: int) -> int: ...
def count_ones(word: int) -> int: ...
def bits_of(x: float) -> int: ...


def transpose_square(target: Floats, target_step: int, source: Floats, source_step: int) -> None:
    """Transpose LANES rows of one Line each."""


def at(pointer: NDArray[Any], offset: int) -> NDArray[Any]: ...
def is_null(pointer: NDArray[Any]) -> bool: ...
def null_doubles() -> Doubles: ...
def as_singles(pointer: NDArray[Any]) -> Singles: ...
def as_doubles(pointer: NDArray[Any]) -> Doubles: ...
def as_ints(pointer: NDArray[Any]) -> Ints: ...
def as_shorts(pointer: NDArray[Any]) -> Shorts: ...
def as_bytes(pointer: NDArray[Any]) -> Bytes: ...
def prefetch(pointer: NDArray[Any], offset: int) -> None: ...


def prefetch_to_write(pointer: NDArray[Any], offset: int) -> None:
    """Also take the line from any other core that holds a copy."""


def keep_rolled() -> None:
    """Forbid unrolling the loop that holds this, which would spill a full register file."""


def held[V: Vector](x: V) -> V:
    """x, in registers. GCC would read it from memory again at each use."""


def claim(cell: Ints, expected: int, value: int) -> bool:
    """Atomically replace `expected` with `value`, and say whether it was there."""


def publish(cell: Ints, value: int) -> None:
    """A thread that observes this value also sees all that was written before it."""


def observe(cell: Ints) -> int: ...


def pause() -> None:
    """Tell the CPU that this is a spin wait."""
