"""SIMD values for kernels, as LLVM's generic vectors.

Every operation has a portable definition. Those that LLVM would not recognise also name their AVX2 instruction.
Operations described as "by halves" treat each 128 bits of a 256-bit vector on its own.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from feedline.core.jit import CPU_FEATURES
from feedline.core.memory import call, loader, pointer

Lanes = Any
"""A vector. It has `+ - * & | ^ << >>`, with another vector or a number on the right."""

_HAS_AVX2 = "+avx2" in CPU_FEATURES
_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


U8X8, U8X16, U8X32 = (Vector(types.uint8, count) for count in (8, 16, 32))
I16X16, I32X8, F32X8 = Vector(types.int16, 16), Vector(types.int32, 8), Vector(types.float32, 8)
U64X4 = Vector(types.uint64, 4)

load_u8x8, load_u8x16, load_u8x32, load_i16x16, load_i32x8, load_f32x8, load_u64x4 = (
    loader(vector) for vector in (U8X8, U8X16, U8X32, I16X16, I32X8, F32X8, U64X4)
)


def _unary(result: Callable[[Any], Any], build: Callable[..., Any]) -> Callable[[Any], Lanes]:
    @intrinsic
    def apply(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return build(context, builder, arguments[0], value, signature.return_type)

        return result(value)(value), emit

    return apply


def _binary(result: Callable[[Any], Any], build: Callable[..., Any]) -> Callable[[Lanes, Any], Lanes]:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return result(left)(left, right), _emitter(build)

    return apply


def _emitter(build: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        return build(builder, arguments[0], _splat(context, builder, arguments[1], right, left), left.dtype)

    return emit


def _shuffle(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    order = list(indices)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _splat(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    one = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _I32(0))
    return _shuffle(builder, one, empty, [0] * vector.count)


def _repeated(like: Any, value: int) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


def _convert(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    wanted = context.get_value_type(target)
    if isinstance(target.dtype, types.Float):
        return (builder.fpext if isinstance(source.dtype, types.Float) else builder.sitofp)(value, wanted)
    if isinstance(source.dtype, types.Float):
        return builder.fptosi(value, wanted)
    if target.dtype.bitwidth < source.dtype.bitwidth:
        return builder.trunc(value, wanted)
    return (builder.sext if source.dtype.signed else builder.zext)(value, wanted)


def splatter(vector: Vector) -> Callable[[Any], Lanes]:
    """Make a function that puts a number in every lane."""
    return _unary(lambda _: vector, _splat)


def constant(dtype: Any, values: Iterable[float]) -> Callable[[], Lanes]:
    """Make a function that gives this vector."""
    lanes = list(values)
    vector = Vector(dtype, len(lanes))
    return intrinsic(lambda _: (vector(), lambda context, *__: ir.Constant(context.get_value_type(vector), lanes)))


def converter(dtype: Any) -> Callable[[Lanes], Lanes]:
    """Make a function that casts each lane, as C would. Floats convert to and from int32 only, or widen."""
    return _unary(lambda source: Vector(dtype, source.count), _convert)


def reinterpreter(dtype: Any) -> Callable[[Lanes], Lanes]:
    """Make a function that reads a vector's bits as lanes of another type."""
    return _unary(
        lambda source: Vector(dtype, source.count * source.dtype.bitwidth // dtype.bitwidth),
        lambda context, builder, value, _, target: builder.bitcast(value, context.get_value_type(target)),
    )


def shuffler(indices: Iterable[int]) -> Callable[[Lanes, Lanes], Lanes]:
    """Make a function that picks these lanes from two vectors laid end to end."""
    order = list(indices)
    return _binary(lambda left: Vector(left.dtype, len(order)), lambda builder, a, b, _: _shuffle(builder, a, b, order))


def collector(indices: Iterable[int]) -> Callable[[Any], Lanes]:
    """Make a function that picks these eight, by halves, out of a tuple of vectors of 16 lanes."""
    order = list(indices)
    places = [(index // 8, half + index % 8) for half in (0, 8) for index in order]

    def build(_: Any, builder: Any, vectors: Any, *__: Any) -> Any:
        result = builder.extract_value(vectors, places[0][0])
        for source in dict.fromkeys(source for source, _ in places):
            lanes = (16 + lane if wanted == source else place for place, (wanted, lane) in enumerate(places))
            result = _shuffle(builder, result, builder.extract_value(vectors, source), lanes)
        return result

    return _unary(lambda vectors: vectors.dtype, build)


def _zippers(count: int, run: int) -> tuple[Callable[[Lanes, Lanes], Lanes], ...]:
    """Make the two functions that interleave runs of lanes by halves: from each half's front, and from its back."""
    half, quarter = count // 2, count // 4
    return tuple(
        shuffler(
            side + start + offset + lane
            for start in (part, half + part)
            for offset in range(0, quarter, run)
            for side in (0, count)
            for lane in range(run)
        )
        for part in (0, quarter)
    )


def _define_operator(function: Any, build: Callable[..., Any]) -> None:
    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, _: Any) -> Any:
            left, right = arguments
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return left(left, right)

    for right in (Vector, types.Number):
        lower_builtin(function, Vector, right)(_emitter(build))


def _by_type(floats: str, signed: str, unsigned: str) -> Callable[..., Any]:
    def build(builder: Any, left: Any, right: Any, dtype: Any) -> Any:
        name = floats if isinstance(dtype, types.Float) else signed if dtype.signed else unsigned
        return getattr(builder, name)(left, right)

    return build


for _function, _names in {
    operator.add: ("fadd", "add", "add"),
    operator.sub: ("fsub", "sub", "sub"),
    operator.mul: ("fmul", "mul", "mul"),
    operator.truediv: ("fdiv", "", ""),
    operator.and_: ("", "and_", "and_"),
    operator.or_: ("", "or_", "or_"),
    operator.xor: ("", "xor", "xor"),
    operator.lshift: ("", "shl", "shl"),
    operator.rshift: ("", "ashr", "lshr"),
}.items():
    _define_operator(_function, _by_type(*_names))


def _compare(builder: Any, relation: str, left: Any, right: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(relation, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(relation, left, right)


def _keep_if(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b, dtype: builder.select(_compare(builder, relation, a, b, dtype), a, b)


def _equal_bits(builder: Any, left: Any, right: Any, dtype: Any) -> Any:
    return builder.zext(builder.bitcast(_compare(builder, "==", left, right, dtype), ir.IntType(left.type.count)), _I64)


def _weigh(builder: Any, values: Any, weights: Any, dtype: Any) -> Any:
    return builder.select(
        builder.fcmp_unordered("!=", weights, _repeated(weights, 0)), builder.fmul(values, weights), weights
    )


def _widen(builder: Any, value: Any) -> Any:
    return builder.sext(value, ir.VectorType(_I32, value.type.count))


def _multiply_add_pairs(builder: Any, left: Any, right: Any, _: Any) -> Any:
    if _HAS_AVX2:
        return call(builder, "llvm.x86.avx2.pmadd.wd", ir.VectorType(_I32, 8), left, right)
    products = builder.mul(_widen(builder, left), _widen(builder, right))
    return builder.add(*(_shuffle(builder, products, products, range(parity, 16, 2)) for parity in (0, 1)))


def _multiply_fraction(builder: Any, left: Any, right: Any, _: Any) -> Any:
    if _HAS_AVX2:
        return call(builder, "llvm.x86.avx2.pmul.hr.sw", left.type, left, right)
    products = builder.mul(_widen(builder, left), _widen(builder, right))
    rounded = builder.add(products, _repeated(products, 1 << 14))
    return builder.trunc(builder.ashr(rounded, _repeated(products, 15)), left.type)


def _packer(instruction: str, narrow: Any, lowest: int, highest: int) -> Callable[..., Any]:
    def build(builder: Any, left: Any, right: Any, dtype: Any) -> Any:
        count = left.type.count
        packed = ir.VectorType(narrow, 2 * count)
        if _HAS_AVX2:
            return call(builder, f"llvm.x86.avx2.{instruction}", packed, left, right)
        starts = (0, count, count // 2, count + count // 2)
        both = _shuffle(builder, left, right, (start + lane for start in starts for lane in range(count // 2)))
        both = _keep_if(">")(builder, both, _repeated(both, lowest), dtype)
        return builder.trunc(_keep_if("<")(builder, both, _repeated(both, highest), dtype), packed)

    return build


def _pick_bytes(builder: Any, table: Any, indices: Any, _: Any) -> Any:
    if _HAS_AVX2:
        return call(builder, "llvm.x86.avx2.pshuf.b", table.type, table, indices)
    halves = []
    for lanes in (range(16), range(16, 32)):
        source, wanted = (_shuffle(builder, value, value, lanes) for value in (table, indices))
        picked = _repeated(source, 0)
        for lane in range(16):
            index = builder.and_(builder.extract_element(wanted, _I32(lane)), _I8(15))
            picked = builder.insert_element(picked, builder.extract_element(source, index), _I32(lane))
        zero = _repeated(source, 0)
        halves.append(builder.select(builder.icmp_signed("<", wanted, zero), zero, picked))
    return _shuffle(builder, halves[0], halves[1], range(32))


def _float_function(name: str) -> Callable[[Lanes], Lanes]:
    return _unary(_same, lambda _, builder, value, *__: call(builder, f"llvm.{name}.v8f32", value.type, value))


def _to_half(_: Any, builder: Any, value: Any, *__: Any) -> Any:
    return builder.bitcast(builder.fptrunc(value, ir.VectorType(ir.HalfType(), 8)), ir.VectorType(_I16, 8))


def _same(vector: Vector) -> Vector:
    return vector


def _storer(streaming: bool) -> Callable[[int, Lanes], None]:
    @intrinsic
    def store(_: Any, address: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            target = pointer(builder, arguments[0], arguments[1].type)
            written = builder.store(arguments[1], target, align=32 if streaming else 1)
            if streaming:
                written.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

        return types.void(types.int64, value), emit

    return store


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane of an integer vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, builder.extract_element(*arguments), vector.dtype, types.int64)

    return types.int64(vector, types.int64), emit


@intrinsic
def multiply_add(_: Any, values: Any, factors: Any, addends: Any) -> Any:
    """Of three float vectors: with one rounding, on any CPU that can."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call(builder, "llvm.fmuladd.v8f32", arguments[0].type, *arguments)

    return F32X8(F32X8, F32X8, F32X8), emit


@intrinsic
def where_at_least(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where left >= right."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(_compare(builder, ">=", arguments[0], arguments[1], left.dtype), *arguments[2:])

    return chosen(left, left, chosen, chosen), emit


store = _storer(streaming=False)
store_past_cache = _storer(streaming=True)
"""Needs an address aligned to 32 bytes, and a `fence` before another thread reads."""
at_least = _binary(_same, _keep_if(">"))
at_most = _binary(_same, _keep_if("<"))
add_saturating = _binary(_same, lambda builder, a, b, _: call(builder, "llvm.uadd.sat.v32i8", a.type, a, b))
"""Of 32 bytes."""
equal_bits = _binary(lambda _: types.int64, _equal_bits)
"""One bit for each lane, set where the two are equal."""
weigh = _binary(_same, _weigh)
"""values * weights, but 0 where the weight is 0, even for a NaN."""
multiply_add_pairs = _binary(lambda _: I32X8, _multiply_add_pairs)
"""Multiply 16 int16 lanes and add neighbours, to 8 int32."""
multiply_fraction = _binary(_same, _multiply_fraction)
"""(a * b + 2**14) >> 15 on 16 int16 lanes."""
pack_i16 = _binary(lambda _: I16X16, _packer("packssdw", _I16, -32768, 32767))
"""Saturate two int32 vectors to one of int16, by halves."""
pack_u8 = _binary(lambda _: U8X32, _packer("packuswb", _I8, 0, 255))
"""Saturate two int16 vectors to one of uint8, by halves."""
pick_bytes = _binary(_same, _pick_bytes)
"""table[index] for 32 bytes, by halves; an index of 128 or more gives 0."""
floor, round_to_even, absolute = (_float_function(name) for name in ("floor", "rint", "fabs"))
hardware_half_bits = _unary(lambda _: Vector(types.int16, 8), _to_half)
"""float32 to the bits of float16. Only for CPUs with the instruction: LLVM's fallback does not link."""

to_u8, to_i16, to_i32, to_f32 = (converter(dtype) for dtype in (types.uint8, types.int16, types.int32, types.float32))
as_u8, as_i16, as_i32, as_u64, as_f32 = (
    reinterpreter(dtype) for dtype in (types.uint8, types.int16, types.int32, types.uint64, types.float32)
)
splat_i16, splat_u64, splat_f32 = splatter(I16X16), splatter(U64X4), splatter(F32X8)
splat_i32 = splatter(I32X8)
zip_front_8, zip_back_8 = _zippers(32, 1)
zip_front_16, zip_back_16 = _zippers(16, 1)
zip_front_32, zip_back_32 = _zippers(8, 1)
zip_front_64, zip_back_64 = _zippers(8, 2)
"""These two take 32-bit lanes."""
join_halves = shuffler(range(32))
"""Two vectors of 16 bytes to one of 32."""
