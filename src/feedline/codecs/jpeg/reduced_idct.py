"""Inverse DCTs that give 4, 2 or 1 pixels a side, for `draft=True`: each the mean of the pixels it stands for.

Only the lowest 4×4 frequencies are kept. Bounds: writes 8 bytes in each of `side` rows.
"""

import numpy as np

from feedline.codecs.jpeg.coefficients import COLUMNS, rows_of, take
from feedline.codecs.jpeg.idct import (
    COLUMN_ROUNDING,
    COLUMN_SHIFT,
    ROW_ROUNDING,
    ROW_SHIFT,
    transpose_bytes,
)
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    as_i32,
    lane,
    multiply_add_pairs,
    pack_i16,
    pack_u8,
    shuffler,
    splat_i32,
)
from feedline.core.memory import load_i32, store_64, table

_even_rows, _odd_rows = rows_of((0, 2), 0), rows_of((1, 3), 0)


def _mean_basis(side: int) -> np.ndarray:
    basis = np.sqrt(2) * np.cos(np.outer(np.arange(8) + 0.5, COLUMNS[:4]) * np.pi / 8)
    basis[:, 0] = 1
    return np.resize(np.rint(8192 * basis.reshape(side, -1, 4).mean(axis=1)), (4, 4))


_bases = table(np.array([_mean_basis(side) for side in (1, 2, 4)], np.int16))
_even_pairs, _odd_pairs = (
    shuffler(start + lane for start in (0, 8, 4, 12) for lane in (odd, odd + 2)) for odd in (0, 1)
)


@inline
def _sample(even: Lanes, odd: Lanes, basis: int, index: int) -> Lanes:
    even_weights, odd_weights = splat_i32(load_i32(basis + 8 * index)), splat_i32(load_i32(basis + 8 * index + 4))
    return multiply_add_pairs(even, as_i16(even_weights)) + multiply_add_pairs(odd, as_i16(odd_weights))


@inline
def _two_samples(even: Lanes, odd: Lanes, basis: int, first: int, rounding: int, shift: int) -> Lanes:
    return pack_i16(
        _sample(even, odd, basis, first) + rounding >> shift, _sample(even, odd, basis, first + 1) + rounding >> shift
    )


@routine
def reduced_inverse_dct(first: int, second: int, quantiser: int, target: int, stride: int, side: int) -> None:
    coefficients = take(first, second, quantiser)
    basis, even, odd = _bases() + 32 * (side // 2), _even_rows(coefficients), _odd_rows(coefficients)
    upper = as_i32(_two_samples(even, odd, basis, 0, COLUMN_ROUNDING, COLUMN_SHIFT))
    lower = as_i32(_two_samples(even, odd, basis, 2, COLUMN_ROUNDING, COLUMN_SHIFT))
    even, odd = as_i16(_even_pairs(upper, lower)), as_i16(_odd_pairs(upper, lower))
    left = _two_samples(even, odd, basis, 0, ROW_ROUNDING, ROW_SHIFT)
    columns = pack_u8(left, _two_samples(even, odd, basis, 2, ROW_ROUNDING, ROW_SHIFT))
    rows = as_i32(transpose_bytes(columns, columns))
    for row in range(side):
        store_64(target + row * stride, lane(rows, row) & (1 << 8 * side) - 1 | lane(rows, 4 + row) << 8 * side)
