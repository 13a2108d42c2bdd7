"""torchvision's colour adjustments. Each blends the image with a dull form of itself, and rounds down."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.fn.channels import luma, require_channels
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Amount, Limits, Numbers, PerSample
from feedline.graph.families import kernel, stages
from feedline.graph.stages import Formula, Picture, Shuffled

Spread = Annotated[PerSample[float | Sequence[float]], Limits(0, count=None)]
_USUAL_JITTER = (0.4, 0.4, 0.4, 0.1)


def _blended(image: Pixels, dull: Any, factor: Any) -> Any:
    value = (image.pixel.astype(np.float32) - dull) * factor + dull
    return np.floor(value) if image.is_integer else np.clip(value, 0.0, float(image.white))


def brightened(image: Pixels, *, factor: Any) -> Any:
    return _blended(image, 0.0, factor)


def contrasted(image: Pixels, *, factor: Any) -> Any:
    mean = image.mean(luma(image))
    return _blended(image, np.floor(mean + 0.5) if image.is_integer else mean, factor)


def saturated(image: Pixels, *, factor: Any) -> Any:
    return _blended(image, luma(image), factor)


def sharpened(image: Pixels, *, factor: Any) -> Any:
    column = image.near(0, -1) + image.pixel + image.near(0, 1)
    smooth = (image.beside(column, -1) + image.beside(column, 0) + image.beside(column, 1) + 4 * image.pixel) * (1 / 13)
    is_inner = (image.x > 0) & (image.y > 0) & (image.x < image.width - 1) & (image.y < image.height - 1)
    return _blended(image, np.rint(smooth) if image.is_integer else smooth, np.where(is_inner, factor, 1.0))


def _hue_turned(image: Pixels, *, factor: Any) -> Any:
    if image.channels == 1:
        return image.pixel
    red, green, blue = pixel = image.pixel.astype(np.float32)
    value = np.max(pixel)
    chroma = value - np.min(pixel)
    rise = np.where(value == red, green - blue, np.where(value == green, blue - red, red - green))
    sixths = rise / np.maximum(chroma, 1e-12) + np.where(value == red, 0.0, np.where(value == green, 2.0, 4.0))
    away = (sixths + 6.0 * factor - np.array([0.0, 2.0, 4.0])) * (1 / 6)  # from each primary, in turns
    return value - chroma * np.clip(6.0 * np.abs(away - np.rint(away)) - 1.0, 0.0, 1.0)


@kernel
def sharpness(image: Pixels, *, factor: Amount = 2) -> Any:
    """torchvision's: a `factor` of 0 smooths, 1 changes nothing, and more sharpens. The outermost pixels stay."""
    return sharpened(image, factor=factor)


def _factors(name: str, spread: Numbers, units: np.ndarray) -> np.ndarray:
    if spread.shape[1] > 2:
        raise PipelineError(f"`{name}` must be one number or a range of two, not {spread.shape[1]}.")
    low, high = spread.T if spread.shape[1] == 2 else np.outer([-1, 1], spread) + (name != "hue")
    refuse(low > high, f"`{name}` must be a range, lowest first, not {{}} to {{}}", low, high)
    low = low if name == "hue" else np.maximum(low, 0)
    return low + (high - low) * units


@stages
def color_jitter(
    image: Picture,
    draws: Draws,
    *,
    brightness: Spread = None,
    contrast: Spread = None,
    saturation: Spread = None,
    hue: Annotated[PerSample[float | Sequence[float]], Limits(-0.5, 0.5, count=None)] = None,
) -> Shuffled:
    """torchvision's `ColorJitter`: each that is given, by a random factor, in a random order.

    A number x draws from 1 - x to 1 + x, and a pair is the range itself. `hue` is in turns of HSV, about 0.
    With none given they are 0.4, 0.4, 0.4 and 0.1.
    """
    require_channels(image.form.channels, 1, 3)
    spreads = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
    if all(spread is None for spread in spreads.values()):
        spreads = {name: np.array([[usual]]) for name, usual in zip(spreads, _USUAL_JITTER, strict=True)}
    functions, units = (brightened, contrasted, saturated, _hue_turned), draws.uniform(4).T
    changes = [
        Formula(function, {"factor": _factors(name, spread, own)})
        for function, (name, spread), own in zip(functions, spreads.items(), units, strict=True)
        if spread is not None
    ]
    return Shuffled(changes, draws.uniform(len(changes)).argsort(axis=1))
