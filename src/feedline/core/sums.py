"""Sums over neighbouring axes in float64, without the copy of the whole batch that NumPy would make.

Bounds: only whole vectors of a run are read as vectors.
"""

import math

import numpy as np
from numba import types

from feedline.core.jit import inline, kernel
from feedline.core.lanes import Lanes, Vector, converter, load_f32x8, load_u8x8, store, to_i32
from feedline.core.memory import address_of, load_f32, load_i16, load_u8, load_u16, loader

_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32")))
_UINT8, _UINT16, _INT16, _FLOAT32 = range(len(_TYPES))
_LANES = 64
_load_f64x8, _to_f64 = loader(Vector(types.float64, 8)), converter(types.float64)
_load_i16x8 = loader(Vector(types.int16, 8))


@inline
def _start(array: np.ndarray) -> int:
    return int(np.int64(array.ctypes.data))


@inline
def _eight(values: int, kind: int, at: int) -> Lanes:
    if kind == _UINT8:
        return _to_f64(to_i32(load_u8x8(values + at)))
    if kind == _FLOAT32:
        return _to_f64(load_f32x8(values + 4 * at))
    words = to_i32(_load_i16x8(values + 2 * at))
    return _to_f64(words & 0xFFFF if kind == _UINT16 else words)


@inline
def _value(values: int, kind: int, at: int) -> float:
    if kind == _FLOAT32:
        return np.float64(load_f32(values + 4 * at))
    if kind == _UINT8:
        return np.float64(load_u8(values + at))
    return np.float64(load_u16(values + 2 * at) if kind == _UINT16 else load_i16(values + 2 * at))


@kernel
def _add_up(values: int, kind: int, length: int, centres: np.ndarray, squares: bool, totals: np.ndarray) -> None:
    """Each row of `length` values is folded onto its short row of `totals`, so that no sum waits for the one before."""
    width = totals.shape[1]
    for row in range(len(totals)):
        centre, total, end = centres[row], totals[row], (row + 1) * length
        for start in range(row * length, end, width):
            count = min(width, end - start)
            for at in range(0, count & -8, 8):
                terms, target = _eight(values, kind, start + at) - _load_f64x8(_start(centre) + 8 * at), _start(total)
                store(target + 8 * at, _load_f64x8(target + 8 * at) + (terms * terms if squares else terms))
            for at in range(count & -8, count):
                term = _value(values, kind, start + at) - centre[at]
                total[at] += term * term if squares else term


def sums(values: np.ndarray, axes: tuple[int, ...], centres: np.ndarray | None = None) -> np.ndarray:
    """Of the values, or of their squared distances from `centres`, which broadcast against them. Axes are kept."""
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(values.shape))
    are_neighbours = bool(axes) and max(axes) - min(axes) < len(axes)
    is_long = math.prod(values.shape[axis] for axis in axes) >= 4 * _LANES
    is_one_a_sum = centres is None or np.broadcast_shapes(centres.shape, shape) == shape
    if not (values.dtype in _TYPES and values.size and are_neighbours and is_long and is_one_a_sum):
        terms = values if centres is None else np.square(np.subtract(values, centres, dtype=np.float64))
        return terms.sum(axis=axes, dtype=np.float64, keepdims=True)
    rows, inner = math.prod(shape[: min(axes)]), math.prod(shape[max(axes) :])
    totals = np.zeros((rows, _LANES if inner < _LANES else 1, inner))
    about = totals + (0 if centres is None else np.broadcast_to(centres, shape).reshape(rows, 1, inner))
    flat = np.ascontiguousarray(values).reshape(rows, -1)
    kind = _TYPES.index(flat.dtype)
    _add_up(
        address_of(flat), kind, flat.shape[1], about.reshape(rows, -1), centres is not None, totals.reshape(rows, -1)
    )
    return totals.sum(axis=1).reshape(shape)
