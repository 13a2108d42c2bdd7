"""libjpeg's accurate integer inverse DCT, on two blocks at once: one in each half of a vector.

Its butterflies are exact in integers, so they are multiplied out here into a matrix that suits multiply-add-pairs.
Coefficients are stored in the order in which those pairs are wanted, which saves the shuffles of both passes.

Bounds: reads and zeroes one `PAIR_BYTES` block pair, and writes 16 bytes in each of 8 rows.
"""

from collections.abc import Callable

import numpy as np
from numba import types

from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    as_i32,
    as_u8,
    as_u64,
    constant,
    equal_bits,
    load_i16x16,
    multiply_add_pairs,
    pack_i16,
    pack_u8,
    shuffler,
    splat_i16,
    store,
    zip_back_32,
    zip_back_64,
    zip_front_32,
    zip_front_64,
)
from feedline.core.memory import load_u8, store_16, table

PAIR_BYTES = 288
"""256 bytes of coefficients, then room for the writes of symbols that fall past a block's end."""
SECOND_BLOCK = 16

_ZIGZAG = sorted(
    ((row, column) for row in range(8) for column in range(8)),
    key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]),
)
_PAIRED = [0, 4, 2, 6, 1, 3, 5, 7]
_NOWHERE = 128


def _slot(row: int, column: int) -> int:
    """Vector = (pair of rows, four of the columns); lane = (column, row of the pair)."""
    down, across = _PAIRED.index(row), _PAIRED.index(column)
    return 32 * (down // 2) + 16 * (across // 4) + 2 * (across % 4) + down % 2


def slot_table(places: dict[tuple[int, int], int]) -> Callable[[], int]:
    """The int16 index of each coefficient, in the order of the scan. Those without a place are thrown away."""
    return table(np.array([places.get(at, _NOWHERE) for at in _ZIGZAG] + [_NOWHERE] * 192, np.uint8))


full_slots = slot_table({at: _slot(*at) for at in _ZIGZAG})


def pair_weights(first: int, second: int) -> Callable[[], Lanes]:
    return constant(types.int16, [first, second] * 8)


_SUM, _DIFFERENCE, _OUTER, _INNER = (
    pair_weights(*pair) for pair in ((8192, 8192), (8192, -8192), (10703, 4433), (4433, -10704))
)
_LOW_0, _HIGH_0 = pair_weights(11363, 9633), pair_weights(6437, 2260)
_LOW_1, _HIGH_1 = pair_weights(9633, -2259), pair_weights(-11362, -6436)
_LOW_2, _HIGH_2 = pair_weights(6437, -11362), pair_weights(2261, 9633)
_LOW_3, _HIGH_3 = pair_weights(2260, -6436), pair_weights(9633, -11363)
COLUMN_SHIFT, ROW_SHIFT = 11, 18
COLUMN_ROUNDING, ROW_ROUNDING = 1 << 10, (1 << 17) + (128 << 18)

transpose_bytes = shuffler(
    half + 4 * column + row for half in (0, 16) for row in range(4) for column in range(4)
)
_upper_rows, _lower_rows = shuffler([0, 2]), shuffler([1, 3])


@inline
def _transform(c04: Lanes, c26: Lanes, c13: Lanes, c57: Lanes, rounding: int, shift: int) -> tuple[Lanes, ...]:
    """One dimension: from pairs of coefficients, named by their frequencies, to eight samples."""
    total, difference = multiply_add_pairs(c04, _SUM()) + rounding, multiply_add_pairs(c04, _DIFFERENCE()) + rounding
    outer, inner = multiply_add_pairs(c26, _OUTER()), multiply_add_pairs(c26, _INNER())
    even0, even1, even2, even3 = total + outer, difference + inner, difference - inner, total - outer
    odd0 = multiply_add_pairs(c13, _LOW_0()) + multiply_add_pairs(c57, _HIGH_0())
    odd1 = multiply_add_pairs(c13, _LOW_1()) + multiply_add_pairs(c57, _HIGH_1())
    odd2 = multiply_add_pairs(c13, _LOW_2()) + multiply_add_pairs(c57, _HIGH_2())
    odd3 = multiply_add_pairs(c13, _LOW_3()) + multiply_add_pairs(c57, _HIGH_3())
    return (
        even0 + odd0 >> shift,
        even1 + odd1 >> shift,
        even2 + odd2 >> shift,
        even3 + odd3 >> shift,
        even3 - odd3 >> shift,
        even2 - odd2 >> shift,
        even1 - odd1 >> shift,
        even0 - odd0 >> shift,
    )


@inline
def take(coefficients: int, quantiser: int, vector: int) -> Lanes:
    """Dequantise a vector, and leave it zero for the next block."""
    values = load_i16x16(coefficients + 32 * vector)
    store(coefficients + 32 * vector, splat_i16(0))
    return values * load_i16x16(quantiser + 32 * vector)


@inline
def _columns(pair: int, quantiser: int, part: int) -> tuple[Lanes, ...]:
    c04, c26 = take(pair, quantiser, part), take(pair, quantiser, 2 + part)
    c13, c57 = take(pair, quantiser, 4 + part), take(pair, quantiser, 6 + part)
    return _transform(c04, c26, c13, c57, COLUMN_ROUNDING, COLUMN_SHIFT)


@inline
def _four_rows(row0: Lanes, row1: Lanes, row2: Lanes, row3: Lanes, target: int, stride: int) -> Lanes:
    """Finish four rows. The result has a top bit set if an input was too large to come from a picture."""
    a, b = zip_front_32(as_i32(row0), as_i32(row1)), zip_back_32(as_i32(row0), as_i32(row1))
    c, d = zip_front_32(as_i32(row2), as_i32(row3)), zip_back_32(as_i32(row2), as_i32(row3))
    c04, c26, c13, c57 = as_i16(zip_front_64(a, c)), as_i16(zip_back_64(a, c)), as_i16(zip_front_64(b, d)), as_i16(zip_back_64(b, d))
    x = _transform(c04, c26, c13, c57, ROW_ROUNDING, ROW_SHIFT)
    left, right = pack_u8(pack_i16(x[0], x[1]), pack_i16(x[2], x[3])), pack_u8(pack_i16(x[4], x[5]), pack_i16(x[6], x[7]))
    left, right = as_i32(transpose_bytes(left, left)), as_i32(transpose_bytes(right, right))
    top, bottom = as_u64(zip_front_32(left, right)), as_u64(zip_back_32(left, right))
    store(target, as_u8(_upper_rows(top, top)))
    store(target + stride, as_u8(_lower_rows(top, top)))
    store(target + 2 * stride, as_u8(_upper_rows(bottom, bottom)))
    store(target + 3 * stride, as_u8(_lower_rows(bottom, bottom)))
    return (row0 + 0x4000) | (row1 + 0x4000) | (row2 + 0x4000) | (row3 + 0x4000)


@routine
def inverse_dct(pair: int, quantiser: int, target: int, stride: int) -> bool:
    """False if the values are so large that builds of libjpeg overflow, each in its own way."""
    a, b = _columns(pair, quantiser, 0), _columns(pair, quantiser, 1)
    top = _four_rows(pack_i16(a[0], b[0]), pack_i16(a[1], b[1]), pack_i16(a[2], b[2]), pack_i16(a[3], b[3]), target, stride)
    lower = target + 4 * stride
    bottom = _four_rows(pack_i16(a[4], b[4]), pack_i16(a[5], b[5]), pack_i16(a[6], b[6]), pack_i16(a[7], b[7]), lower, stride)
    return equal_bits((top | bottom) >> 15, 0) == 0xFFFF


@routine
def spread_quantiser(source: int, order: int, quantiser: int) -> None:
    """Lay a file's table out like a pair of blocks whose slots are `order`. `quantiser` is `PAIR_BYTES` long."""
    for index in range(64):
        at = quantiser + 2 * load_u8(order + index)
        store_16(at, load_u8(source + index))
        store_16(at + SECOND_BLOCK, load_u8(source + index))
