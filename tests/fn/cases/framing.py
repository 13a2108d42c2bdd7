"""Decoding, and choosing what of an image is kept."""

import numpy as np
from PIL import Image

from feedline import fn, types
from tests.fn import references as ref
from tests.fn.cases.kinds import SIZES, Case, Change, drawing, each
from tests.helpers import picture

PAD = {"out_of_bounds_policy": "pad"}


def randomly_cropped(s):
    return ref.windowed(s.image, *ref.random_window(*s.image.shape[:2], lambda draw: ref.unit(5, s.index, draw)))


def grey(s):
    return np.asarray(Image.open(s.file).convert("L"))[..., np.newaxis]


def cropped_or_padded(image, height, width):
    top, left = (max((have - want) // 2, 0) for have, want in zip(image.shape, (height, width), strict=False))
    kept = image[top : top + height, left : left + width]
    down, across = height - kept.shape[0], width - kept.shape[1]
    return np.pad(kept, [(down // 2, down - down // 2), (across // 2, across - across // 2), (0, 0)])


def scaled(image, factor):
    return ref.resized(image, *(max(round(length * factor), 1) for length in image.shape[:2]))


def letterboxed(image, size, fill_values):
    fitted = scaled(image, min(size[0] / image.shape[0], size[1] / image.shape[1]))
    top, left = (-((want - have) // 2) for want, have in zip(size, fitted.shape, strict=False))
    return ref.windowed(fitted, top, left, *size, fill_values)


def jittered(image, draw, size):
    image = scaled(image, (0.1 + 1.9 * draw(0)) * (size / max(image.shape[:2])))
    top, left = (int(draw(1 + axis) * (max(image.shape[axis] - size, 0) + 1)) for axis in (0, 1))
    return ref.windowed(image, top, left, size, size)


def resized_crop(image, draw, size):
    return ref.resized(ref.windowed(image, *ref.random_window(*image.shape[:2], draw)), *size)


def padded(image, multiple, fill_values):
    return np.pad(image, [(0, -n % multiple) for n in image.shape[:2]] + [(0, 0)], constant_values=fill_values)


def tiled(s):
    """Every sample is the same, as partners depend on the batch."""
    tile = fn.external_source([picture(5, 7)] * len(SIZES), batch=False, layout="HWC", shape=(5, 7, 3))
    return fn.mosaic(tile, size=(12, 12), center=(0.5, 0.5), fill_values=9)


CASES = {
    "crop_mirror_normalize": Case(
        lambda s: fn.crop_mirror_normalize(s.image, crop=(8, 19), mirror=1, mean=ref.MEAN, std=ref.STD, **PAD),
        lambda s: ref.cropped(ref.standardised(s.image), 8, 19)[:, ::-1].transpose(2, 0, 1),
        1e-5,
    ),
    "decoders.image": Case(lambda s: fn.decoders.image(s.file, output_type=types.BGR), lambda s: s.image[..., ::-1]),
    "decoders.image_crop": Case(
        lambda s: fn.decoders.image_crop(s.file, crop=(9, 20), crop_pos_y=1, **PAD),
        lambda s: ref.cropped(s.image, 9, 20, y=1),
    ),
    "decoders.image_random_crop": Case(lambda s: fn.decoders.image_random_crop(s.file, seed=5), randomly_cropped),
    "decoders.image_slice": Case(
        lambda s: fn.decoders.image_slice(s.file, [3, 1], [20, 7], **PAD), lambda s: ref.windowed(s.image, 1, 3, 7, 20)
    ),
    "decoders.mask": Case(lambda s: fn.decoders.mask(s.file), grey),
    "mosaic": Case(tiled, lambda s: ref.windowed(np.tile(picture(5, 7), (2, 2, 1)), -1, 1, 12, 12, 9)),
    "pad": Case(
        lambda s: fn.pad(s.image, axis_names="HW", shape=1, align=16, fill_value=7),
        lambda s: np.pad(s.image, [(0, -n % 16) for n in s.image.shape[:2]] + [(0, 0)], constant_values=7),
    ),
    "peek_image_shape": Case(lambda s: fn.peek_image_shape(s.file), lambda s: np.array(s.image.shape)),
    "slice": Case(
        lambda s: fn.slice(s.image, start=[0, 0], end=[30, 5], out_of_bounds_policy="trim_to_shape"),
        lambda s: s.image[:5, :30],
    ),
}
CHANGES = {
    "center_crop": Change(
        each(lambda image, crop: ref.centre_cropped(image, *crop)),
        {"crop": [(20, 31), (3, 4)]},
        tolerance=0,
        required=("crop",),
    ),
    "crop": Change(
        each(
            lambda image, crop, crop_pos_x, fill_values, **_: ref.cropped(image, *crop, x=crop_pos_x, fill=fill_values)
        ),
        {"crop": [(13, 22), (2, 2)], "crop_pos_x": [0.25, 1], "fill_values": [3, 9]},
        PAD,
        tolerance=0,
        required=("crop", *PAD),
    ),
    "crop_or_pad": Change(
        each(lambda image, size: cropped_or_padded(image, *size)),
        {"size": [(20, 36), (5, 4)]},
        tolerance=0,
        required=("size",),
    ),
    "flip": Change(each(lambda image, **_: image[::-1, ::-1]), {"horizontal": [1, 0], "vertical": [1, 0]}, tolerance=0),
    "large_scale_jitter": Change(drawing(jittered), constants={"size": 32}, required=("size",)),
    "letterbox": Change(each(letterboxed), {"size": [(30, 44), (9, 8)], "fill_values": [114, 0]}, required=("size",)),
    "pad_to_multiple": Change(
        each(padded), {"fill_values": [7, 0]}, {"multiple": 8}, tolerance=0, required=("multiple",)
    ),
    "random_resized_crop": Change(drawing(resized_crop), {"size": [(24, 29), (5, 6)]}, required=("size",)),
    "resize": Change(
        each(lambda image, size: ref.resized(image, *size)), {"size": [(23, 40), (7, 5)]}, required=("size",)
    ),
}
