"""Changes of colour that are linear, and so fuse with a decode or a resize."""

from typing import Annotated, Any

import numpy as np

from feedline.core.dtypes import PIXEL_TYPES, is_float
from feedline.core.errors import PipelineError
from feedline.graph.arguments import Colour, Fraction, Limits, Numbers, PerSample, Real, one_of_these
from feedline.graph.families import tone
from feedline.graph.pictures import Tone
from feedline.graph.spec import Spec
from feedline.types import BGR, RGB, UINT8, DTypeLike, ImageType, numpy_dtype

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)
# In RGB: keeping only the luma, keeping only the chroma, and turning the chroma by a right angle.
_LUMA, _CHROMA, _TURN = (
    _FROM_YIQ @ np.array(part) @ _TO_YIQ
    for part in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, 1], [0, -1, 0]])
)


def _output_type(image: Spec, dtype: DTypeLike | None) -> np.dtype:
    wanted = image.dtype if dtype is None else numpy_dtype(dtype)
    if wanted.name not in PIXEL_TYPES:
        raise PipelineError(f"gives {', '.join(sorted(PIXEL_TYPES))}, not {wanted}.")
    return wanted


def _grey(image: Spec) -> float:
    return 0.5 if image.white == 1 else (image.white + 1) / 2


def _twist(
    image: Spec,
    dtype: DTypeLike | None,
    hue: Numbers = 0,
    saturation: Numbers = 1,
    gain: Numbers = 1,
    bias: Numbers = 0,
) -> Tone:
    turn, vividness, scale, offset = (
        np.reshape(each, (-1, 1, 1)) for each in (np.radians(hue), saturation, gain, bias)
    )
    colour = scale * (_LUMA + vividness * (np.cos(turn) * _CHROMA + np.sin(turn) * _TURN))
    matrix = np.concatenate([colour, np.broadcast_to(offset, (len(colour), 3, 1))], axis=2)
    return Tone(_output_type(image, dtype), matrix=matrix)


@tone
def color_twist(
    image: Spec,
    *,
    hue: Real = 0,
    saturation: Real = 1,
    contrast: Real = 1,
    brightness: Real = 1,
    image_type: ImageType = RGB,
    dtype: DTypeLike | None = None,
) -> Tone:
    """DALI's: turn YIQ's chroma by `hue` degrees and scale it, then scale about mid-grey and about black."""
    twist = _twist(image, dtype, hue, saturation, brightness * contrast, brightness * _grey(image) * (1 - contrast))
    return _in_order(twist, image_type)


def _in_order(twist: Tone, image_type: ImageType) -> Tone:
    one_of_these("image_type", image_type, RGB, BGR)
    return twist if image_type is RGB else twist._replace(matrix=np.asarray(twist.matrix)[:, ::-1][..., [2, 1, 0, 3]])


@tone
def hue(image: Spec, *, hue: Real = 0, image_type: ImageType = RGB, dtype: DTypeLike | None = None) -> Tone:
    """Turn the chroma of YIQ by `hue` degrees."""
    return _in_order(_twist(image, dtype, hue=hue), image_type)


@tone
def saturation(
    image: Spec, *, saturation: Real = 1, image_type: ImageType = RGB, dtype: DTypeLike | None = None
) -> Tone:
    """Scale the chroma of YIQ. 0 is grey."""
    return _in_order(_twist(image, dtype, saturation=saturation), image_type)


@tone
def hsv(image: Spec, *, hue: Real = 0, saturation: Real = 1, value: Real = 1, dtype: DTypeLike = UINT8) -> Tone:
    """`hue` and `saturation` at once, and all scaled by `value`."""
    if image.white == 1 and not is_float(numpy_dtype(dtype)):
        raise PipelineError("would round floats that may run from 0 to 1 to whole numbers. Pass dtype=types.FLOAT.")
    return _twist(image, dtype, hue, saturation, value)


def _levelled(image: Spec, dtype: DTypeLike | None, gain: Numbers, shift: Numbers, slope: Numbers, centre: Any) -> Tone:
    wanted = _output_type(image, dtype)
    white = image.white if wanted == image.dtype else Spec(wanted).white
    bias = shift * white + gain * (_grey(image) if centre is None else centre) * (1 - slope)
    return Tone(wanted, gain * slope, bias, keeps_range=True)


@tone
def brightness_contrast(
    image: Spec,
    *,
    brightness: Real = 1,
    brightness_shift: Real = 0,
    contrast: Real = 1,
    contrast_center: Real = None,
    dtype: DTypeLike | None = None,
) -> Tone:
    """`contrast`, then `brightness`."""
    return _levelled(image, dtype, brightness, brightness_shift, contrast, contrast_center)


@tone
def brightness(
    image: Spec, *, brightness: Real = 1, brightness_shift: Real = 0, dtype: DTypeLike | None = None
) -> Tone:
    """Scale about black, and add `brightness_shift` times white."""
    return _levelled(image, dtype, brightness, brightness_shift, 1, 0)


@tone
def contrast(image: Spec, *, contrast: Real = 1, contrast_center: Real = None, dtype: DTypeLike | None = None) -> Tone:
    """Scale about `contrast_center`, which is mid-grey unless given."""
    return _levelled(image, dtype, 1, 0, contrast, contrast_center)


@tone
def exposure(image: Spec, *, exposure: Annotated[PerSample[float], Limits(-64, 64)] = 0.5) -> Tone:
    """Brighten by this many stops, each of which doubles."""
    return Tone(image.dtype, 2.0**exposure, keeps_range=True)


@tone
def color_temp(image: Spec, *, adjustment_value: Annotated[PerSample[float], Limits(-100, 100)] = 30) -> Tone:
    """Warm RGB: add this many levels of 255 to red, and take them from blue."""
    return Tone(image.dtype, bias=np.outer(adjustment_value, [1, 0, -1]) * (image.white / 255), keeps_range=True)


@tone
def color_cast(image: Spec, *, alpha: Fraction = 0.75, rgb: Colour = (255, 140, 0)) -> Tone:
    """Tint: `alpha` of the image, and the rest of a colour, whose levels run to 255."""
    share = np.reshape(alpha, (-1, 1))
    return Tone(image.dtype, share, (1 - share) * rgb * (image.white / 255), keeps_range=True)
