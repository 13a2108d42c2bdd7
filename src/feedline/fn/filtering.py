"""Filters over a window about each pixel."""

import functools
import typing
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.errors import refuse
from feedline.fn.tensors import cast
from feedline.formulas.pixels import MOST_REACH, Pixels
from feedline.formulas.sampling import Border
from feedline.formulas.sorting import in_order, median_of_sorted_columns
from feedline.graph.arguments import Limits, Numbers, PerSample, anywhere, one_of_these, whole_number
from feedline.graph.families import stages
from feedline.graph.node import Node
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Formula, Picture, Stage, for_each_kind
from feedline.graph.tracing import image_operator
from feedline.types import FLOAT, DTypeLike, numpy_dtype

_WIDEST, _WIDEST_MEDIAN = 2 * MOST_REACH + 1, 15
Window = Annotated[PerSample[int | Sequence[int]], Limits(1, _WIDEST, count=2, whole=True)]
Anchor = Annotated[PerSample[int | Sequence[int]], Limits(-1, _WIDEST, count=2, whole=True)]


def _radii(window_size: Numbers) -> np.ndarray:
    refuse(anywhere((window_size % 2 == 0) & (window_size != 0)), "`window_size` must be odd")
    return window_size // 2


def _weighted(image: Pixels, *, down: Any, across: Any) -> Any:
    """The weights run from the middle outwards."""
    column = down[0] * image.pixel
    for dy in range(1, len(down)):
        column = down[dy] * (image.near(0, -dy) + image.near(0, dy)) + column
    total = across[0] * image.beside(column, 0)
    for dx in range(1, len(across)):
        total = across[dx] * (image.beside(column, -dx) + image.beside(column, dx)) + total
    return total


def _gaussian(
    image: Picture,
    *,
    sigma: Annotated[PerSample[float], Limits(0, MOST_REACH / 3, count=2)],
    window_size: Annotated[PerSample[int], Limits(0, _WIDEST, count=2, whole=True)],
) -> list[Stage]:
    radii = np.where(np.equal(window_size, 0), np.where(np.equal(sigma, 0), 1, np.ceil(3 * sigma)), _radii(window_size))
    sigmas = np.where(np.equal(sigma, 0), (radii - 1) * 0.3 + 0.8, np.maximum(sigma, 1e-3))
    radii = np.minimum(radii, np.floor(5.5 * sigmas))  # further weights are lost in float32

    def weights(axis: int, reach: int) -> np.ndarray:
        steps = np.arange(reach + 1)
        heights = np.exp(-0.5 * (steps / sigmas[:, axis, np.newaxis]) ** 2) * (steps <= radii[:, axis, np.newaxis])
        return heights / np.maximum(2 * heights.sum(axis=1, keepdims=True) - 1, 1)

    # Each reach is compiled, so the long ones are rounded up to a few.
    grain = 2 ** np.maximum(np.floor(np.log2(np.maximum(radii, 1))) - 2, 0)
    return for_each_kind(
        np.minimum(np.ceil(radii / grain) * grain, MOST_REACH),
        lambda down, across: Formula(
            _weighted, {"down": weights(0, down), "across": weights(1, across)}, border="reflect_101"
        ),
    )


@image_operator
def gaussian_blur(
    images: Node,
    *,
    sigma: PerSample[float | Sequence[float]] = 0,
    window_size: PerSample[int | Sequence[int]] = 0,
    dtype: DTypeLike | None = None,
    p: Any = None,
    seed: int | None = None,
) -> Node:
    """A pair is (down, across). Edges are mirrored, as in OpenCV and torchvision.

    Without `window_size` the radius is 3 `sigma`, rounded up. Without `sigma` that is 0.3 (radius - 1) + 0.8.
    With neither, the window is 3.
    """
    if dtype is not None and isinstance(images, Node) and numpy_dtype(dtype) != images.spec.dtype:
        one_of_these("dtype", numpy_dtype(dtype).name, images.spec.dtype.name, "float32")
        images = cast(images, dtype=FLOAT)
    return staged(_gaussian, images, sigma=sigma, window_size=window_size, p=p, seed=seed)


def _folded(image: Pixels, combine: Any, rows: range, columns: range) -> Any:
    column = functools.reduce(combine, (image.near(0, dy) for dy in rows))
    return functools.reduce(combine, (image.beside(column, dx) for dx in columns))


def _averaged(image: Pixels, *, down: int, across: int) -> Any:
    rows, columns = range(-down, down + 1), range(-across, across + 1)
    add = np.add if image.dtype == np.uint8 else lambda total, value: total.astype(np.float32) + value
    return _folded(image, add, rows, columns) * (1 / len(rows) / len(columns))


@stages
def blur(image: Picture, *, window_size: Window = 3) -> list[Stage]:
    """The mean of an odd window. A pair is (down, across). Edges are mirrored."""
    return for_each_kind(
        _radii(window_size),
        lambda down, across: Formula(_averaged, constants={"down": down, "across": across}, border="reflect_101"),
    )


def _median(image: Pixels, *, down: int, across: int) -> Any:
    column = in_order([image.near(0, dy) for dy in range(-down, down + 1)])
    return median_of_sorted_columns(
        [[image.beside(value, dx) for dx in range(-across, across + 1)] for value in column]
    )


@stages
def median_blur(
    image: Picture,
    *,
    window_size: Annotated[PerSample[int | Sequence[int]], Limits(1, _WIDEST_MEDIAN, count=2, whole=True)] = 3,
) -> list[Stage]:
    """Each channel's median of an odd window. A pair is (across, down). Edges are repeated."""
    return for_each_kind(
        _radii(window_size), lambda across, down: Formula(_median, constants={"down": down, "across": across})
    )


def _extreme(image: Pixels, *, keep: Any, reaches: tuple[int, ...]) -> Any:
    left, up, right, down = reaches
    return _folded(image, keep, range(-up, down + 1), range(-left, right + 1))


def _morphed(keep: Any, mask_size: Numbers, anchor: Numbers, iterations: int, border_mode: Border) -> list[Stage]:
    one_of_these("border_mode", border_mode, *typing.get_args(Border))
    refuse(anywhere(anchor >= mask_size), "`anchor` must lie within `mask_size`")
    before = np.where(anchor < 0, mask_size // 2, anchor)
    reaches = np.hstack([before, mask_size - 1 - before]) * whole_number("iterations", iterations, 1)
    refuse(anywhere(reaches > MOST_REACH), f"it would reach past the limit of {MOST_REACH} pixels")
    border = "replicate" if border_mode == "constant" else border_mode  # which never wins either
    return for_each_kind(reaches, lambda *own: Formula(_extreme, {}, {"keep": keep, "reaches": own}, border))


@stages
def erode(
    image: Picture, *, mask_size: Window = 3, anchor: Anchor = -1, iterations: int = 1, border_mode: Border = "constant"
) -> list[Stage]:
    """Each channel's least value in a window. Pairs are (across, down), and an `anchor` of -1 is the middle."""
    return _morphed(np.minimum, mask_size, anchor, iterations, border_mode)


@stages
def dilate(
    image: Picture, *, mask_size: Window = 3, anchor: Anchor = -1, iterations: int = 1, border_mode: Border = "constant"
) -> list[Stage]:
    """As `erode`, with the greatest value."""
    return _morphed(np.maximum, mask_size, anchor, iterations, border_mode)
