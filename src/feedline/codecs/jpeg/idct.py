"""libjpeg's accurate integer inverse DCT, on two blocks at once: one in each half of a vector.

Its butterflies are exact in integers, so they are multiplied out here into a matrix that suits multiply-add-pairs.

Bounds: writes 16 bytes in each of 8 rows.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from feedline.codecs.jpeg.coefficients import COLUMNS, rows_of, take
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    as_i32,
    as_u8,
    as_u64,
    constant,
    equal_bits,
    multiply_add_pairs,
    pack_i16,
    pack_u8,
    shuffler,
    store,
    zip_back_32,
    zip_back_64,
    zip_front_32,
    zip_front_64,
)
from feedline.core.memory import align_stack


def pair_weights(first: int, second: int) -> Callable[[], Lanes]:
    return constant(types.int16, [first, second] * 8)


SUM, DIFFERENCE = (8192, 8192), (8192, -8192)  # the weights of frequencies 0 and 4
OUTER, INNER = (10703, 4433), (4433, -10704)  # of 2 and 6
LOW = (11363, 9633), (9633, -2259), (6437, -11362), (2260, -6436)  # of 1 and 3
HIGH = (6437, 2260), (-11362, -6436), (2261, 9633), (9633, -11363)  # of 5 and 7
_SUM, _DIFFERENCE, _OUTER, _INNER = (pair_weights(*pair) for pair in (SUM, DIFFERENCE, OUTER, INNER))
_LOW_0, _LOW_1, _LOW_2, _LOW_3 = (pair_weights(*pair) for pair in LOW)
_HIGH_0, _HIGH_1, _HIGH_2, _HIGH_3 = (pair_weights(*pair) for pair in HIGH)
COLUMN_SHIFT, ROW_SHIFT = 11, 18
COLUMN_ROUNDING, ROW_ROUNDING = 1 << 10, (1 << 17) + (128 << 18)
PLAUSIBLE = 0x4000
"""Between the two passes, a picture's values lie from minus this to just below it."""

_PAIRS = ((0, 4), (2, 6), (1, 3), (5, 7))
_low_04, _low_26, _low_13, _low_57 = (rows_of(pair, 0) for pair in _PAIRS)
_high_04, _high_26, _high_13, _high_57 = (rows_of(pair, 1) for pair in _PAIRS)
_pair_columns = shuffler(half + COLUMNS.index(column) for half in (0, 8) for pair in _PAIRS for column in pair)
transpose_bytes = shuffler(half + 4 * column + row for half in (0, 16) for row in range(4) for column in range(4))
_upper_rows, _lower_rows = shuffler([0, 2]), shuffler([1, 3])


@inline
def weigh_pairs(c04: Lanes, c26: Lanes, c13: Lanes, c57: Lanes) -> tuple[Lanes, ...]:
    """The DCT's multiplications: four even terms, then four odd. Its matrices are symmetric, so both ways use them."""
    return (
        multiply_add_pairs(c04, _SUM()),
        multiply_add_pairs(c26, _OUTER()),
        multiply_add_pairs(c04, _DIFFERENCE()),
        multiply_add_pairs(c26, _INNER()),
        multiply_add_pairs(c13, _LOW_0()) + multiply_add_pairs(c57, _HIGH_0()),
        multiply_add_pairs(c13, _LOW_1()) + multiply_add_pairs(c57, _HIGH_1()),
        multiply_add_pairs(c13, _LOW_2()) + multiply_add_pairs(c57, _HIGH_2()),
        multiply_add_pairs(c13, _LOW_3()) + multiply_add_pairs(c57, _HIGH_3()),
    )


@inline
def butterflies(terms: tuple[Any, ...], rounding: int) -> tuple[Any, ...]:
    """From the terms of `weigh_pairs`, as vectors or as numbers, to eight samples that are yet to be shifted."""
    total, outer, difference, inner, odd0, odd1, odd2, odd3 = terms
    total, difference = total + rounding, difference + rounding
    even0, even1, even2, even3 = total + outer, difference + inner, difference - inner, total - outer
    return (
        even0 + odd0,
        even1 + odd1,
        even2 + odd2,
        even3 + odd3,
        even3 - odd3,
        even2 - odd2,
        even1 - odd1,
        even0 - odd0,
    )


