"""Hiding parts of an image. Boxes and masks stay as they are."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.core.random import Draws
from feedline.fn.axes import chosen_axes
from feedline.fn.cropping import positive_range
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Colour, Fraction, Limits, PerSample, Positive, Real, one_of_these
from feedline.graph.families import kernel
from feedline.graph.node import Node
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Formula, Paste, Patch, Picture, Stage
from feedline.graph.tracing import image_operator

Places = Annotated[PerSample[Sequence[float]], Limits(-1e12, 1e12, count=None)]
_ATTEMPTS = 10


def _erased(
    image: Picture, *, anchor: Places, shape: Places, fill_value: Colour, names: str, relative: Any, centred: bool
) -> Paste:
    if anchor is None and shape is None:
        return Paste([])
    if anchor is None or shape is None or np.shape(anchor)[1] != np.shape(shape)[1] or np.shape(shape)[1] % len(names):
        raise PipelineError(f"`anchor` and `shape` must both have {len(names)} number(s) for each region.")
    patches, whole = [], {"H": image.height, "W": image.width}
    for first in range(0, np.shape(shape)[1], len(names)):
        runs: dict[str, Any] = {name: (0, length) for name, length in whole.items()}
        for column, name in enumerate(names, first):
            start, length = (
                np.float32(np.asarray(values)[:, column]) * np.float32(whole[name] if flag else 1)
                for values, flag in zip((anchor, shape), relative, strict=True)
            )
            start = start - length / 2 if centred else start
            runs[name] = np.float64(np.trunc(start)), np.trunc(start + length) - np.float64(np.trunc(start))
        patches.append(Patch(runs["H"][0], runs["W"][0], runs["H"][1], runs["W"][1], fill_value))
    return Paste(patches)


@image_operator
def erase(
    images: Node,
    *,
    anchor: PerSample[Sequence[float]] = None,
    shape: PerSample[Sequence[float]] = None,
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    fill_value: PerSample[float | Sequence[float]] = 0,
    normalized: bool = False,
    normalized_anchor: bool = False,
    normalized_shape: bool = False,
    centered_anchor: bool = False,
    p: Any = None,
    seed: int | None = None,
) -> Node:
    """Fill rectangles. `anchor` and `shape` hold y then x of each in turn, unless the axes are named."""
    numbers = chosen_axes(images, axes, "HW" if axes is None and not axis_names else axis_names)
    images.spec.picture_shape()
    names = "".join(images.spec.picture_layout[axis] for axis in numbers)
    if "C" in names:
        raise PipelineError("erases all channels alike, so its axes are H, W or both.")
    relative = (normalized or normalized_anchor, normalized or normalized_shape)
    places = {"anchor": anchor, "shape": shape, "names": names, "relative": relative, "centred": centered_anchor}
    return staged(_erased, images, **places, fill_value=fill_value, p=p, seed=seed)


def _with_noise(image: Pixels, *, patch: Any) -> Any:
    top, left, height, width = patch
    is_inside = (image.y >= top) & (image.y < top + height) & (image.x >= left) & (image.x < left + width)
    has_levels = not image.is_normalised and image.white > 1
    noise = np.floor(image.uniform(True) * (image.white + 1)) if has_levels else image.normal(True)
    return np.where(is_inside, noise, image.pixel)


def _randomly_erased(
    image: Picture, draws: Draws, *, scale: Sequence[float], ratio: Sequence[float], value: Colour
) -> Stage:
    (least, most), (flattest, tallest) = positive_range("scale", scale), positive_range("ratio", ratio)
    height, width = (np.reshape(length, (-1, 1)) for length in image.size)
    areas = height * width * (least + (most - least) * draws.uniform(_ATTEMPTS))
    ratios = flattest * (tallest / flattest) ** draws.uniform(_ATTEMPTS)
    tried = np.rint(np.sqrt([areas * ratios, areas / ratios]))
    fits = (tried[0] < height) & (tried[1] < width)
    rows, columns = tried[:, np.arange(len(fits)), fits.argmax(axis=1)] * fits.any(axis=1)
    top, left = (np.floor(draws.uniform() * (room + 1)) for room in (image.height - rows, image.width - columns))
    if value is None:
        return Formula(_with_noise, {"patch": np.column_stack([top, left, rows, columns])})
    return Paste([Patch(top, left, rows, columns, value)])


@image_operator
def random_erasing(
    images: Node,
    *,
    scale: Sequence[float] = (0.02, 0.33),
    ratio: Sequence[float] = (0.3, 3.3),
    value: PerSample[float | Sequence[float] | str] = 0,
    p: Any = 0.5,
    seed: int | None = None,
) -> Node:
    """torchvision's `RandomErasing`: fill one rectangle, of `scale` of the area and a height to width of `ratio`.

    `value="random"` fills it with random levels, or with standard normal numbers once the image is normalised.
    """
    if isinstance(value, str):
        one_of_these("value", value, "random")
    colour = None if isinstance(value, str) else value
    return staged(_randomly_erased, images, scale=scale, ratio=ratio, value=colour, p=p, seed=seed)


@kernel
def grid_mask(
    image: Pixels, *, tile: Positive = 100, ratio: Fraction = 0.5, angle: Real = 0, shift_x: Real = 0, shift_y: Real = 0
) -> Any:
    """Black out a square in each `tile` of a grid turned by `angle` radians. Its side is `ratio` of the tile's."""
    cosine, sine = (np.where(angle == 0, exact, turn(angle)) for exact, turn in ((1.0, np.cos), (0.0, np.sin)))
    across, down = image.x * cosine - (image.y * sine + shift_x), image.x * sine + (image.y * cosine - shift_y)
    side = tile * np.where(ratio < 1, ratio * (1 - 3e-7), 2.0)  # in float32, 0.6 × 25 is over 15
    return np.where((across % tile < side) & (down % tile < side), 0, image.pixel)
