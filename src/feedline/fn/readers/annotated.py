"""Images with boxes, masks or keypoints."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.annotations.motion import BoxFormat, KeypointFormat
from feedline.core.errors import DataError, PipelineError
from feedline.core.urls import ListedOptions, StorageOptions
from feedline.fn.decoders import peek_image_shape
from feedline.fn.readers.order import order_options, reader
from feedline.graph.arguments import at_most_one, real_number
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node
from feedline.graph.spec import ENCODED, INSTANCE_MASKS, INT64, Spec
from feedline.order.grouping import Grouped
from feedline.sources.coco import Choices, CocoSource
from feedline.sources.files import FileSource
from feedline.sources.formats.coco_json import read_annotations
from feedline.sources.listing import IMAGE_PATTERNS, Listing, list_files, list_tree, matcher, read_file_list
from feedline.sources.paths import Path, absolute

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_SIDES = (("left", "right"), ("Left", "Right"), ("LEFT", "RIGHT"), ("l_", "r_"), ("L_", "R_"))


def _mirrored(names: list[str]) -> tuple[int, ...]:
    places, order = {name: place for place, name in enumerate(names)}, list(range(len(names)))
    for place, name in enumerate(names):
        for other in (str(name).replace(*sides, 1) for sides in _SIDES):
            if places.get(other, place) != place:
                order[place], order[places[other]] = places[other], place
    return tuple(order)


@reader
def coco(
    *,
    file_root: Path,
    annotations_file: Path,
    ltrb: bool = False,
    ratio: bool = False,
    skip_empty: bool = False,
    size_threshold: float = 0.1,
    include_iscrowd: bool = True,
    avoid_class_remapping: bool = False,
    images: Sequence[str] | None = None,
    masks: bool = False,
    pixelwise_masks: bool = False,
    polygon_masks: bool = False,
    keypoints: bool = False,
    crowd: bool = False,
    image_ids: bool = False,
    per_instance: bool = False,
    aspect_ratio_grouping: int | None = None,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> tuple[Node, ...]:
    """Give each image's file, boxes and labels; then whichever are asked for, in the order of these arguments.

    With `per_instance`, each object is a sample. `aspect_ratio_grouping` is the batch size over all shards.
    """
    at_most_one(masks=masks or None, pixelwise_masks=pixelwise_masks or None, polygon_masks=polygon_masks or None)
    at_most_one(aspect_ratio_grouping=aspect_ratio_grouping, sampler=order.get("sampler"))
    root, path, form = (
        absolute(file_root, storage_options),
        absolute(annotations_file, storage_options),
        BoxFormat("ltrb" if ltrb else "xywh", bool(ratio)),
    )
    asked = {"masks": masks, "mask": pixelwise_masks, "polygons": polygon_masks, "vertices": polygon_masks}
    asked |= {"keypoints": keypoints, "crowd": crowd, "image_id": image_ids}
    names = ("image", "boxes", "labels", *(name for name, on in asked.items() if on), "size")
    threshold = real_number("size_threshold", size_threshold)
    choices = Choices(
        names, form, skip_empty, threshold, bool(include_iscrowd), avoid_class_remapping, images, per_instance
    )

    @functools.cache
    def source() -> CocoSource:
        annotations = read_annotations(path, masks or pixelwise_masks or polygon_masks, keypoints)
        if image_ids and annotations.image_ids is None:
            raise DataError(f"{path} has image ids that are not whole numbers. Use fn.sample.source() instead.")
        return CocoSource(root, annotations, choices, ListedOptions(storage_options, root, path))

    points = source().keypoint_names if keypoints else []
    if keypoints and not points:
        raise PipelineError(f"no category of {path} names any keypoints.")
    if aspect_ratio_grouping is not None:
        order["sampler"] = Grouped(source().is_wide(), aspect_ratio_grouping)
    specs = {
        "image": ENCODED,
        "boxes": Spec(_FLOAT32, (None, 4), boxes=form),
        "labels": Spec(INT64.dtype, (None,)),
        "masks": INSTANCE_MASKS,
        "mask": Spec(_INT32, (None, None, 1), "HWC", mask_fill=0),
        "polygons": Spec(_INT32, (None, 3), immovable=True),
        "vertices": Spec(_FLOAT32, (None, 2), immovable=True),
        "keypoints": Spec(_FLOAT32, (None, len(points), 3), keypoints=KeypointFormat(bool(ratio), _mirrored(points))),
        "crowd": Spec(np.dtype(np.bool_), (None,)),
        "image_id": INT64,
        "size": dataclasses.replace(INT64, shape=(2,)),
    }
    *outputs, size = ReadOp(lambda _: source(), order_options(**order), *(specs[name] for name in names)).outputs
    outputs[0].stated_size = size
    return tuple(outputs)


def _by_stem(root: str, suffix: str) -> dict[str, str]:
    listing, names = list_tree(root, matcher(IMAGE_PATTERNS, case_sensitive=False)), {}  # type: ignore[var-annotated]
    for name in (listing[number] for number in range(len(listing))):
        stem = os.path.splitext(name)[0]
        if stem.endswith(suffix) and names.setdefault(stem.removesuffix(suffix), name) != name:
            raise DataError(f"{root} has both {name} and {names[stem.removesuffix(suffix)]}. Keep one.")
    return names


@reader
def segmentation(
    image_root: Path,
    mask_root: Path,
    *,
    file_list: Path | None = None,
    image_suffix: str = "",
    mask_suffix: str = "",
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> tuple[Node, Node]:
    """Give each image's file and its mask's. Their paths agree but for the suffixes and the extensions.

    Every file must have its partner, unless a `file_list` names the pairs to read, one a line, without either.
    """
    roots, list_path = (
        (absolute(image_root, storage_options), absolute(mask_root, storage_options)),
        None if file_list is None else absolute(file_list, storage_options),
    )

    @functools.cache
    def listings() -> list[Listing]:
        found = [_by_stem(root, suffix) for root, suffix in zip(roots, (image_suffix, mask_suffix), strict=True)]
        listed = None if list_path is None else read_file_list(list_path, labelled=False)
        stems = list(found[0] | found[1]) if listed is None else [listed[number] for number in range(len(listed))]
        for root, names in zip(roots, found, strict=True):
            if not stems or (missing := [stem for stem in stems if stem not in names]):
                lacking = f"{len(missing)} of the {len(stems)} samples, such as {missing[0]}" if stems else "any sample"
                raise DataError(
                    f"{root} has no file for {lacking}. Check the suffixes, or name the pairs in a `file_list`."
                )
        return [list_files([names[stem] for stem in stems], [0] * len(stems)) for names in found]

    options = order_options(**order)
    images = ReadOp(lambda _: FileSource(roots[0], listings()[0]), options, ENCODED, INT64).outputs[0]
    masks = ReadOp(lambda _: FileSource(roots[1], listings()[1]), options, ENCODED, INT64).outputs[0]
    images.stated_size = peek_image_shape(masks)
    return images, masks
