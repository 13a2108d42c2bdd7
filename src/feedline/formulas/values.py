"""What a formula computes with: stand-ins that record Python's operators and NumPy's functions."""

import functools
import numbers
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from feedline.core.errors import PipelineError
from feedline.formulas.tape import STORED, Instruction, Kind, Tape

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""By the NumPy function that each stands for."""
_ROWS = (list, tuple, np.ndarray)
_KINDS = {name: kind for kind, name in STORED.items()}


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A number at each pixel, or a few, such as a colour's. One number broadcasts against several."""

    def __init__(self, tape: Tape, terms: list[int]) -> None:
        self.tape, self.terms = tape, terms

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, key: Any) -> "Value":
        return Value(self.tape, np.atleast_1d(np.array(self.terms)[key]).tolist())

    def __iter__(self) -> Iterator["Value"]:
        return (Value(self.tape, [term]) for term in self.terms)

    def __bool__(self) -> NoReturn:
        raise PipelineError(
            "a value differs from pixel to pixel, so `if`, `and`, `or`, `min` and `max` cannot use it. "
            "Use np.where, np.minimum, np.maximum, & and |."
        )

    def __float__(self) -> NoReturn:
        raise PipelineError("a value differs from pixel to pixel. Use NumPy's functions on it, not those of `math`.")

    def __index__(self) -> NoReturn:
        raise PipelineError("a value is not known until the pipeline runs. A count or an index must be a constant.")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise PipelineError("a value cannot be put in an array, or index one. Join values with np.stack.")

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **_: Any) -> Any:
        return _known(function if method == "__call__" else getattr(function, method))(*operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, keywords: Any) -> Any:
        return _known(function)(*operands, **keywords)

    @property
    def kind(self) -> Kind:
        return max(self.tape.instructions[term].kind for term in self.terms)

    def astype(self, dtype: Any) -> "Value":
        """To bool, uint8, int32 or float32. Unlike NumPy's, it rounds to the nearest and saturates."""
        if (name := np.dtype(dtype).name) not in _KINDS:
            raise PipelineError(f"a value can be {', '.join(_KINDS)}, not {name}.")
        kind = _KINDS[name]
        return self != 0 if kind is Kind.BOOL else Value(self.tape, [self.tape.as_kind(at, kind) for at in self.terms])


def _known(function: Any) -> Callable[..., Any]:
    if function not in FUNCTIONS:
        names = ", ".join(sorted(each.__name__ for each in FUNCTIONS))
        raise PipelineError(f"np.{function.__name__} cannot be compiled. These can: {names}.")
    return FUNCTIONS[function]


