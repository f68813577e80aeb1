"""The dialect's primitives as LLVM code, for Numba. `simd.h` is this file's C++ twin."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
    unbox,
)

from downslope_kernels.dialect import LINE_BYTES

Emit = Callable[..., Any]
I32, I64, BYTE_POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()


class Vector(types.Type):
    """An array of Lines, which LLVM splits into registers. One long vector would turn scalar."""

    def __init__(self, dtype: types.Float, lanes: int, parts: int = 1) -> None:
        self.dtype, self.count = dtype, lanes * parts
        self.part = ir.VectorType(_element(dtype), lanes)
        self.llvm = ir.ArrayType(self.part, parts)
        super().__init__(name=f"{dtype}x{lanes}x{parts}")


class Pointer(types.CPointer):
    """The start of an array that Python passed."""


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


register_model(Pointer)(models.PointerModel)


@unbox(Pointer)
def _unbox_pointer(pointer: Pointer, array: ir.Value, c: Any) -> NativeValue:
    build, api = c.builder, c.pyapi
    kind = c.context.get_value_type(pointer)
    address = cgutils.alloca_once_value(build, kind(None))
    with build.if_then(build.icmp_unsigned("!=", array, api.borrow_none())):
        view = api.alloca_buffer()
        # Flags of 0 ask for contiguous memory, writable or not.
        status = _call(build, "PyObject_GetBuffer", I32, array, view, I32(0))
        with build.if_then(cgutils.is_null(build, status)):
            fields = build.bitcast(view, ir.LiteralStructType([kind, kind, I64, I64]).as_pointer())
            build.store(build.load(cgutils.gep_inbounds(build, fields, 0, 0)), address)
            itemsize = build.load(cgutils.gep_inbounds(build, fields, 0, 3))
            api.release_buffer(view)
            if pointer.dtype != types.uint8:
                wrong = build.icmp_signed("!=", itemsize, I64(pointer.dtype.bitwidth // 8))
                with build.if_then(wrong, likely=False):
                    api.err_set_string("PyExc_TypeError", "a kernel got an array of the wrong type")
    return NativeValue(build.load(address), is_error=api.c_api_error())


def _element(dtype: types.Float) -> ir.Type:
    return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()


def _call(build: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return build.call(cgutils.get_or_insert_function(build.module, signature, name), args)


def _suffix(part: ir.VectorType) -> str:
    return f"v{part.count}{part.element.intrinsic_name}"


def _shuffle(build: ir.IRBuilder, a: ir.Value, b: ir.Value, picks: list[int]) -> ir.Value:
    return build.shuffle_vector(a, b, ir.VectorType(I32, len(picks))(picks))


def _broadcast(build: ir.IRBuilder, value: ir.Value, count: int) -> ir.Value:
    first = build.insert_element(ir.VectorType(value.type, count)(None), value, I32(0))
    return _shuffle(build, first, first, [0] * count)


def _address(build: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, kind: ir.Type) -> ir.Value:
    return build.bitcast(build.gep(pointer, [offset]), kind.as_pointer())


def _typed(signature: Any, emit: Emit) -> tuple[Any, Emit]:
    """What an intrinsic returns, for an `emit` that takes the builder and the operands."""
    return signature, lambda context, build, _, args: emit(build, *args)


def _constant(signature: Any, value: object) -> tuple[Any, Emit]:
    return signature, lambda context, *_: context.get_value_type(signature.return_type)(value)


def _map(emit: Emit, vector: Vector) -> Emit:
    """Apply `emit` part by part. Scalars are rounded to the vector's precision and broadcast."""

    def lower(context: Any, build: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        def parts(value: ir.Value, kind: types.Type) -> list[ir.Value]:
            if isinstance(kind, Vector):
                return list(cgutils.unpack_tuple(build, value))
            scalar = context.cast(build, value, kind, vector.dtype)
            return [_broadcast(build, scalar, vector.part.count)] * vector.llvm.count

        rows = zip(*map(parts, args, signature.args, strict=True), strict=True)
        return cgutils.pack_array(build, [emit(build, *row) for row in rows])

    return lower


def _vector_among(*kinds: types.Type) -> Any:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _lanewise(emit: Emit, *kinds: types.Type) -> tuple[Any, Emit]:
    vector = _vector_among(*kinds)
    return vector(*kinds), _map(emit, vector)


def _define_operator(name: str, emit: Emit) -> None:
    def lower(context: Any, build: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        return _map(emit, signature.return_type)(context, build, signature, args)

    for symbol in getattr(operator, name), getattr(operator, f"i{name}"):
        type_callable(symbol)(lambda context: lambda a, b: _vector_among(a, b))
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(symbol, *operands)(lower)


_define_operator("add", ir.IRBuilder.fadd)
_define_operator("sub", ir.IRBuilder.fsub)
_define_operator("mul", ir.IRBuilder.fmul)
_define_operator("truediv", ir.IRBuilder.fdiv)


def _llvm(name: str) -> Emit:
    return lambda build, *x: _call(build, f"llvm.{name}.{_suffix(x[0].type)}", x[0].type, *x)


def _where_less(build: ir.IRBuilder, a: ir.Value, b: ir.Value, *choices: ir.Value) -> ir.Value:
    return build.select(build.fcmp_ordered("<", a, b), *choices)


def _bits(build: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The lanes as integers, and the width of their mantissa."""
    size, mantissa = (32, 23) if x.type.element == ir.FloatType() else (64, 52)
    integers = ir.VectorType(ir.IntType(size), x.type.count)
    return build.bitcast(x, integers), integers([mantissa] * x.type.count)


def _into_exponent(build: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return build.bitcast(build.shl(*_bits(build, x)), x.type)


def _exponent(build: ir.IRBuilder, x: ir.Value) -> ir.Value:
    small = build.trunc(build.lshr(*_bits(build, x)), ir.VectorType(I32, x.type.count))
    return build.sitofp(small, x.type)


def _total(build: ir.IRBuilder, line: ir.Value) -> ir.Value:
    x = build.extract_value(line, 0)
    while (half := x.type.count // 2) > 0:
        x = build.fadd(*(_shuffle(build, x, x, list(range(i, i + half))) for i in (0, half)))
    return build.fpext(build.extract_element(x, I32(0)), ir.DoubleType())


def _nonzero_lanes(build: ir.IRBuilder, line: ir.Value) -> ir.Value:
    x = build.extract_value(line, 0)
    flags = build.fcmp_unordered("!=", x, x.type(None))
    return build.zext(build.bitcast(flags, ir.IntType(x.type.count)), I64)


def _converter(source: Vector, target: Vector, convert: Emit) -> Any:
    def emit(build: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        part = convert(build, build.extract_value(vector, 0), target.part)
        return cgutils.pack_array(build, [part])

    return intrinsic(lambda _, vector: _typed(target(source), emit))


def _load(vector: Vector) -> Emit:
    return lambda build, *args: build.load(
        _address(build, args[-2], args[-1], vector.llvm), align=4
    )


def _store(build: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, vector: ir.Value) -> None:
    build.store(vector, _address(build, pointer, offset, vector.type), align=4)


def _store_half(build: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, line: ir.Value) -> None:
    x = build.extract_value(line, 0)
    _store(build, pointer, offset, _shuffle(build, x, x, list(range(x.type.count // 2))))


def _load_first(vector: Vector, pointer: Pointer) -> tuple[Any, Emit]:
    part = ir.VectorType(_element(pointer.dtype), vector.count)
    widens = pointer.dtype.bitwidth < vector.dtype.bitwidth
    convert = ir.IRBuilder.fpext if widens else ir.IRBuilder.fptrunc

    def emit(build: ir.IRBuilder, start: ir.Value, offset: ir.Value, count: ir.Value) -> ir.Value:
        address, slot = _address(build, start, offset, part), cgutils.alloca_once(build, part)
        with build.if_else(build.icmp_signed(">=", count, I64(part.count))) as (whole, partial):
            with whole:
                build.store(build.load(address, align=4), slot)
            with partial:
                numbers = ir.VectorType(I32, part.count)(list(range(part.count)))
                limit = _broadcast(build, build.trunc(count, I32), part.count)
                mask = build.icmp_signed("<", numbers, limit)
                name = f"llvm.masked.load.{_suffix(part)}.p0"
                build.store(_call(build, name, part, address, I32(4), mask, part(None)), slot)
        return cgutils.pack_array(build, [convert(build, build.load(slot), vector.part)])

    return _typed(vector(pointer, types.intp, types.intp), emit)


def _load_bits(build: ir.IRBuilder, words: ir.Value, offset: ir.Value, *field: ir.Value) -> Any:
    """The field goes into the mantissa of 2**52, since AVX2 cannot convert 64-bit integers."""
    count = LINE_BYTES // 8
    integers, doubles = ir.VectorType(I64, count), ir.VectorType(ir.DoubleType(), count)
    size = build.shl(I64(1), field[1])
    zero = build.or_(build.lshr(size, I64(1)), I64(0x433 << 52))
    shift, mask, zero = (
        _broadcast(build, x, count) for x in (field[0], build.sub(size, I64(1)), zero)
    )
    x = build.lshr(build.load(_address(build, words, offset, integers), align=8), shift)
    x = build.xor(build.and_(x, mask), zero)
    return cgutils.pack_array(build, [build.fsub(*(build.bitcast(v, doubles) for v in (x, zero)))])


def _transpose(line: Vector) -> Emit:
    """Shuffles are quick only within a granule of 16 bytes, so loads do the rest."""
    n = 128 // line.dtype.bitwidth
    granule = ir.VectorType(line.part.element, n)
    picks = [
        [half * n // 2 + j - j % n + j % n // 2 + j % 2 * line.count for j in range(line.count)]
        for half in (0, 1)
    ]

    def emit(build: ir.IRBuilder, *views: ir.Value) -> None:
        def cell(pointer: ir.Value, step: ir.Value, i: int, j: int, kind: ir.Type) -> ir.Value:
            return _address(build, pointer, build.add(build.mul(step, I64(i)), I64(j)), kind)

        def side_by_side(rows: range, j: int) -> ir.Value:
            if len(rows) == 1:
                return build.load(cell(views[2], views[3], rows[0], j, granule), align=4)
            halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
            left, right = (side_by_side(half, j) for half in halves)
            return _shuffle(build, left, right, list(range(n * len(rows))))

        for j in range(0, line.count, n):
            rows = [side_by_side(range(i, line.count, n), j) for i in range(n)]
            for _ in range(n.bit_length() - 1):  # interleave the upper and the lower rows
                rows = [
                    _shuffle(build, rows[i // 2], rows[(i + n) // 2], picks[i % 2])
                    for i in range(n)
                ]
            for i in range(n):
                build.store(rows[i], cell(views[0], views[1], j + i, 0, line.part), align=4)

    return emit


def _prefetch(to_write: bool) -> Emit:
    def emit(build: ir.IRBuilder, pointer: ir.Value, offset: ir.Value) -> None:
        address = build.bitcast(build.gep(pointer, [offset]), BYTE_POINTER)
        _call(build, "llvm.prefetch.p0", ir.VoidType(), address, I32(int(to_write)), I32(3), I32(1))

    return emit


def _claim(build: ir.IRBuilder, *args: ir.Value) -> ir.Value:
    return build.extract_value(build.cmpxchg(*args, "acq_rel", "acquire"), 1)


def _publish(build: ir.IRBuilder, cell: ir.Value, value: ir.Value) -> None:
    build.store_atomic(value, cell, "release", 8)


def _pause(build: ir.IRBuilder) -> None:
    if build.module.triple.startswith("x86"):
        _call(build, "llvm.x86.sse2.pause", ir.VoidType())


def _keep_rolled(build: ir.IRBuilder) -> None:
    """LLVM does not unroll a loop with a call in it, even a call to no instructions."""
    build.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


def _cast(dtype: types.Type) -> Any:
    def lower(context: Any, build: ir.IRBuilder, signature: Any, args: list[ir.Value]) -> ir.Value:
        return build.bitcast(args[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda _, pointer: (Pointer(dtype)(pointer), lower))


def _filler(vector: Vector) -> Any:
    return intrinsic(lambda _, value: (vector(value), _map(lambda build, x: x, vector)))


def primitives(real: types.Float, features: str) -> dict[str, Any]:
    """The dialect's names for one precision, on a CPU with these LLVM features."""
    lanes = LINE_BYTES * 8 // real.bitwidth
    line, wide = Vector(real, lanes), Vector(types.float64, lanes)
    floats, ints, index, none = Pointer(real), Pointer(types.int64), types.intp, types.none
    typers: dict[str, Emit] = {
        "lane_numbers": lambda _: _constant(line(), [line.part(list(range(lanes)))]),
        "zero_like": lambda _, x: _constant(x(x), None),
        "lanes": lambda _, x: _constant(index(x), x.count),
        "nearest": lambda _, x: _typed(real(real), lambda build, x: x),
        "root": lambda _, x: _lanewise(_llvm("sqrt"), x),
        "fma": lambda _, a, b, c: _lanewise(_llvm("fmuladd"), a, b, c),
        "where_less": lambda _, a, b, c, d: _lanewise(_where_less, a, b, c, d),
        "total": lambda _, x: _typed(types.float64(line), _total),
        "into_exponent": lambda _, x: _lanewise(_into_exponent, x),
        "exponent": lambda _, x: _lanewise(_exponent, x),
        "load": lambda _, p, i: _typed(line(floats, index), _load(line)),
        "load_like": lambda _, x, p, i: _typed(x(x, Pointer(x.dtype), index), _load(x)),
        "load_first": lambda _, p, i, count: _load_first(wide, p),
        "load_narrowed": lambda _, p, i, count: _load_first(line, p),
        "load_bits": lambda _, p, i, shift, bits: _typed(
            line(ints, index, index, index), _load_bits
        ),
        "nonzero_lanes": lambda _, x: _typed(index(line), _nonzero_lanes),
        "lowest_one": lambda _, x: _typed(index(index), lambda b, x: b.cttz(x, cgutils.true_bit)),
        "without_lowest_one": lambda _, x: _typed(
            index(index), lambda b, x: b.and_(x, b.sub(x, I64(1)))
        ),
        "count_ones": lambda _, x: _typed(index(index), ir.IRBuilder.ctpop),
        "bits_of": lambda _, x: _typed(index(types.float64), lambda b, x: b.bitcast(x, I64)),
        "store_half": lambda _, p, i, x: _typed(none(floats, index, line), _store_half),
        "store": lambda _, p, i, x: _typed(none(Pointer(x.dtype), index, x), _store),
        "transpose_square": lambda _, a, b, c, d: _typed(
            none(floats, index, floats, index), _transpose(line)
        ),
        "at": lambda _, p, i: _typed(p(p, index), lambda build, p, i: build.gep(p, [i])),
        "is_null": lambda _, p: _typed(types.boolean(p), cgutils.is_null),
        "null_doubles": lambda _: _constant(Pointer(types.float64)(), None),
        "prefetch": lambda _, p, i: _typed(none(p, index), _prefetch(False)),
        "prefetch_to_write": lambda _, p, i: _typed(none(p, index), _prefetch(True)),
        "claim": lambda _, p, old, new: _typed(types.boolean(ints, index, index), _claim),
        "publish": lambda _, p, value: _typed(none(ints, index), _publish),
        "observe": lambda _, p: _typed(index(ints), lambda b, p: b.load_atomic(p, "acquire", 8)),
        "keep_rolled": lambda _: _typed(none(), _keep_rolled),
        "held": lambda _, x: _typed(x(x), lambda build, x: x),
        "pause": lambda _: _typed(none(), _pause),
    }
    return {name: intrinsic(typer) for name, typer in typers.items()} | {
        "line_of": _filler(line),
        "pair_of": _filler(Vector(real, lanes, 2)),
        "triple_of": _filler(Vector(real, lanes, 3)),
        "quad_of": _filler(Vector(real, lanes, 4)),
        "wide_of": _filler(wide),
        "narrow": _converter(wide, line, ir.IRBuilder.fptrunc),
        "widen": _converter(line, wide, ir.IRBuilder.fpext),
        "as_singles": _cast(types.float32),
        "as_doubles": _cast(types.float64),
        "as_ints": _cast(types.int64),
        "as_shorts": _cast(types.uint16),
        "as_bytes": _cast(types.uint8),
        "prange": prange,
        "DOUBLE": real == types.float64,
        "LANES": lanes,
        "STRIP_LINES": 4 if "+avx512f" in features.split(",") else 1,
    }
