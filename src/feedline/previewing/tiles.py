"""One picture at the sheet's size, with its annotations drawn on it."""

import colorsys
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from feedline.annotations.motion import to_corners
from feedline.graph.spec import Spec

SIDE = 176
_MASK_SHARE = 0.45
_MOST_BOXES, _SMALL_BOX = 300, 16
_IGNORED = 255
"""The usual class of pixels that are not scored."""
_GOLDEN_RATIO = 0.618034


@functools.cache
def font(size: int) -> Any:
    return ImageFont.load_default(size)


def colour_of(number: int) -> tuple[int, ...]:
    """Bright, and far from its neighbours'."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.65, 1))


def class_colours(mask: np.ndarray) -> np.ndarray:
    classes, places = np.unique(np.nan_to_num(mask).astype(np.int64), return_inverse=True)
    plain = {0: (0, 0, 0), _IGNORED: (255, 255, 255)}
    return np.array([plain.get(number) or colour_of(number) for number in classes.tolist()], np.uint8)[places]


def _sampled(masks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    columns, rows = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(size, masks.shape[:-3:-1], strict=True)
    )
    return masks[..., rows[:, np.newaxis], columns]


def _tint(pixels: np.ndarray, where: np.ndarray, colours: Any) -> None:
    pixels[where] = (1 - _MASK_SHARE) * pixels[where] + _MASK_SHARE * np.asarray(colours)


def tile(
    pixels: np.ndarray, marks: Mapping[str, tuple[Spec, np.ndarray]], labels: Sequence[tuple[int, str]]
) -> Image.Image:
    """`labels` has each instance's class and its name. A mask of classes comes as height × width."""
    if not pixels.size:
        return Image.new("RGB", (1, 1), "white")
    extents = np.array(pixels.shape[1::-1])
    width, height = np.maximum(np.rint(extents * SIDE / extents.max()), 1).astype(int).tolist()
    resampling = Image.Resampling.NEAREST if extents.max() < SIDE / 2 else Image.Resampling.BILINEAR
    small = np.array(Image.fromarray(pixels).resize((width, height), resampling))

    def colours(count: int) -> list[tuple[int, ...]]:
        return [colour_of(labels[number][0] if len(labels) == count else number) for number in range(count)]

    if "mask" in marks and marks["mask"][1].size:
        mask = _sampled(marks["mask"][1], (width, height))
        _tint(small, mask != 0, class_colours(mask)[mask != 0])
    if "masks" in marks and (masks := marks["masks"][1]).size:
        for mask, colour in zip(_sampled(masks, (width, height)), colours(len(masks)), strict=True):
            _tint(small, mask != 0, colour)
    picture = Image.fromarray(small)
    pen = ImageDraw.Draw(picture)

    def placed(points: np.ndarray, relative: bool) -> np.ndarray:
        return np.nan_to_num(
            points.astype(np.float64) * (width, height) / (1 if relative else extents), nan=-SIDE
        ).clip(-SIDE, 2 * SIDE)

    if "boxes" in marks and (form := marks["boxes"][0].boxes) and (boxes := marks["boxes"][1]).size:
        corners = np.sort(placed(to_corners(boxes, form.layout).reshape(-1, 2, 2), form.relative), axis=1)
        names = [name for _, name in labels] if len(labels) == len(boxes) else []
        _draw_boxes(pen, corners[:_MOST_BOXES], colours(len(boxes)), names)
    if "keypoints" in marks and (kind := marks["keypoints"][0].keypoints) and (points := marks["keypoints"][1]).size:
        _draw_keypoints(pen, placed(points[..., :2], kind.relative), (points[..., 2:] > 0).all(axis=-1), kind.mirrored)
    return picture


def _draw_boxes(pen: ImageDraw.ImageDraw, corners: np.ndarray, colours: list[Any], names: list[str]) -> None:
    """Large boxes are named first, and no name covers another or a box much smaller than itself."""
    extents, tags = corners[:, 1] - corners[:, 0], np.zeros((0, 4))
    for (near, far), extent, colour in zip(corners, extents, colours, strict=False):
        pen.rectangle([*near, *np.maximum(far - 1, near)], outline=colour, width=1 if extent.min() < _SMALL_BOX else 2)
    for number in np.argsort(-extents.prod(axis=1), kind="stable").tolist() if names else ():
        left, top = np.maximum(corners[number, 0], 0).tolist()
        tag = np.array(pen.textbbox((left + 1, top), names[number], font(10)))
        is_covering = ((tags[:, :2] < tag[2:]) & (tag[:2] < tags[:, 2:])).all(axis=1).any()
        if not is_covering and extents[number].max() >= _SMALL_BOX:
            tags = np.vstack([tags, tag])
            pen.rectangle(tag.tolist(), colours[number])
            pen.text((left + 1, top), names[number], "black", font(10))


def _draw_keypoints(pen: ImageDraw.ImageDraw, points: np.ndarray, are_visible: Any, mirrored: Sequence[int]) -> None:
    """The two of a mirrored pair differ in colour, so that a flip that fails to swap them shows."""
    for instance, number in np.argwhere(are_visible).tolist():
        partner = mirrored[number] if mirrored else number
        colour = "yellow" if partner == number else "cyan" if partner > number else "red"
        pen.circle(points[instance, number].tolist(), 2.5, colour, "black")
