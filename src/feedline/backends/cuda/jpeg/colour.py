"""The body that makes an output pixel: it turns it upright, upsamples its chroma and converts its colour."""

from typing import Any

import numpy as np

from feedline.backends.cpu.gather import luma_of
from feedline.backends.cuda.device import Buffer
from feedline.backends.cuda.scalars import split
from feedline.codecs.jpeg.colour import (
    BLUE_FROM_CB,
    GREEN_FROM_CB,
    GREEN_FROM_CR,
    RED_FROM_CR,
    biases_across,
    nearest_two,
)
from feedline.codecs.jpeg.huffman import BLOCK


def _blend(samples: Buffer, near: Any, far: Any) -> Any:
    return 3 * np.int64(samples[near]) + np.int64(samples[far])


def chroma_at(picture: Any, samples: Buffer, plane: Any, y: Any, x: Any) -> Any:
    """Centred on 0."""
    across, down, stride = picture["across"], picture["down"], 8 * np.int64(picture["mcus_across"])
    if across * down == 1:
        return np.int64(samples[plane + y * stride + x]) - 128
    near_y, far_y = nearest_two(y, down, picture["last_chroma_y"])
    near, far = plane + near_y * stride, plane + far_y * stride
    if across == 1:
        return (_blend(samples, near + x, far + x) + 1 + (y & 1) >> 2) - 128
    (near_x, far_x), (even_bias, odd_bias) = nearest_two(x, across, picture["last_chroma_x"]), biases_across(down == 2)
    total = 3 * _blend(samples, near + near_x, far + near_x) + _blend(samples, near + far_x, far + far_x)
    return (total + (odd_bias if x & 1 else even_bias) >> 4) - 128


def _level(value: Any) -> Any:
    return min(max(np.int64(np.int32(value)), 0), 255)


def to_rgb(luma: Any, cb: Any, cr: Any) -> tuple[Any, Any, Any]:
    return (
        _level(luma + cr + (cr * RED_FROM_CR + (1 << 14) >> 15)),
        _level(luma - cr + (cb * GREEN_FROM_CB + cr * GREEN_FROM_CR + (1 << 15) >> 16)),
        _level(luma + 2 * cb + (cb * BLUE_FROM_CB + (1 << 14) >> 15)),
    )


def _rgb(picture: Any, samples: Buffer, y: Any, x: Any) -> tuple[Any, Any, Any]:
    start, plane = BLOCK * picture["first_block"], BLOCK * np.int64(picture["mcus"])
    luma = np.int64(samples[start + 8 * y * picture["across"] * picture["mcus_across"] + x])
    if picture["blocks_per_mcu"] == 1:
        return luma, luma, luma
    start += plane * (picture["blocks_per_mcu"] - 2)
    cb, cr = chroma_at(picture, samples, start, y, x), chroma_at(picture, samples, start + plane, y, x)
    return to_rgb(luma, cb, cr)


def store_pixel(target: Buffer, at: Any, plane: Any, channels: Any, is_bgr: int, rgb: tuple[Any, Any, Any]) -> None:
    red, green, blue = rgb
    if channels == 1:
        target[at] = luma_of(red, green, blue)
    else:
        first, last = (blue, red) if is_bgr else (red, blue)
        target[at], target[at + plane], target[at + 2 * plane] = first, green, last


def finish_pixels(
    sample: int, item: int, threads: int, pictures: Buffer, samples: Buffer, is_bgr: int, target: Buffer
) -> None:
    picture = pictures[sample]
    plane = np.int64(picture["width"]) * picture["height"]
    for pixel in range(item, plane if item < threads else 0, threads):
        row, column = split(pixel, picture["width"])
        down, across = row * picture["row_step"], column * picture["column_step"]
        if picture["is_turned"]:
            down, across = across, down
        rgb = _rgb(picture, samples, picture["y"] + down, picture["x"] + across)
        store_pixel(target, picture["target"] + pixel, plane, picture["channels"], is_bgr, rgb)
