"""Tones that have no warp to fuse with, as a formula, which need not take interleaved channels apart."""

from typing import Any

import numpy as np

from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import by_channel
from feedline.graph.stages import Formula
from feedline.plan.composition import Composition


def _recoloured(
    image: Pixels, *, gain: Any = None, bias: Any = None, matrix: Any = None, mixed: np.dtype | None = None
) -> Any:
    value = image.pixel
    if matrix is not None:
        red, green, blue = value
        value = matrix[2::4] * blue + (matrix[1::4] * green + (matrix[0::4] * red + matrix[3::4]))
    if gain is None:
        return value
    if mixed is not None and mixed.kind in "iu":
        value = np.rint(np.clip(value, float(np.iinfo(mixed).min), float(np.iinfo(mixed).max)))
    return value * gain + bias


def recolouring(composition: Composition, dtype: np.dtype, where: np.ndarray | None) -> Formula:
    tone, mixer, numbers = composition.tone, composition.mixer, {}
    if mixer is not None:
        numbers["matrix"] = np.reshape(mixer.matrix, (-1, 12))  # type: ignore[arg-type]
    if isinstance(tone.gain, np.ndarray) or (mixer is not None and mixer.dtype != dtype):
        numbers |= {"gain": by_channel(tone.gain), "bias": by_channel(tone.bias)}
    return Formula(_recoloured, numbers, {"mixed": mixer and mixer.dtype}, dtype=dtype, where=where)
