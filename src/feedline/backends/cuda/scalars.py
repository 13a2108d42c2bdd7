"""Arithmetic on one number, as the CPU's vectors do it. None of it needs float64, or is undefined for any input."""

import math
from types import FunctionType
from typing import Any

import numpy as np

from feedline.backends.cpu import emit

ZERO, HALF, _NAN, _NO_FRACTION = (np.float32(number) for number in (0, 0.5, np.nan, 2**23))
_LOWEST_WHOLE, _HIGHEST_WHOLE, _SMALLEST_HALF = np.float32(-(2**31)), np.float32(2**31 - 128), np.float32(2**-24)


def split(number: int, divisor: int) -> tuple[int, int]:
    """`divmod` of numbers below 2³², which a GPU divides several times faster."""
    quotient = np.int64(np.uint32(number) // np.uint32(divisor))
    return quotient, number - quotient * divisor  # type: ignore[return-value]


def floor(x: Any) -> Any:
    return np.float32(math.floor(x)) if abs(x) < _NO_FRACTION else x


def ceil(x: Any) -> Any:
    return -floor(-x)


def trunc(x: Any) -> Any:
    return ceil(x) if x < ZERO else floor(x)


def rint(x: Any) -> Any:
    rounder = -_NO_FRACTION if x < ZERO else _NO_FRACTION  # beside it a float has no room for a fraction
    return (x + rounder) - rounder if abs(x) < _NO_FRACTION else x


def sqrt(x: Any) -> Any:
    return np.float32(math.sqrt(x)) if x >= ZERO else _NAN


def minimum(left: Any, right: Any) -> Any:
    """A NaN on the left gives the right."""
    return left if left < right else right


def maximum(left: Any, right: Any) -> Any:
    return left if left > right else right


def clamp(value: Any, lowest: Any, highest: Any) -> Any:
    return minimum(maximum(value, lowest), highest)


def nearest(x: Any) -> Any:
    return np.int32(rint(clamp(x, _LOWEST_WHOLE, _HIGHEST_WHOLE)))


def float_bits(x: Any) -> Any:
    return np.float32(x).view(np.int32)


def from_bits(bits: Any) -> Any:
    return np.int32(bits).view(np.float32)


def _low_bits(bits: Any) -> Any:
    return np.uint16(bits & 0xFFFF)


def _for_one_number(function: Any) -> Any:
    """Of a function that was written for vectors."""
    own = {"as_i32": float_bits, "as_f32": from_bits, "to_i16": _low_bits, "absolute": abs}
    return FunctionType(function.__code__, function.__globals__ | own | {"at_least": maximum, "at_most": minimum})


half_bits, brain_float_bits = _for_one_number(emit.half_bits), _for_one_number(emit.brain_float_bits)


def from_half_bits(bits: Any) -> Any:
    magnitude = np.int64(bits) & 0x7FFF
    if magnitude < 0x400:
        value = np.float32(magnitude) * _SMALLEST_HALF
    else:
        value = from_bits((magnitude << 13) + ((224 if magnitude >= 0x7C00 else 112) << 23))
    return -value if bits >= 0x8000 else value
