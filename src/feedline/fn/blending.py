"""Two images in one. Without a second, each sample meets the one before it in its batch."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from numba import uint64

from feedline.core.errors import PipelineError, refuse
from feedline.core.jit import kernel
from feedline.core.lanes import Vector, at_most, constant, equal_bits, lane, splatter
from feedline.core.random import Draws, Stream, random_bits
from feedline.fn.effects import squared_distance
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Fraction, Limits, OtherImage, PerSample, Positive
from feedline.graph.node import Node, mixing
from feedline.graph.pictures import picture_shape
from feedline.graph.sequences import rows_a_sample
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Formula, Paste, Patch, Picture
from feedline.graph.tracing import image_operator

Region = Annotated[PerSample[Sequence[int]], Limits(0, 1e9, count=4, whole=True)]
_LANES, _UNIT_BITS = 8, 53
_splat, _counting = splatter(Vector(uint64, _LANES)), constant(uint64, range(_LANES))


def ones_before(count: int, frames: int) -> np.ndarray:
    return np.roll(np.arange(count), frames)


@kernel
def _find_lowest(source: Stream, positions: np.ndarray, first: int, count: int, places: np.ndarray) -> None:
    """Which three of `count` draws are each sample's lowest, in rising order."""
    for row in range(len(positions)):
        units, found = (1 << _UNIT_BITS, 1 << _UNIT_BITS, 1 << _UNIT_BITS), (0, 0, 0)
        for start in range(0, count, _LANES):
            drawn = random_bits(source, _splat(positions[row]), _counting() + (first + start)) >> 64 - _UNIT_BITS
            if equal_bits(at_most(drawn, units[2]), units[2]) == (1 << _LANES) - 1:
                continue
            for place in range(start, min(start + _LANES, count)):
                unit = lane(drawn, place - start)
                if unit < units[0]:
                    units, found = (unit, units[0], units[1]), (place, found[0], found[1])
                elif unit < units[1]:
                    units, found = (units[0], unit, units[1]), (found[0], place, found[1])
                elif unit < units[2]:
                    units, found = (units[0], units[1], unit), (found[0], found[1], place)
        places[row, 0], places[row, 1], places[row, 2] = found


def foursomes(draws: Draws, frames: int) -> np.ndarray:
    """Each sample, then three that differ from it and from each other, where the batch is large enough."""
    rows = len(draws.positions)
    others, lowest = max(rows // frames - 1, 1), np.empty((rows, 3), np.int64)
    # Each sample draws for every other. Three draws would do, but stored pipelines must keep their batches.
    _find_lowest(draws.stream, draws.positions, draws.take(others), others, lowest)
    steps = np.column_stack([np.zeros(rows, np.int64), 1 + lowest[:, np.arange(3) % others]])
    return (np.arange(rows)[:, np.newaxis] + frames * steps) % rows


def patched(_: Picture, *, batch: OtherImage, plan: PerSample[float]) -> Paste:
    """A plan has a row for each patch: its sample, its share of the label, and the six numbers of its `Patch`."""
    return Paste(
        [
            Patch(top, left, height, width, batch.of(samples.astype(np.int64)), y, x)
            for samples, _, top, left, height, width, y, x in np.nan_to_num(plan).transpose(1, 2, 0)
        ]
    )


def _meeting(function: Callable[..., Any], images: Node, other: Node | None, **arguments: Any) -> Node:
    picture_shape(images)
    partner, rolls = (images, rows_a_sample(images)) if other is None else (other, 0)
    return mixing(staged(function, images, other=partner, rolls=rolls, **arguments), other is None)


def _partner(image: Picture, other: Picture, rolls: int) -> Picture:
    if other.form[:3] != image.form[:3]:
        raise PipelineError("needs two images of one type, layout and number of channels.")
    return other.of(ones_before(len(other.height), rolls)) if rolls else other


def _mixed(image: Pixels, *, other: Pixels, share: Any) -> Any:
    return image.pixel * share + other.pixel * (1.0 - share)


def _blended(image: Picture, *, other: OtherImage, rolls: int, ratio: Fraction) -> Formula:
    return Formula(_mixed, {"other": _partner(image, other, rolls), "share": ratio})


@image_operator
def blend(
    images: Node, other: Node | None = None, *, ratio: PerSample[float] = 0.5, p: Any = None, seed: int | None = None
) -> Node:
    """`ratio` of the image, and the rest of another of its size."""
    return _meeting(_blended, images, other, ratio=ratio, p=p, seed=seed)


def _mixed_about_the_middle(image: Pixels, *, other: Pixels, stddev: Any) -> Any:
    return _mixed(image, other=other, share=np.exp(squared_distance(image) * (-0.5 / (stddev * stddev))))


def _blended_about_the_middle(image: Picture, *, other: OtherImage, rolls: int, stddev: Positive) -> Formula:
    return Formula(_mixed_about_the_middle, {"other": _partner(image, other, rolls), "stddev": stddev})


@image_operator
def non_linear_blend(
    images: Node, other: Node | None = None, *, stddev: PerSample[float] = 50, p: Any = None, seed: int | None = None
) -> Node:
    """The image in the middle, fading into another of its size along a Gaussian of `stddev` pixels."""
    return _meeting(_blended_about_the_middle, images, other, stddev=stddev, p=p, seed=seed)


def _with_crop(image: Picture, *, other: OtherImage, rolls: int, crop_roi: Region, patch_roi: Region) -> Paste:
    source = _partner(image, other, rolls)
    middle = np.column_stack([source.width // 4, source.height // 4, source.width // 2, source.height // 2])
    x, y, width, height = cropped = np.transpose(middle if crop_roi is None else crop_roi)
    left, top, *size = cropped if patch_roi is None else np.transpose(patch_roi)
    refuse(np.abs(size[0] - width) + np.abs(size[1] - height) > 0, "`crop_roi` and `patch_roi` must be of one size")
    reason = "`crop_roi` does not fit in {}×{} pixels"
    refuse((x + width > source.width) | (y + height > source.height), reason, source.width, source.height)
    return Paste([Patch(top, left, height, width, source, y, x)])


@image_operator
def crop_and_patch(
    images: Node,
    other: Node | None = None,
    *,
    crop_roi: PerSample[Sequence[int]] = None,
    patch_roi: PerSample[Sequence[int]] = None,
    p: Any = None,
    seed: int | None = None,
) -> Node:
    """The second image, with `crop_roi` of the first pasted at `patch_roi`.

    Both are (x, y, width, height). By default the crop is the middle half of each side, and keeps its place.
    """
    base, source = (images, None) if other is None else (other, images)
    return _meeting(_with_crop, base, source, crop_roi=crop_roi, patch_roi=patch_roi, p=p, seed=seed)
