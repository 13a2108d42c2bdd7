"""Rows of floats to the output's type and layout.

Bounds: reads whole vectors from scratch rows, but writes exactly `count` values, since the bytes that follow them
belong to another row or another thread.
"""

from collections.abc import Callable

from numba import types

from feedline.backends.cpu.jobs import BRAIN_FLOATS, BYTES, HALVES, SHORTS
from feedline.core.jit import CPU_FEATURES, inline, routine
from feedline.core.lanes import (
    Lanes,
    absolute,
    as_f32,
    as_i32,
    as_u8,
    at_least,
    at_most,
    constant,
    hardware_half_bits,
    load_f32x8,
    pick_bytes,
    round_to_even,
    shuffler,
    store,
    store_past_cache,
    to_i16,
    to_i32,
    to_u8,
)
from feedline.core.memory import Record, copy_bytes, load_f32, stack_bytes, store_f32

_EXPONENT, _SMALLEST_NORMAL_HALF, _HALF_OVERFLOW = 0x7F800000, 0x38800000, 0x47800000  # as the bits of float32

_ROUNDER = 2.0**23  # adding it leaves the nearest whole number in a float's low bits
_WITHOUT_FOURTHS = constant(types.uint8, [*(at for at in range(16) if at % 4 < 3), 0, 0, 0, 0] * 2)
_close_up = shuffler([0, 1, 2, 4, 5, 6, 7, 7])
_join = shuffler(range(16))
_weave_0, _weave_1, _weave_2 = (
    shuffler(8 * (place % 3) + place // 3 for place in range(first, first + 8)) for first in (0, 8, 16)
)


@inline
def _integers(values: Lanes, lowest: float, highest: float) -> Lanes:
    return to_i32(round_to_even(at_most(at_least(values, lowest), highest)))


def _bytes(values: Lanes, lowest: float, highest: float) -> Lanes:
    return to_u8(_integers(values, lowest, highest))


def _shorts(values: Lanes, lowest: float, highest: float) -> Lanes:
    return to_i16(_integers(values, lowest, highest))


def _halves(values: Lanes, *_: float) -> Lanes:
    return hardware_half_bits(values)


def half_bits(values: Lanes) -> Lanes:
    # Adding a number 2**13 times larger makes the float unit round away exactly the bits that a half lacks.
    bits = as_i32(absolute(values))
    magnitude = at_most(bits, _HALF_OVERFLOW)
    exponent = at_least(magnitude & _EXPONENT, _SMALLEST_NORMAL_HALF)
    larger = exponent + (13 << 23)
    half = as_i32(as_f32(magnitude) + as_f32(larger)) - larger + (exponent - _SMALLEST_NORMAL_HALF >> 13)
    not_a_number = at_most(at_least(bits - _EXPONENT, 0), 1) << 9
    return to_i16(half | not_a_number | as_i32(values) >> 16 & 0x8000)


def brain_float_bits(values: Lanes) -> Lanes:
    bits = as_i32(values)
    return to_i16(bits + 0x7FFF + (bits >> 16 & 1) >> 16)


_half_bits, _brain_float_bits = inline(half_bits), inline(brain_float_bits)


def _halves_by_hand(values: Lanes, *_: float) -> Lanes:
    return _half_bits(values)


def _brain_floats(values: Lanes, *_: float) -> Lanes:
    return _brain_float_bits(values)


def _floats(values: Lanes, *_: float) -> Lanes:
    return values


def _writer(convert: Callable[..., Lanes], item: int) -> Callable[[int, int, int, float, float], None]:
    convert = inline(convert)

    def write(source: int, target: int, count: int, lowest: float, highest: float) -> None:
        for x in range(0, count & -8, 8):
            store(target + item * x, convert(load_f32x8(source + 4 * x), lowest, highest))
        if count & 7:
            spare = stack_bytes()
            store(spare, convert(load_f32x8(source + 4 * (count & -8)), lowest, highest))
            copy_bytes(target + item * (count & -8), spare, item * (count & 7))

    return inline(write)


_write_bytes, _write_shorts, _write_floats = _writer(_bytes, 1), _writer(_shorts, 2), _writer(_floats, 4)
_write_halves = _writer(_halves if "+f16c" in CPU_FEATURES or "+fp-armv8" in CPU_FEATURES else _halves_by_hand, 2)
_write_brain_floats = _writer(_brain_floats, 2)


@inline
def item_size(style: Record) -> int:
    return 1 if style.format == BYTES else 2 if style.format <= BRAIN_FLOATS else 4


@routine
def emit(style: Record, source: int, target: int, count: int) -> None:
    lowest, highest = style.limits[0], style.limits[1]
    if style.format == BYTES:
        _write_bytes(source, target, count, lowest, highest)
    elif style.format == SHORTS:
        _write_shorts(source, target, count, lowest, highest)
    elif style.format == HALVES:
        _write_halves(source, target, count, lowest, highest)
    elif style.format == BRAIN_FLOATS:
        _write_brain_floats(source, target, count, lowest, highest)
    elif style.streaming and (target | 4 * count) & 31 == 0:
        for at in range(0, 4 * count, 32):
            store_past_cache(target + at, load_f32x8(source + at))
    else:
        _write_floats(source, target, count, lowest, highest)


@routine
def interleave(source: int, stride: int, channels: int, target: int, count: int) -> None:
    """Weave one scratch row for each channel into one; `target` takes whole vectors."""
    if channels == 3:
        for at in range(0, 4 * count, 32):
            third = load_f32x8(source + 2 * stride + at)
            front, back = _join(load_f32x8(source + at), load_f32x8(source + stride + at)), _join(third, third)
            store(target + 3 * at, _weave_0(front, back))
            store(target + 3 * at + 32, _weave_1(front, back))
            store(target + 3 * at + 64, _weave_2(front, back))
        return
    for channel in range(channels):
        for x in range(count):
            store_f32(target + 4 * (x * channels + channel), load_f32(source + channel * stride + 4 * x))


@inline
def _levels(at: int) -> Lanes:
    return as_i32(at_most(at_least(load_f32x8(at), 0.0), 255.0) + _ROUNDER) & 255


@inline
def weave_bytes(source: int, stride: int, target: int, count: int) -> None:
    """As `interleave`, of three channels and to uint8."""
    for x in range(0, count, 8):
        at = source + 4 * x
        pixels = as_u8(_levels(at) | _levels(at + stride) << 8 | _levels(at + 2 * stride) << 16)
        words = as_i32(pick_bytes(pixels, _WITHOUT_FOURTHS()))
        store(target + 3 * x, _close_up(words, words))
