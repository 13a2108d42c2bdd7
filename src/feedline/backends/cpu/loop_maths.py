"""A formula's arithmetic as LLVM's generic vectors. No instruction has an input for which it is undefined."""

from typing import Any

import numpy as np
from llvmlite import ir

from feedline.core.jit import CPU_FEATURES
from feedline.core.memory import call
from feedline.formulas.tape import Kind

I8, I32, I64, F32 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()
_TYPES = {Kind.BOOL: ir.IntType(1), Kind.BYTE: I8, Kind.INT: I32, Kind.REAL: F32}
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_BITWISE = {"bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "invert": "not_"}
_RELATIONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
_INTRINSICS = {"sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "rint", "absolute": "fabs"}
_LARGEST_WHOLE = 2**31 - 128
_ROUNDER = 1.5 * 2**23
"""Adding it to a small float leaves the nearest whole number in the low bits."""


class Maths:
    def __init__(self, builder: Any, lanes: int, is_wide: bool) -> None:
        """If it `is_wide`, bytes are held as int32."""
        self.builder, self.lanes, self.is_wide = builder, lanes, is_wide
        self.has_avx2 = "+avx2" in CPU_FEATURES and lanes % 8 == 0 and is_wide
        self._types = _TYPES | {Kind.BYTE: I32 if is_wide else I8}

    def vector(self, element: Any) -> Any:
        return ir.VectorType(self._types[element] if isinstance(element, Kind) else element, self.lanes)

    def constant(self, element: Any, number: float) -> Any:
        return ir.Constant(self.vector(element), [number] * self.lanes)

    def shuffle(self, first: Any, order: list[int], second: Any = None) -> Any:
        mask = ir.Constant(ir.VectorType(I32, len(order)), order)
        return self.builder.shuffle_vector(first, first if second is None else second, mask)

    def splat(self, scalar: Any) -> Any:
        scalar = self.builder.trunc(scalar, I32) if scalar.type == I64 else scalar
        one = self.builder.insert_element(ir.Constant(self.vector(scalar.type), None), scalar, I32(0))
        return self.shuffle(one, [0] * self.lanes)

    def compare(self, relation: str, left: Any, right: Any) -> Any:
        element = left.type.element
        if element == F32:
            return (self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered)(
                relation, left, right
            )
        return (self.builder.icmp_signed if element == I32 else self.builder.icmp_unsigned)(relation, left, right)

    def extreme(self, name: str, left: Any, right: Any) -> Any:
        """A NaN on the left gives the right."""
        return self.builder.select(self.compare("<" if name == "minimum" else ">", left, right), left, right)

    def clamp(self, value: Any, lowest: float, highest: float) -> Any:
        element = value.type.element
        value = self.extreme("maximum", value, self.constant(element, lowest))
        return self.extreme("minimum", value, self.constant(element, highest))

    def eights(self, value: Any) -> list[Any]:
        return [self.shuffle(value, list(range(at, at + 8))) for at in range(0, self.lanes, 8)]

    def unclamped(self, value: Any, highest: int) -> Any:
        """With AVX2: as int32, which saturates as the value would."""
        if value.type.element != F32:
            return self.builder.zext(value, self.vector(I32))
        # The instruction gives the lowest int32 for whatever does not fit, so only the top needs a guard.
        parts = self.eights(self.extreme("minimum", self.constant(F32, min(highest, _LARGEST_WHOLE)), value))
        return self.join([call(self.builder, "llvm.x86.avx.cvt.ps2dq.256", ir.VectorType(I32, 8), at) for at in parts])

    def nearest(self, value: Any, lowest: int, highest: int) -> Any:
        """Any value as int32, saturated to a range."""
        builder = self.builder
        if value.type.element != F32 or self.has_avx2:
            return self.clamp(self.unclamped(value, highest), lowest, highest)
        value = self.clamp(value, lowest, min(highest, _LARGEST_WHOLE))
        if highest >= 1 << 22:
            return builder.fptosi(self.apply("rint", [value]), self.vector(I32))
        rounder = self.constant(F32, _ROUNDER)
        return builder.sub(
            *(builder.bitcast(each, self.vector(I32)) for each in (builder.fadd(value, rounder), rounder))
        )

    def join(self, parts: list[Any]) -> Any:
        """Equal vectors end to end, and then repeats, up to a power of two."""
        while len(parts) > 1:
            both = list(range(2 * parts[0].type.count))
            parts = [
                self.shuffle(parts[at], both, parts[min(at + 1, len(parts) - 1)]) for at in range(0, len(parts), 2)
            ]
        return parts[0]

    def convert(self, value: Any, kind: Kind) -> Any:
        element, builder = value.type.element, self.builder
        if element == self._types[kind] and not (self.is_wide and kind is Kind.BYTE):
            return value
        if kind is Kind.REAL:
            return builder.sitofp(builder.zext(value, self.vector(I32)), self.vector(F32))
        limits = np.iinfo(np.uint8 if kind is Kind.BYTE else np.int32)
        return builder.trunc(self.nearest(value, limits.min, limits.max), self.vector(kind))

    def apply(self, name: str, operands: list[Any], kind: Kind | None = None) -> Any:
        builder, first = self.builder, operands[0]
        if name == "invert" and kind is Kind.BYTE:
            return builder.xor(first, self.constant(kind, 255))
        if name in _ARITHMETIC and first.type.element == F32:
            return getattr(builder, "f" + _ARITHMETIC[name])(*operands, flags=["contract"])
        if name in _ARITHMETIC or name in _BITWISE:
            return getattr(builder, (_ARITHMETIC | _BITWISE)[name])(*operands)
        if name in _RELATIONS:
            return self.compare(_RELATIONS[name], *operands)
        if name in _INTRINSICS:
            return call(builder, f"llvm.{_INTRINSICS[name]}.v{self.lanes}f32", first.type, first)
        if name in ("left_shift", "right_shift"):
            shift = builder.shl if name == "left_shift" else builder.ashr
            return shift(first, builder.and_(operands[1], self.constant(I32, 31)))
        if name == "reinterpret":
            return builder.bitcast(first, self.vector(I32 if first.type.element == F32 else F32))
        return builder.select(*operands) if name == "where" else self.extreme(name, *operands)
