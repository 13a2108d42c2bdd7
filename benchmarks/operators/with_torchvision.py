"""torchvision's v2 transforms: on planar tensors, on channels-last ones, and on Pillow images."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from benchmarks.job import MEAN, STD
from benchmarks.operators import settings as the

_LINEAR = v2.InterpolationMode.BILINEAR
_MIXERS = {"mixup": v2.MixUp(num_classes=the.CLASSES), "cutmix": v2.CutMix(num_classes=the.CLASSES)}
_TENSORS_ONLY = (
    "crop_mirror_normalize",
    "erase",
    "random_erasing",
    "noise.gaussian",
    "normalize",
    "per_image_standardization",
)


def _perspective(image: Any) -> Any:
    coefficients = the.perspective(functional.get_size(image)[1]).reshape(-1)[:8].tolist()
    return functional.perspective(image, None, None, _LINEAR, coefficients=coefficients)


def _copied(window: Any) -> Any:
    return window.clone() if isinstance(window, torch.Tensor) and window._base is not None else window  # no views


def _centre(image: Any, size: Callable[..., tuple[int, int]] = the.part) -> Any:
    return _copied(functional.center_crop(image, size(*functional.get_size(image))))


def _resized(image: Any) -> Any:
    return functional.resize(image, the.part(*functional.get_size(image)))


def _person(image: Any) -> Any:
    size = functional.get_size(image)
    return functional.resized_crop(image, size[0] // 8, size[1] // 8, *the.part(*size), the.half(*size))


@functools.cache
def _jitterer(height: int, width: int) -> v2.Transform:
    crop = v2.RandomCrop((height, width), pad_if_needed=True)
    return v2.Compose([v2.ScaleJitter((width, height), the.SCALES), crop])


def _standardised(image: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
    values = image.float()
    values -= values.mean(axes, keepdim=True)
    return values.div_(values.square().mean(axes, keepdim=True).sqrt())


OPERATORS: dict[str, Callable[..., Any]] = _MIXERS | {
    "auto_augment": v2.AutoAugment(),
    "autocontrast": functional.autocontrast,
    "brightness": lambda x: functional.adjust_brightness(x, the.GAIN),
    "channel_permute": lambda x: functional.permute_channels(x, [2, 1, 0]),
    "color_jitter": v2.ColorJitter(**the.JITTER),
    "contrast": lambda x: functional.adjust_contrast(x, the.GAIN),
    "crop_mirror_normalize": lambda x: functional.normalize(functional.hflip(x).float(), MEAN, STD, inplace=True),
    "crop_or_pad": lambda x: _centre(x, the.wide),
    "elastic": v2.ElasticTransform(),
    "equalize": functional.equalize,
    "erase": lambda x: functional.erase(x, *the.HOLE, torch.zeros(1)),
    "flip": functional.hflip,
    "gamma_correction": lambda x: functional.adjust_gamma(x, the.GAMMA),
    "gaussian_blur": lambda x: functional.gaussian_blur(x, the.GAUSSIAN, the.SIGMA),
    "grayscale": functional.rgb_to_grayscale,
    "hue": lambda x: functional.adjust_hue(x, the.HUE / 360),
    "instance_crop": _person,
    "invert": functional.invert,
    "jpeg_compression_distortion": lambda x: functional.jpeg(x, the.QUALITY),
    "large_scale_jitter": lambda x: _copied(_jitterer(*functional.get_size(x))(x)),
    "letterbox": lambda x: functional.center_crop(_resized(x), the.wide(*functional.get_size(x))),
    "noise.gaussian": lambda x: functional.gaussian_noise(x, sigma=the.DEVIATION / 255),
    "normalize": lambda x: _standardised(x, (1, 2)),
    "pad": lambda x: functional.pad(x, [0, 0, the.MARGIN, the.MARGIN]),
    "pad_to_multiple": lambda x: functional.pad(x, [0, 0, *(-n % the.MULTIPLE for n in functional.get_size(x)[::-1])]),
    "per_image_standardization": lambda x: _standardised(x, (0, 1, 2)),
    "posterize": lambda x: functional.posterize(x, the.BITS),
    "rand_augment": v2.RandAugment(),
    "random_erasing": v2.RandomErasing(p=1),
    "random_resized_crop": v2.RandomResizedCrop(the.SIDE),
    "resize": _resized,
    "rotate": lambda x: functional.rotate(x, the.ANGLE, _LINEAR),
    "saturation": lambda x: functional.adjust_saturation(x, the.GAIN),
    "sharpness": lambda x: functional.adjust_sharpness(x, 2),
    "slice": lambda x: _copied(functional.crop(x, *the.CORNER, *the.part(*functional.get_size(x)))),
    "solarize": lambda x: functional.solarize(x, the.THRESHOLD),
    "trivial_augment": v2.TrivialAugmentWide(),
    "warp_affine": lambda x: functional.affine(x, 7, [-5, 12], 1.02, [3, 0], _LINEAR),
    "warp_perspective": _perspective,
    **dict.fromkeys(["center_crop", "crop"], _centre),
}


def _each(apply: Callable[..., Any], images: Any) -> list[Any]:
    return [apply(image) for image in images]


def runners(name: str, batch: np.ndarray) -> Iterator[Callable[[], Any]]:
    torch.set_num_threads(1)
    apply, channels_last = OPERATORS[name], torch.from_numpy(batch).permute(0, 3, 1, 2)
    for tensors in (channels_last.contiguous(), channels_last):
        if name in _MIXERS:  # mixup needs floats
            images = tensors.float() if name == "mixup" else tensors
            yield functools.partial(apply, images, torch.arange(len(batch)))
        else:
            yield functools.partial(_each, apply, tensors)
    if name not in (*_MIXERS, *_TENSORS_ONLY):
        yield functools.partial(_each, apply, [Image.fromarray(image) for image in batch])