def stands_for(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _constant(number: Any) -> Instruction:
    if not isinstance(number, numbers.Real | np.bool_ | np.ndarray):
        raise PipelineError(f"a formula computes with numbers, not {number!r}.")
    if isinstance(number, bool | np.bool_):
        return Instruction("constant", Kind.BOOL, (), int(number))
    if isinstance(number, int | np.integer) and -(1 << 31) <= number < 1 << 32:
        return Instruction("constant", Kind.BYTE if 0 <= number < 256 else Kind.INT, (), int(number))
    return Instruction("constant", Kind.REAL, (), float(np.float32(number)))


def value_on(tape: Tape, parts: Any) -> Value:
    """Of a value, a number, or a sequence of either."""
    if isinstance(parts, Value):
        return parts
    if isinstance(parts, list | tuple) or np.ndim(parts):
        return Value(tape, [term for part in parts for term in value_on(tape, part).terms])
    return Value(tape, [tape.add(_constant(parts))])


def _tape_of(parts: Any) -> Tape | None:
    if isinstance(parts, list | tuple):
        return next(filter(None, map(_tape_of, parts)), None)
    return parts.tape if isinstance(parts, Value) else None


def as_values(*operands: Any) -> list[Value]:
    tape = _tape_of(operands)
    assert tape is not None, "NumPy only comes here for a value"
    return [value_on(tape, operand) for operand in operands]


def record(name: str, kind: Kind, *operands: Value, detail: Any = None) -> Value:
    """One instruction for each number of the operands."""
    tape, count = operands[0].tape, max(map(len, operands))
    if any(len(operand) not in (1, count) for operand in operands):
        raise PipelineError(
            f"values of {' and '.join(str(len(each)) for each in operands)} numbers do not go together."
        )
    rows = zip(*(operand.terms * (count // len(operand)) for operand in operands), strict=True)
    return Value(tape, [tape.add(Instruction(name, kind, row, detail)) for row in rows])


def _alike(operands: Any, least: Kind) -> list[Value]:
    values = as_values(*operands)
    kind = max(least, *(value.kind for value in values))
    return [Value(value.tape, [value.tape.as_kind(term, kind) for term in value.terms]) for value in values]


def _operation(name: str, least: Kind, *operands: Any, gives: Kind | None = None, most: Kind = Kind.REAL) -> Value:
    values = _alike(operands, least)
    if values[0].kind > most:
        raise PipelineError(f"np.{name} needs whole numbers. Convert with .astype(np.int32).")
    return record(name, values[0].kind if gives is None else gives, *values)


for _least, _names, _limits in (
    (Kind.INT, "add subtract multiply", {}),
    (Kind.REAL, "divide sqrt floor ceil trunc rint absolute", {}),
    (Kind.BYTE, "minimum maximum", {}),
    (Kind.BYTE, "less less_equal greater greater_equal equal not_equal", {"gives": Kind.BOOL}),
    (Kind.BOOL, "bitwise_and bitwise_or bitwise_xor invert", {"most": Kind.INT}),
    (Kind.INT, "left_shift right_shift", {"most": Kind.INT}),
):
    for _name in _names.split():
        FUNCTIONS[getattr(np, _name)] = functools.partial(_operation, _name, _least, **_limits)

FUNCTIONS |= {
    np.negative: lambda value: 0 - value,
    np.positive: lambda value: value,
    np.square: lambda value: value * value,
    np.round: lambda value: np.rint(value),
    np.sign: lambda value: (value > 0) - (value < 0),
    np.logical_and: lambda first, second: (first != 0) & (second != 0),
    np.logical_or: lambda first, second: (first != 0) | (second != 0),
    np.logical_not: lambda value: value == 0,
    np.floor_divide: lambda top, bottom: np.floor(top / bottom),
    np.remainder: lambda top, bottom: top - bottom * (top // bottom),
    np.hypot: lambda first, second: np.sqrt(first * first + second * second),
    np.radians: lambda degrees: degrees * (np.pi / 180),
    np.stack: lambda parts: as_values(list(parts))[0],
    np.sum: lambda value: functools.reduce(np.add, value),
    np.mean: lambda value: np.sum(value) / len(value),
    np.min: lambda value: functools.reduce(np.minimum, value),
    np.max: lambda value: functools.reduce(np.maximum, value),
}


@stands_for(np.clip)
def _clip(value: Any, lowest: Any, highest: Any) -> Any:
    value = value if lowest is None else np.maximum(value, lowest)
    return value if highest is None else np.minimum(value, highest)


@stands_for(np.where)
def _where(condition: Any, chosen: Any, otherwise: Any) -> Value:
    flags, *options = as_values(condition, chosen, otherwise)
    options = _alike(options, Kind.BOOL)
    return record("where", options[0].kind, flags if flags.kind is Kind.BOOL else flags != 0, *options)


def _is_matrix(operand: Any) -> bool:
    return isinstance(operand, _ROWS) and isinstance(operand[0], _ROWS)


@stands_for(np.matmul, np.dot)
def _product(left: Any, right: Any) -> Any:
    """Of two vectors, or of a matrix and a vector."""
    if _is_matrix(left):
        return np.stack([_product(row, right) for row in left])
    if _is_matrix(right):
        return np.stack([_product(left, column) for column in zip(*right, strict=True)])
    first, second = as_values(left, right)
    if len(first) != len(second):
        raise PipelineError(f"a product needs equally many numbers, not {len(first)} and {len(second)}.")
    return np.sum(first * second)


def bits_as(kind: Kind, value: Value) -> Value:
    """Between INT and REAL."""
    return record("reinterpret", kind, value)
