"""A colour matrix, then the tone, on one row of three channels. Bounds: whole vectors, as in `resample`."""

import numpy as np

from feedline.backends.cpu.jobs import BIAS, GAIN, TONE_BYTES
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    at_least,
    at_most,
    load_f32x8,
    multiply_add,
    round_to_even,
    splat_f32,
    store,
    store_past_cache,
)
from feedline.core.memory import Record, load_f32, table

unchanged_tones = table(np.array([[1, 0, 0]] * 3, np.float32))


@inline
def _number(at: int) -> Lanes:
    return splat_f32(load_f32(at))


@inline
def _mixed(red: Lanes, green: Lanes, blue: Lanes, shares: int, levels: tuple[float, float], tone: int) -> Lanes:
    value = multiply_add(green, _number(shares + 4), multiply_add(red, _number(shares), _number(shares + 12)))
    value = multiply_add(blue, _number(shares + 8), value)
    if levels[0] != levels[1]:
        value = round_to_even(at_most(at_least(value, levels[0]), levels[1]))
    return multiply_add(value, _number(tone + GAIN), _number(tone + BIAS))


@routine
def mix_row(
    style: Record, job: Record, source: int, plane: int, width: int, target: int, target_plane: int, streams: bool
) -> None:
    """`target` may be `source`."""
    levels, matrix, tones = (style.mixed_levels[0], style.mixed_levels[1]), job.mixer, job.tones
    for at in range(0, 4 * width, 32):
        red, green, blue = load_f32x8(source + at), load_f32x8(source + plane + at), load_f32x8(source + 2 * plane + at)
        for channel in range(3):
            value = _mixed(red, green, blue, matrix + 16 * channel, levels, tones + TONE_BYTES * channel)
            if streams:
                store_past_cache(target + channel * target_plane + at, value)
            else:
                store(target + channel * target_plane + at, value)