@inline
def _transform(c04: Lanes, c26: Lanes, c13: Lanes, c57: Lanes, rounding: int, shift: int) -> tuple[Lanes, ...]:
    """One dimension: from pairs of coefficients, named by their frequencies, to eight samples."""
    a, b, c, d, e, f, g, h = butterflies(weigh_pairs(c04, c26, c13, c57), rounding)
    return a >> shift, b >> shift, c >> shift, d >> shift, e >> shift, f >> shift, g >> shift, h >> shift


@inline
def _row(low: Lanes, high: Lanes) -> Lanes:
    both = pack_i16(low, high)
    return _pair_columns(both, both)


@inline
def _four_rows(row0: Lanes, row1: Lanes, row2: Lanes, row3: Lanes, target: int, stride: int) -> Lanes:
    """Finish four rows. The result has a top bit set if an input was too large to come from a picture."""
    a, b = zip_front_32(as_i32(row0), as_i32(row1)), zip_back_32(as_i32(row0), as_i32(row1))
    c, d = zip_front_32(as_i32(row2), as_i32(row3)), zip_back_32(as_i32(row2), as_i32(row3))
    c04, c26, c13, c57 = (
        as_i16(zip_front_64(a, c)),
        as_i16(zip_back_64(a, c)),
        as_i16(zip_front_64(b, d)),
        as_i16(zip_back_64(b, d)),
    )
    x = _transform(c04, c26, c13, c57, ROW_ROUNDING, ROW_SHIFT)
    left, right = (
        pack_u8(pack_i16(x[0], x[1]), pack_i16(x[2], x[3])),
        pack_u8(pack_i16(x[4], x[5]), pack_i16(x[6], x[7])),
    )
    left, right = as_i32(transpose_bytes(left, left)), as_i32(transpose_bytes(right, right))
    top, bottom = as_u64(zip_front_32(left, right)), as_u64(zip_back_32(left, right))
    store(target, as_u8(_upper_rows(top, top)))
    store(target + stride, as_u8(_lower_rows(top, top)))
    store(target + 2 * stride, as_u8(_upper_rows(bottom, bottom)))
    store(target + 3 * stride, as_u8(_lower_rows(bottom, bottom)))
    return (row0 + PLAUSIBLE) | (row1 + PLAUSIBLE) | (row2 + PLAUSIBLE) | (row3 + PLAUSIBLE)


@inline
def store_samples(low: tuple[Lanes, ...], high: tuple[Lanes, ...], target: int, stride: int) -> bool:
    """From the first and last four `COLUMNS`, each as the rows (0, 4), (2, 6), (1, 3) and (5, 7) interleaved."""
    a = _transform(low[0], low[1], low[2], low[3], COLUMN_ROUNDING, COLUMN_SHIFT)
    b = _transform(high[0], high[1], high[2], high[3], COLUMN_ROUNDING, COLUMN_SHIFT)
    top = _four_rows(_row(a[0], b[0]), _row(a[1], b[1]), _row(a[2], b[2]), _row(a[3], b[3]), target, stride)
    lower = target + 4 * stride
    bottom = _four_rows(_row(a[4], b[4]), _row(a[5], b[5]), _row(a[6], b[6]), _row(a[7], b[7]), lower, stride)
    return equal_bits((top | bottom) >> 15, 0) == 0xFFFF


@routine
def inverse_dct(left: int, right: int, quantiser: int, target: int, stride: int) -> bool:
    """False if the values are so large that builds of libjpeg overflow, each in its own way."""
    align_stack()
    c = take(left, right, quantiser)
    low = _low_04(c), _low_26(c), _low_13(c), _low_57(c)
    return store_samples(low, (_high_04(c), _high_26(c), _high_13(c), _high_57(c)), target, stride)
