"""Reading an image between its pixels. Pixel i covers [i, i + 1)."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from feedline.formulas.pixels import Pixels
from feedline.formulas.values import value_on
from feedline.types import INTERP_CUBIC, INTERP_LANCZOS3, INTERP_NN, InterpType

Border = Literal["constant", "replicate", "reflect", "reflect_101", "wrap"]
"""What lies outside an image, by OpenCV's names."""


def _cubic_weights(part: Any) -> list[Any]:
    """Catmull-Rom, as in Pillow's resize."""
    rest = 1.0 - part
    both = -0.5 * part * rest
    inner = [(1.5 * away - 2.5) * away * away + 1.0 for away in (part, rest)]
    return [both * rest, *inner, both * part]


def _lanczos_weights(part: Any) -> list[Any]:
    angles = [np.maximum(np.abs(part - step), 1e-3) * np.pi for step in range(-2, 4)]
    weights = [np.sin(angle) * np.sin(angle * (1 / 3)) / (angle * angle) for angle in angles]
    scale = 1.0 / sum(weights[1:], weights[0])
    return [weight * scale for weight in weights]


def _blend(values: list[Any], part: Any, kind: InterpType) -> Any:
    if len(values) == 2:
        first, second = (value.astype(np.float32) for value in values)
        return (second - first) * part + first
    weights = _cubic_weights(part) if kind is INTERP_CUBIC else _lanczos_weights(part)
    terms = [weight * value for weight, value in zip(weights, values, strict=True)]
    return sum(terms[1:], terms[0])


def _folded(place: Any, length: Any, border: Border) -> Any:
    """Back to within half a pixel of the image, where the borders that repeat it are known."""
    if border == "wrap":
        return place % length
    if border == "reflect":
        return length - np.abs(place % (2.0 * length) - length)
    span = length - 1.0
    return length - 0.5 - np.abs((place - 0.5) % np.maximum(2.0 * span, 1e-3) - span)


def with_endless_border(image: Pixels, border: Border) -> Pixels:
    """Its `at` follows the border however far outside it reads, and not only within the margin."""
    if border in ("constant", "replicate"):
        return image

    def at(x: Any, y: Any, dx: int = 0, dy: int = 0) -> Any:
        places = (np.rint(value_on(image.x.tape, place)) + 0.5 for place in (x + dx, y + dy))
        return image.at(*(np.floor(_folded(*each, border)) for each in zip(places, sizes, strict=True)))

    endless, sizes = copy.copy(image), (image.width, image.height)
    endless.at = at  # type: ignore[method-assign]
    return endless


def interpolated(image: Pixels, x: Any, y: Any, radius: int, blend: Callable[[list[Any], Any], Any]) -> Any:
    """`blend(values, part)` gives what lies that part of the way between the middle two of `2 * radius` values."""
    x, y, steps = x - 0.5, y - 0.5, range(1 - radius, radius + 1)
    left, top = np.floor(x), np.floor(y)
    # An infinite place reads the border; its part must not be NaN.
    across, down = np.maximum(x - left, 0.0), np.maximum(y - top, 0.0)
    return blend([blend([image.at(left, top, dx, dy) for dx in steps], across) for dy in steps], down)


def sample(image: Pixels, x: Any, y: Any, kind: InterpType, border: Border) -> Any:
    if border not in ("constant", "replicate"):
        x, y = _folded(x, image.width, border), _folded(y, image.height, border)
    if kind is INTERP_NN:
        return image.at(np.floor(x), np.floor(y))
    radius = {INTERP_CUBIC: 2, INTERP_LANCZOS3: 3}.get(kind, 1)
    return interpolated(image, x, y, radius, functools.partial(_blend, kind=kind))


@functools.cache
def resampled(mapping: Callable[..., Any], kind: InterpType, border: Border) -> Callable[..., Any]:
    """The formula that shows, at each pixel's centre, the point that `mapping` gives."""

    def formula(image: Pixels, **arguments: Any) -> Any:
        x, y = mapping(image, image.x + 0.5, image.y + 0.5, **arguments)
        return sample(image, value_on(image.x.tape, x), value_on(image.x.tape, y), kind, border)

    return formula
