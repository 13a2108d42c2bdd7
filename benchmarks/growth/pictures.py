"""The decoders, and some operators of each family, by batch size, picture size, shape and argument."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.growth import Subject, Work, pipeline_of
from benchmarks.operators.with_feedline import OPERATORS, resident
from feedline import Node, fn, types
from tests.helpers import encode, picture

Operator = Callable[[Node], Any]
_OF_EACH_FAMILY = """random_resized_crop flip crop_mirror_normalize color_jitter equalize normalize gaussian_blur rotate
    elastic jpeg_compression_distortion rand_augment random_erasing mixup ricap mosaic"""
_OPERATORS: dict[str, Operator] = {name: OPERATORS[name] for name in _OF_EACH_FAMILY.split()} | {
    "random_resized_crop": lambda x: fn.random_resized_crop(x, size=x.spec.shape[:2]),
    "one_of": lambda x: fn.one_of([fn.invert(x), fn.flip(x), fn.blur(x)]),
    "arithmetic": lambda x: x * 0.5 + fn.flip(x),
    "python_function": lambda x: fn.python_function(x, function=np.negative),
}
_ON_RAGGED: dict[str, Operator] = {
    "normalize": lambda x: fn.normalize(x, axis_names="HW"),
    "per_image_standardization": fn.per_image_standardization,
    "arithmetic": lambda x: (x > 100) & (x < 200),
    "cast": lambda x: fn.cast(x, dtype=types.INT32),
    "pad": fn.pad,
    "transpose": lambda x: fn.transpose(x, perm=[1, 0, 2]),
}
_BY_ARGUMENT: dict[str, tuple[tuple[int, int, int], Callable[[Node, int], Any]]] = {
    "blur: window": ((3, 5, 51), lambda x, n: fn.blur(x, window_size=n)),
    "gaussian_blur: window": ((3, 11, 111), lambda x, n: fn.gaussian_blur(x, window_size=n)),
    "dilate: window": ((1, 3, 31), lambda x, n: fn.dilate(x, mask_size=n)),
    "rand_augment: n": ((1, 2, 20), lambda x, n: fn.rand_augment(x, n=n)),
    "erase: regions": ((1, 8, 80), lambda x, n: fn.erase(x, anchor=[*range(2 * n)], shape=[9] * 2 * n)),
}
_FORMATS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 90},
    "progressive JPEG": {"quality": 90, "progressive": True},
    "PNG": {"format": "PNG", "compress_level": 1},
    "WebP": {"format": "WEBP", "method": 0},
}


def _batch(operator: Operator, count: int, height: int, width: int) -> Work:
    return pipeline_of(operator(resident(np.stack([picture(height, width)] * count), "HWC")), count).run


def _by_batch(operator: Operator, count: int, _: Path) -> tuple[Work, float]:
    return _batch(operator, count, 32, 32), count


def _by_side(operator: Operator, side: int, _: Path) -> tuple[Work, float]:
    return _batch(operator, 4, side, side + 1), 4 * side * (side + 1)


def _by_shape(operator: Operator, ratio: int, _: Path) -> tuple[Work, float]:
    short, long = round(500 / ratio**0.5), round(500 * ratio**0.5)
    tall, wide = _batch(operator, 4, long, short), _batch(operator, 4, short, long)
    return lambda: (tall(), wide()), 8 * short * long


def _by_argument(operator: Callable[[Node, int], Any], value: int, _: Path) -> tuple[Work, float]:
    return _batch(lambda images: operator(images, value), 16, 224, 224), 16 * value


def _ragged(operator: Operator, count: int, _: Path) -> tuple[Work, float]:
    kinds = [picture(28 + number, 36 - number) for number in range(8)]
    return pipeline_of(operator(fn.readers.arrays(kinds * (count // 8), layout="HWC")), count).run, count


def _decoding(options: dict[str, Any], count: int, side: int) -> Work:
    files = fn.readers.arrays([encode(picture(side, side + 1), **options)] * count)
    return pipeline_of(fn.decoders.image(files), count, cache="none").run


def _decoding_by_side(options: dict[str, Any], side: int, _: Path) -> tuple[Work, float]:
    return _decoding(options, 2, side), 2 * side * (side + 1)


def _decoding_by_batch(options: dict[str, Any], count: int, _: Path) -> tuple[Work, float]:
    return _decoding(options, count, 32), count


_BATCHES, _SIDES = (8, 256, 2560), (33, 500, 1581)
SUBJECTS = [
    *(Subject(f"{name}: side", "a pixel", _SIDES, partial(_decoding_by_side, each)) for name, each in _FORMATS.items()),
    *(
        Subject(f"{name}: batch size", "a picture", _BATCHES, partial(_decoding_by_batch, each))
        for name, each in _FORMATS.items()
    ),
    *(
        Subject(f"{name}: batch size", "a picture", _BATCHES, partial(_by_batch, each))
        for name, each in _OPERATORS.items()
    ),
    *(
        Subject(f"ragged {name}: batch size", "a picture", _BATCHES, partial(_ragged, each))
        for name, each in _ON_RAGGED.items()
    ),
    *(Subject(f"{name}: side", "a pixel", _SIDES, partial(_by_side, each)) for name, each in _OPERATORS.items()),
    *(
        Subject(f"{name}: aspect ratio", "a pixel", (1, 10, 100), partial(_by_shape, _OPERATORS[name]))
        for name in ("random_resized_crop", "crop_mirror_normalize", "gaussian_blur", "rotate")
    ),
    *(
        Subject(name, "a picture and step", sizes, partial(_by_argument, each))
        for name, (sizes, each) in _BY_ARGUMENT.items()
    ),
]
