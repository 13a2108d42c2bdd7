"""OpenCV's own routine for each, writing into a batch that is allocated once."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from benchmarks.operators import settings as the

_BACKWARD = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_SQUARE = np.ones((the.MORPHOLOGY,) * 2, np.uint8)
_LEVELS = np.arange(256)
_GAMMA = np.uint8(np.rint(255 * (_LEVELS / 255) ** the.GAMMA))
_SOLARIZE = np.uint8(np.where(_LEVELS >= the.THRESHOLD, 255 - _LEVELS, _LEVELS))
_COLOUR_MATRIX = np.float32([[0.9, 0.2, -0.1], [-0.1, 1.0, 0.1], [0.3, -0.3, 1.0]])
_SHARPEN = np.float32([[-1, -1, -1], [-1, 21, -1], [-1, -1, -1]]) / 13


def _size(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _rotate(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D([(length - 1) / 2 for length in _size(image)], the.ANGLE, 1)
    return cv2.warpAffine(image, matrix, _size(image), out)


def _pixelate(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    return cv2.resize(cv2.resize(image, None, fx=0.5, fy=0.5), _size(image), out, interpolation=cv2.INTER_NEAREST)


def _recompress(image: np.ndarray, *_: Any) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, the.QUALITY])[1], cv2.IMREAD_COLOR)


def _noisy(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    noise = cv2.randn(np.empty(image.shape, np.int16), (0,) * 3, (the.DEVIATION,) * 3)
    return cv2.add(image, noise, out, dtype=cv2.CV_8U)


def _scaled(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    return cv2.convertScaleAbs(image, out, the.GAIN)


def _shifted(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    return cv2.addWeighted(image, the.GAIN, image, 0, 128 * (1 - the.GAIN), out)


def _mixed(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    return cv2.transform(image, _COLOUR_MATRIX, out)


def _window(image: np.ndarray, top: int, left: int) -> np.ndarray:
    height, width = the.part(*image.shape[:2])
    return image[top : top + height, left : left + width]


def _centre(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    return cv2.copyTo(_window(image, image.shape[0] // 8, image.shape[1] // 8), None, out)


def _cropped_and_padded(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    top, side = image.shape[0] // 8, the.MARGIN // 2
    return cv2.copyMakeBorder(image[top:-top], 0, 0, side, side, cv2.BORDER_CONSTANT, out)


def _padded(image: np.ndarray, out: Any, below: int, right: int) -> np.ndarray:
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, out)


def _mosaic(image: np.ndarray, out: Any, batch: np.ndarray) -> np.ndarray:
    """By slices, as its users do. The four cover a canvas of this size, so it is not filled first."""
    out = np.empty_like(image) if out is None else out
    y, x = (round(random.uniform(*the.CENTRES) * length) for length in image.shape[:2])
    first, second, third = (batch[random.randrange(len(batch))] for _ in range(3))
    out[:y, :x], out[:y, x:] = image[-y:, -x:], first[-y:, :-x]
    out[y:, :x], out[y:, x:] = second[:-y, -x:], third[:-y, :-x]
    return out


def _standardised(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    values = image.reshape(len(image), -1)
    mean, deviation = (each.item() for each in cv2.meanStdDev(values))
    return cv2.addWeighted(values, 1 / deviation, values, 0, -mean / deviation, out, cv2.CV_32F)


def _normalised(image: np.ndarray, out: Any, _: Any) -> np.ndarray:
    mean, deviation = cv2.meanStdDev(image)
    out = np.empty(image.shape, np.float32) if out is None else out
    out[...] = image
    return cv2.transform(out, np.hstack([np.eye(3), -mean]) / deviation, out)


OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "blend": lambda x, out, other: cv2.addWeighted(x, 0.5, other, 0.5, 0, out),
    "blur": lambda x, out, _: cv2.blur(x, (the.BOX,) * 2, out),
    "channel_permute": lambda x, out, _: cv2.cvtColor(x, cv2.COLOR_RGB2BGR, out),
    "color_space_conversion": lambda x, out, _: cv2.cvtColor(x, cv2.COLOR_RGB2YCrCb, out),
    "color_temp": lambda x, out, _: cv2.add(x, (30, 0, -30, 0), out),
    "crop_or_pad": _cropped_and_padded,
    "dilate": lambda x, out, _: cv2.dilate(x, _SQUARE, out),
    "equalize": lambda x, out, _: cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(x)], out),
    "erode": lambda x, out, _: cv2.erode(x, _SQUARE, out),
    "flip": lambda x, out, _: cv2.flip(x, 1, out),
    "gamma_correction": lambda x, out, _: cv2.LUT(x, _GAMMA, out),
    "gaussian_blur": lambda x, out, _: cv2.GaussianBlur(x, (the.GAUSSIAN,) * 2, the.SIGMA, out),
    "grayscale": lambda x, out, _: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY, out),
    "invert": lambda x, out, _: cv2.bitwise_not(x, out),
    "jpeg_compression_distortion": _recompress,
    "lens_correction": lambda x, out, _: cv2.undistort(x, the.CAMERA, np.array(the.DISTORTION), out),
    "lookup_table": lambda x, out, _: cv2.LUT(x, the.TABLE, out),
    "median_blur": lambda x, out, _: cv2.medianBlur(x, the.MEDIAN, out),
    "mosaic": _mosaic,
    "noise.gaussian": _noisy,
    "normalize": _normalised,
    "pad": lambda x, out, _: _padded(x, out, the.MARGIN, the.MARGIN),
    "pad_to_multiple": lambda x, out, _: _padded(x, out, -x.shape[0] % the.MULTIPLE, -x.shape[1] % the.MULTIPLE),
    "per_image_standardization": _standardised,
    "pixelate": _pixelate,
    "posterize": lambda x, out, _: cv2.bitwise_and(x, (256 - (256 >> the.BITS),) * 4, out),
    "remap": lambda x, out, maps: cv2.remap(x, *maps, cv2.INTER_LINEAR, out),
    "rotate": _rotate,
    "sharpness": lambda x, out, _: cv2.filter2D(x, -1, _SHARPEN, out),
    "slice": lambda x, out, _: cv2.copyTo(_window(x, *the.CORNER), None, out),
    "solarize": lambda x, out, _: cv2.LUT(x, _SOLARIZE, out),
    "warp_affine": lambda x, out, _: cv2.warpAffine(x, the.AFFINE, _size(x), out, _BACKWARD),
    "warp_perspective": lambda x, out, _: cv2.warpPerspective(x, the.perspective(x.shape[1]), _size(x), out, _BACKWARD),
    **dict.fromkeys(["center_crop", "crop"], _centre),
    **dict.fromkeys(["brightness", "exposure"], _scaled),
    **dict.fromkeys(["brightness_contrast", "contrast"], _shifted),
    **dict.fromkeys(["color_twist", "hsv", "hue", "saturation"], _mixed),
}


def _second_inputs(name: str, batch: np.ndarray) -> list[Any]:
    if name == "remap":
        return [the.maps(*image.shape[:2]) for image in batch]
    return [batch] * len(batch) if name == "mosaic" else [batch[-1], *batch[:-1]]


def runners(name: str, batch: np.ndarray) -> Iterator[Callable[[], Any]]:
    cv2.setNumThreads(1)
    apply, others = OPERATORS[name], _second_inputs(name, batch)
    outputs = np.stack([apply(batch[0], None, others[0])] * len(batch))
    yield lambda: [apply(*each) for each in zip(batch, outputs, others, strict=True)]
