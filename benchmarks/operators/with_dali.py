"""DALI's CPU operators, in a pipeline whose source hands over the same batch each time without a copy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import auto_augment, rand_augment, trivial_augment

from benchmarks.job import MEAN, STD
from benchmarks.operators import settings as the

_POLICIES = ("auto_augment", "rand_augment", "trivial_augment")
_NEAREST = {"interp_type": types.INTERP_NN, "fill_value": 0}


def _framed(images: Any, size: tuple[int, int], **position: Any) -> Any:
    return fn.crop(images, crop=size, out_of_bounds_policy="pad", **position)


def _jittered(images: Any, size: tuple[int, int]) -> Any:
    resized = fn.resize(images, resize_y=size[0] * fn.random.uniform(range=the.SCALES))
    return _framed(resized, size, **{name: fn.random.uniform(range=(0, 1)) for name in ("crop_pos_x", "crop_pos_y")})


OPERATORS: dict[str, Callable[..., Any]] = {
    "auto_augment": lambda x, size: auto_augment.auto_augment_image_net(x, shape=size, **_NEAREST),
    "brightness": lambda x, _: fn.brightness(x, brightness=the.GAIN),
    "brightness_contrast": lambda x, _: fn.brightness_contrast(x, brightness=the.GAIN, contrast=the.GAIN),
    "color_space_conversion": lambda x, _: fn.color_space_conversion(x, image_type=types.RGB, output_type=types.YCbCr),
    "color_twist": lambda x, _: fn.color_twist(x, hue=the.HUE, saturation=the.GAIN, contrast=the.GAIN),
    "contrast": lambda x, _: fn.contrast(x, contrast=the.GAIN),
    "crop_mirror_normalize": lambda x, _: fn.crop_mirror_normalize(x, mirror=1, mean=MEAN, std=STD),
    "crop_or_pad": lambda x, size: _framed(x, the.wide(*size)),
    "equalize": lambda x, _: fn.experimental.equalize(x),
    "erase": lambda x, _: fn.erase(x, anchor=the.HOLE[:2], shape=the.HOLE[2:]),
    "flip": lambda x, _: fn.flip(x),
    "gaussian_blur": lambda x, _: fn.gaussian_blur(x, sigma=the.SIGMA, window_size=the.GAUSSIAN),
    "grayscale": lambda x, _: fn.color_space_conversion(x, image_type=types.RGB, output_type=types.GRAY),
    "grid_mask": lambda x, _: fn.grid_mask(x),
    "hsv": lambda x, _: fn.hsv(x, hue=the.HUE, saturation=the.GAIN, value=the.GAIN),
    "hue": lambda x, _: fn.hue(x, hue=the.HUE),
    "instance_crop": lambda x, size: fn.resize(
        x, size=the.half(*size), roi_start=(1 / 8, 1 / 8), roi_end=(7 / 8, 7 / 8), roi_relative=True
    ),
    "jpeg_compression_distortion": lambda x, _: fn.jpeg_compression_distortion(x, quality=the.QUALITY),
    "large_scale_jitter": _jittered,
    "letterbox": lambda x, size: _framed(fn.resize(x, size=the.part(*size)), the.wide(*size)),
    "lookup_table": lambda x, _: fn.lookup_table(x, keys=[*range(256)], values=the.TABLE.tolist(), dtype=types.UINT8),
    "noise.gaussian": lambda x, _: fn.noise.gaussian(x, stddev=the.DEVIATION),
    "noise.salt_and_pepper": lambda x, _: fn.noise.salt_and_pepper(x),
    "noise.shot": lambda x, _: fn.noise.shot(x),
    "normalize": lambda x, _: fn.normalize(x, axis_names="HW"),
    "pad": lambda x, size: fn.pad(x, axis_names="HW", shape=[length + the.MARGIN for length in size]),
    "pad_to_multiple": lambda x, _: fn.pad(x, axis_names="HW", align=[the.MULTIPLE] * 2),
    "per_image_standardization": lambda x, _: fn.normalize(x),
    "rand_augment": lambda x, size: rand_augment.rand_augment(x, 2, 9, shape=size, **_NEAREST),
    "random_resized_crop": lambda x, _: fn.random_resized_crop(x, size=[the.SIDE] * 2),
    "resize": lambda x, size: fn.resize(x, size=the.part(*size)),
    "rotate": lambda x, _: fn.rotate(x, angle=the.ANGLE, keep_size=True, fill_value=0),
    "saturation": lambda x, _: fn.saturation(x, saturation=the.GAIN),
    "slice": lambda x, size: fn.slice(x, start=the.CORNER, shape=the.part(*size), axis_names="HW"),
    "trivial_augment": lambda x, _: trivial_augment.trivial_augment_wide(x, **_NEAREST),
    "warp_affine": lambda x, _: fn.warp_affine(x, matrix=the.AFFINE.reshape(-1).tolist(), fill_value=0),
    "warp_perspective": lambda x, size: fn.experimental.warp_perspective(
        x, matrix=the.perspective(size[1]).reshape(-1).tolist(), pixel_origin="center"
    ),
    "water": lambda x, _: fn.water(x),
    **dict.fromkeys(["center_crop", "crop"], lambda x, size: fn.crop(x, crop=the.part(*size))),
}


def runners(name: str, batch: np.ndarray) -> Iterator[Callable[[], Any]]:
    synchronous = {"exec_async": False, "exec_pipelined": False, "exec_dynamic": False, "prefetch_queue_depth": 1}

    @pipeline_def(enable_conditionals=name in _POLICIES, device_id=None, num_threads=1, **synchronous)
    def graph() -> Any:
        return OPERATORS[name](fn.external_source(lambda: batch, layout="HWC", no_copy=True), batch.shape[1:3])

    yield graph(batch_size=len(batch), seed=0).run
