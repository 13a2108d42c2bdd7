"""The elementary functions as polynomials, good to a few units of float32's last place. They need no maths library."""

import functools
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.formulas.tape import Kind
from feedline.formulas.values import as_values, bits_as, stands_for

_MANTISSA_BITS, _BIAS = 23, 127
_SMALLEST_NORMAL = 2.0**-126
_ROOT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


def _series(x: Any, coefficients: Iterable[float]) -> Any:
    """Lowest power first."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, list(coefficients)[::-1])


@stands_for(np.exp2)
def _exp2(x: Any) -> Any:
    x = np.clip(x, -127.0, 127.0)
    whole = np.rint(x)
    power = bits_as(Kind.REAL, whole.astype(np.int32) + _BIAS << _MANTISSA_BITS)
    return power * _series(x - whole, (math.log(2) ** n / math.factorial(n) for n in range(7)))


@stands_for(np.exp)
def _exp(x: Any) -> Any:
    return _exp2(x * math.log2(math.e))


@stands_for(np.log2)
def _log2(x: Any) -> Any:
    """Of 0 or less it is -126."""
    bits = bits_as(Kind.INT, np.maximum(x, _SMALLEST_NORMAL))
    exponent = bits - _ROOT_HALF_BITS >> _MANTISSA_BITS
    near_one = bits_as(Kind.REAL, bits - (exponent << _MANTISSA_BITS))
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return ratio * _series(ratio * ratio, (2 / math.log(2) / n for n in range(1, 10, 2))) + exponent


@stands_for(np.log)
def _log(x: Any) -> Any:
    return _log2(x) * math.log(2)


def _whole_power(base: Any, exponent: int) -> Any:
    if exponent < 0:
        return 1.0 / _whole_power(base, -exponent)
    if exponent < 2:
        return base if exponent else np.where(base == 0, 1.0, 1.0)
    square = np.square(_whole_power(base, exponent // 2))
    return square * base if exponent % 2 else square


@stands_for(np.power)
def _power(base: Any, exponent: Any) -> Any:
    """A negative base counts as 0, unless the exponent is a constant whole number."""
    if isinstance(exponent, numbers.Real) and float(exponent).is_integer():
        return _whole_power(base.astype(np.float32), int(float(exponent)))
    base, exponent = as_values(base, exponent)
    return np.where((base <= 0) & (exponent > 0), 0.0, _exp2(_log2(base) * exponent))


def _sine_of_turns(turns: Any) -> Any:
    turns = turns - np.rint(turns)
    angle = np.maximum(np.minimum(turns, 0.5 - turns), -0.5 - turns) * (2 * math.pi)
    return angle * _series(angle * angle, ((-1) ** n / math.factorial(2 * n + 1) for n in range(6)))


@stands_for(np.sin)
def _sin(x: Any) -> Any:
    return _sine_of_turns(x * (0.5 / math.pi))


@stands_for(np.cos)
def _cos(x: Any) -> Any:
    return _sine_of_turns(x * (0.5 / math.pi) + 0.25)


@stands_for(np.tanh)
def _tanh(x: Any) -> Any:
    return 1.0 - 2.0 / (_exp(2.0 * x) + 1.0)


@stands_for(np.arctan2)
def _arctan2(y: Any, x: Any) -> Any:
    y, x = as_values(y, x)
    up, along = np.abs(y), np.abs(x)
    slope = np.minimum(up, along) / np.maximum(np.maximum(up, along), _SMALLEST_NORMAL)
    half = slope / (1.0 + np.sqrt(1.0 + slope * slope))  # the tangent of half the angle, whose series is short
    angle = half * _series(half * half, (2 * (-1) ** n / (2 * n + 1) for n in range(8)))
    angle = np.where(up > along, math.pi / 2 - angle, angle)
    angle = np.where(x < 0, math.pi - angle, angle)
    return np.where(y < 0, -angle, angle)
