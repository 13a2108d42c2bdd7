"""FaceNet's input: each sample has control bits that say what is done to it."""

import enum
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import fn
from feedline.core.errors import DataError, PipelineError
from feedline.definition import pipeline_def
from feedline.graph.arguments import whole_number
from feedline.graph.node import Node
from feedline.recipes.common import Shards, normalised, order, random_position, standardised
from feedline.recipes.face_rotation import rotate_face
from feedline.sources.listing import folders_in
from feedline.sources.paths import Path, absolute, is_folder
from feedline.types import FLOAT, DTypeLike

Integers = Sequence[int] | np.ndarray


class FaceControl(enum.IntFlag):
    """With FaceNet's values."""

    RANDOM_ROTATE = 1
    RANDOM_CROP = 2
    RANDOM_FLIP = 4
    FIXED_STANDARDIZATION = 8
    FLIP = 16


@pipeline_def
def facenet(
    paths: Sequence[Path] | np.ndarray | Path,
    labels: Integers | None = None,
    control: Integers | int = 0,
    *,
    size: int | tuple[int, int] = 160,
    random_shuffle: bool = False,
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> tuple[Node, Node]:
    """Images and `labels` (by default 0, 1, 2 and so on). `control` is `FaceControl` bits, for each path or for all.

    `paths` may also be one folder, with a folder for each person.
    """
    if np.shape(size) not in ((), (2,)):
        raise PipelineError(f"`size` must be one number, or a height and a width, not {size!r}.")
    height, width = (whole_number("size", side, 1) for side in np.broadcast_to(size, 2).tolist())
    controls, ordering = _checked(control, paths), order(random_shuffle, shard_id, num_shards)
    files, numbers = fn.readers.file(**_file_arguments(paths, labels), **ordering)
    bits = fn.readers.arrays(controls, **ordering) if controls.ndim else int(controls)

    def has(bit: FaceControl) -> Any:
        """Per sample, unless all agree: then the steps that none needs can be left out."""
        flags = (controls & bit) != 0
        return (bits & int(bit)) != 0 if flags.any() != flags.all() else bool(flags.any())

    images = fn.decoders.image(files, adjust_orientation=False)
    if (rotated := has(FaceControl.RANDOM_ROTATE)) is not False:
        images = rotate_face(images, angle=fn.random.uniform(range=(-10, 10)), p=rotated)
    if (cropped := has(FaceControl.RANDOM_CROP)) is not False:
        # An image that is too small gets a position too, so that it is `fn.crop` that says what is wrong.
        spare = abs(fn.peek_image_shape(files, adjust_orientation=False)[:2] - [height, width])
        where = {"crop_pos_y": random_position(spare[0]), "crop_pos_x": random_position(spare[1])}
        images = fn.crop(images, crop=(height, width), p=cropped, **where)
    images = fn.crop_or_pad(images, size=(height, width))
    # FaceNet's FLIP comes after standardising, which no mirror affects.
    mirrored = has(FaceControl.FLIP)
    if (at_random := has(FaceControl.RANDOM_FLIP)) is not False:
        mirrored = (fn.random.coin_flip() & at_random) ^ mirrored
    images = fn.flip(images, horizontal=mirrored)
    return _standardised(images, has(FaceControl.FIXED_STANDARDIZATION), dtype, layout), numbers


def _standardised(images: Node, fixed: Node | bool, dtype: DTypeLike, layout: str) -> Node:
    if isinstance(fixed, Node):
        return fn.cond(fixed, *(_standardised(images, each, dtype, layout) for each in (True, False)))
    return normalised(images, dtype, layout, mean=127.5, std=128) if fixed else standardised(images, dtype, layout)


def _checked(control: Integers | int, paths: Any) -> np.ndarray:
    controls, every_bit = np.array(control), sum(FaceControl)
    if controls.ndim and (_is_folder(paths) or controls.shape != (len(paths),)):
        raise PipelineError("`control` must be one number, or one for each of a list of `paths`.")
    if controls.size and (controls.dtype.kind not in "iu" or controls.min() < 0 or controls.max() > every_bit):
        raise PipelineError(f"`control` must be whole numbers from 0 to {every_bit}: sums of `FaceControl` bits.")
    return controls.astype(np.int32)


def _is_folder(paths: Any) -> bool:
    return isinstance(paths, str | os.PathLike)


def _file_arguments(paths: Any, labels: Integers | None) -> dict[str, Any]:
    if not _is_folder(paths):
        return {"files": paths, "labels": labels}
    if labels is not None:
        raise PipelineError("`labels` needs a list of `paths`. A folder's people are numbered in sorted order.")
    if not is_folder(folder := absolute(paths)) or not folders_in(folder):
        raise DataError(f"{folder} is not a folder with a folder for each person. Give files as a list of `paths`.")
    return {"file_root": folder, "dir_filters": "*"}
