"""Changes of colour."""

import numpy as np

from feedline.core.dtypes import is_float
from feedline.core.errors import PipelineError, refuse
from feedline.fn.axes import require_node
from feedline.graph.arguments import PerSample, scalar
from feedline.graph.node import Node
from feedline.graph.pictures import Tone, toned
from feedline.graph.tracing import operator
from feedline.types import DTypeLike, numpy_dtype

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)
# In RGB: keeping only the luma, keeping only the chroma, and turning the chroma by a right angle.
_LUMA, _CHROMA, _TURN = (
    _FROM_YIQ @ np.array(part) @ _TO_YIQ
    for part in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, 1], [0, -1, 0]])
)


def _twist(
    *,
    hue: PerSample[float],
    saturation: PerSample[float],
    contrast: PerSample[float],
    brightness: PerSample[float],
    grey: float,
    dtype: np.dtype,
) -> Tone:
    named = {"hue": hue, "saturation": saturation, "contrast": contrast, "brightness": brightness}
    degrees, vividness, slope, gain = (scalar(name, value)[:, np.newaxis, np.newaxis] for name, value in named.items())
    refuse(np.isinf(degrees + vividness + slope + gain).reshape(-1), "an argument is infinite")
    colour = (
        gain
        * slope
        * (_LUMA + vividness * (np.cos(np.radians(degrees)) * _CHROMA + np.sin(np.radians(degrees)) * _TURN))
    )
    offset = np.broadcast_to(gain * grey * (1 - slope), (len(colour), 3, 1))
    return Tone(dtype, matrix=np.concatenate([colour, offset], axis=2))


@operator
def color_twist(
    images: Node,
    *,
    hue: PerSample[float] = 0,
    saturation: PerSample[float] = 1,
    contrast: PerSample[float] = 1,
    brightness: PerSample[float] = 1,
    dtype: DTypeLike | None = None,
) -> Node:
    """DALI's, on RGB: turn YIQ's chroma by `hue` degrees and scale it, then scale about mid-grey and about black."""
    require_node(images)
    wanted = images.spec.dtype if dtype is None else numpy_dtype(dtype)
    if wanted not in (np.uint8, np.int16, np.uint16, np.float32):
        raise PipelineError(f"gives UINT8, INT16, UINT16 or FLOAT, not {wanted}.")
    if images.spec.is_mask:
        raise PipelineError("needs an image, not a mask.")
    grey = (
        128 if images.spec.levels else 0.5 if is_float(images.spec.dtype) else (np.iinfo(images.spec.dtype).max + 1) / 2
    )
    return toned(
        _twist,
        images,
        hue=hue,
        saturation=saturation,
        contrast=contrast,
        brightness=brightness,
        grey=grey,
        dtype=wanted,
    )
