"""A whole pipeline, whose source hands over the same batch each time without a copy, as DALI's does."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.job import MEAN, STD
from benchmarks.operators import settings as the
from feedline import Node, Pipeline, fn, types
from feedline.graph.params import batch_wide
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator

_AS_THEY_ARE = """auto_augment autocontrast blend channel_permute color_cast color_temp crop_and_patch elastic equalize
    exposure fish_eye flip fog glitch grid_mask invert jitter non_linear_blend per_image_standardization pixelate rain
    rand_augment sharpness snow spatter trivial_augment vignette water"""


@operator
def resident(batch: np.ndarray, layout: str) -> Node:
    return batch_wide(Spec(batch.dtype, batch.shape[1:], layout), lambda _: batch)


def _remap(images: Node, count: int) -> Node:
    x, y = (resident(np.stack([each] * count), "HW") for each in the.maps(*_size(images)))
    return fn.remap(images, x, y, pixel_origin="center")


def _mixing(mixer: Callable[..., Any]) -> Callable[..., Node]:
    return lambda images: mixer(images, fn.sample.index() % the.CLASSES, num_classes=the.CLASSES)


def _person(images: Node) -> Node:
    boxes = resident(np.float32([[the.PERSON]]), "")
    sample = {"image": images, "boxes": fn.as_boxes(boxes, relative=True)}
    return fn.instance_crop(sample, size=the.half(*_size(images)))["image"]


def _size(images: Node) -> tuple[int, int]:
    return images.spec.shape[:2]


def _part(images: Node) -> tuple[int, int]:
    return the.part(*_size(images))


OPERATORS: dict[str, Callable[..., Any]] = {name: getattr(fn, name) for name in _AS_THEY_ARE.split()} | {
    "blur": lambda x: fn.blur(x, window_size=the.BOX),
    "brightness": lambda x: fn.brightness(x, brightness=the.GAIN),
    "brightness_contrast": lambda x: fn.brightness_contrast(x, brightness=the.GAIN, contrast=the.GAIN),
    "center_crop": lambda x: fn.center_crop(x, crop=_part(x)),
    "color_jitter": lambda x: fn.color_jitter(x, **the.JITTER),
    "color_space_conversion": lambda x: fn.color_space_conversion(x, output_type=types.YCbCr),
    "color_twist": lambda x: fn.color_twist(x, hue=the.HUE, saturation=the.GAIN, contrast=the.GAIN),
    "contrast": lambda x: fn.contrast(x, contrast=the.GAIN),
    "crop": lambda x: fn.crop(x, crop=_part(x)),
    "crop_mirror_normalize": lambda x: fn.crop_mirror_normalize(x, mirror=1, mean=MEAN, std=STD),
    "crop_or_pad": lambda x: fn.crop_or_pad(x, size=the.wide(*_size(x))),
    "cutmix": _mixing(fn.cutmix),
    "dilate": lambda x: fn.dilate(x, mask_size=the.MORPHOLOGY),
    "erase": lambda x: fn.erase(x, anchor=the.HOLE[:2], shape=the.HOLE[2:]),
    "erode": lambda x: fn.erode(x, mask_size=the.MORPHOLOGY),
    "gamma_correction": lambda x: fn.gamma_correction(x, gamma=the.GAMMA),
    "gaussian_blur": lambda x: fn.gaussian_blur(x, sigma=the.SIGMA, window_size=the.GAUSSIAN),
    "grayscale": lambda x: fn.grayscale(x, num_output_channels=1),
    "hsv": lambda x: fn.hsv(x, hue=the.HUE, saturation=the.GAIN, value=the.GAIN),
    "hue": lambda x: fn.hue(x, hue=the.HUE),
    "instance_crop": _person,
    "jpeg_compression_distortion": lambda x: fn.jpeg_compression_distortion(x, quality=the.QUALITY),
    "large_scale_jitter": lambda x: fn.large_scale_jitter(x, size=_size(x), scale=the.SCALES),
    "lens_correction": lambda x: fn.lens_correction(x, camera_matrix=the.CAMERA, distortion_coeffs=the.DISTORTION),
    "letterbox": lambda x: fn.letterbox(x, size=the.wide(*_size(x))),
    "lookup_table": lambda x: fn.lookup_table(x, keys=range(256), values=the.TABLE, dtype=types.UINT8),
    "median_blur": lambda x: fn.median_blur(x, window_size=the.MEDIAN),
    "mixup": _mixing(fn.mixup),
    "mosaic": lambda x: fn.mosaic(x, size=_size(x), center=the.CENTRES),
    "noise.gaussian": lambda x: fn.noise.gaussian(x, stddev=the.DEVIATION),
    "noise.salt_and_pepper": fn.noise.salt_and_pepper,
    "noise.shot": fn.noise.shot,
    "normalize": lambda x: fn.normalize(x, axis_names="HW"),
    "pad": lambda x: fn.pad(x, axis_names="HW", shape=[length + the.MARGIN for length in _size(x)]),
    "pad_to_multiple": lambda x: fn.pad_to_multiple(x, multiple=the.MULTIPLE),
    "posterize": lambda x: fn.posterize(x, num_bits=the.BITS),
    "random_erasing": lambda x: fn.random_erasing(x, p=1),
    "random_resized_crop": lambda x: fn.random_resized_crop(x, size=the.SIDE),
    "remap": _remap,
    "resize": lambda x: fn.resize(x, size=_part(x)),
    "ricap": _mixing(fn.ricap),
    "rotate": lambda x: fn.rotate(x, angle=the.ANGLE, keep_size=True),
    "saturation": lambda x: fn.saturation(x, saturation=the.GAIN),
    "slice": lambda x: fn.slice(x, start=the.CORNER, shape=_part(x), axis_names="HW"),
    "solarize": lambda x: fn.solarize(x, threshold=the.THRESHOLD),
    "warp_affine": lambda x: fn.warp_affine(x, the.AFFINE),
    "warp_perspective": lambda x: fn.warp_perspective(x, the.perspective(x.spec.shape[1]), pixel_origin="center"),
}


def runners(name: str, batch: np.ndarray) -> Iterator[Callable[[], Any]]:
    images = resident(batch, "HWC")
    result = _remap(images, len(batch)) if name == "remap" else OPERATORS[name](images)
    with closing(Pipeline(batch_size=len(batch), num_threads=1, prefetch_queue_depth=0, seed=0)) as pipe:
        pipe.set_outputs(*(result if isinstance(result, tuple) else [result]))
        yield pipe.run
