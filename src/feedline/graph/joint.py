"""A sample as a dict: whatever an operator does to the shape of its "image" is done to all the rest."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.masks import Masks
from feedline.annotations.motion import Motion, Projection, move_boxes, move_keypoints
from feedline.core.errors import PipelineError, refuse
from feedline.graph.inputs import DecodeOp
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide, lazily
from feedline.graph.pictures import PictureOp
from feedline.graph.placements import Placement, movers_behind, placement_of
from feedline.graph.spec import Spec

Sample = dict[str, Node]
_DECLARERS = {"boxes": "as_boxes", "keypoints": "as_keypoints", "mask": "as_mask", "masks": "as_instance_masks"}


def is_sample(value: Any) -> bool:
    return isinstance(value, Mapping) and any(isinstance(part, Node) for part in value.values())


def _has_coordinates(spec: Spec) -> bool:
    return bool(spec.boxes or spec.keypoints or spec.instance_masks)


def is_per_instance(spec: Spec) -> bool:
    if _has_coordinates(spec):
        return True
    return spec.shape[:1] == (None,) and None not in spec.shape[1:] and not (spec.encoded or spec.layout)


def check_sample(sample: Mapping[str, Any]) -> Sample:
    if not is_sample(sample) or "image" not in sample or not all(isinstance(node, Node) for node in sample.values()):
        raise PipelineError('a sample is a dict of nodes, one of them its "image".')
    for key, node in sample.items():
        spec = node.spec
        if key in _DECLARERS and not (spec.boxes or spec.keypoints or spec.instance_masks or spec.is_mask):
            raise PipelineError(
                f'cannot tell how to move the sample\'s "{key}". Say what they are, with fn.{_DECLARERS[key]}.'
            )
        if key != "image" and (spec.immovable or spec.encoded):
            raise PipelineError(
                f'cannot move the sample\'s "{key}". Decode it first; for polygons, read masks=True instead.'
            )
        if key != "image" and None in spec.shape[1:] and not (spec.layout or is_per_instance(spec)):
            raise PipelineError(f'cannot tell what the sample\'s "{key}", {spec}, is. Give it a layout or a shape.')
    return dict(sample)


def rows_of(value: Any, spec: Spec) -> Rows:
    return Masks.of(value).instances if spec.instance_masks else Rows.of(value)


def kept_rows(node: Node, key: str, keep: Node) -> Node:
    def select(_: Context, value: Any, flags: Any) -> Any:
        rows, kept = rows_of(value, node.spec), Rows.of(flags)
        quoted = key.replace("{", "{{").replace("}", "}}")
        reason, remedy = (
            f'it has {{}} boxes but {{}} rows of "{quoted}"',
            "Keep what is not per instance out of the dict",
        )
        refuse(rows.counts != kept.counts, reason, kept.counts, rows.counts, remedy=remedy)
        return (
            Masks(rows.where(kept.values), Masks.of(value).sizes)
            if node.spec.instance_masks
            else rows.where(kept.values).ragged()
        )

    return lazily(dataclasses.replace(node.spec, shape=(None, *node.spec.shape[1:])), select, node, keep)


def keeping(sample: Sample, keep: Node) -> Sample:
    """Drop instances from every field at once."""
    has_rows = {
        key for key, node in sample.items() if is_per_instance(node.spec) or (key == "labels" and node.spec.shape)
    }
    return {key: kept_rows(node, key, keep) if key in has_rows - {"image"} else node for key, node in sample.items()}


def move_rows(value: Any, spec: Spec, motion: Motion | Projection) -> Any:
    if spec.instance_masks:
        return Masks.of(value).moved(motion)
    if spec.keypoints:
        return move_keypoints(Rows.of(value), spec.keypoints, motion).ragged()
    return move_boxes(Rows.of(value), spec.boxes, motion)[0].ragged() if spec.boxes else value


def _placed(value: Any, spec: Spec, placement: Placement) -> Any:
    for motion in placement.motions:
        value = move_rows(value, spec, motion)
    return value


def _follow(node: Node, mover: PictureOp) -> Node:
    spec, placement = node.spec, placement_of(mover)
    if _has_coordinates(spec):
        shape = (spec.shape[0], *mover.outputs[0].spec.picture_shape()[:2]) if spec.instance_masks else spec.shape
        moved = dataclasses.replace(spec, shape=shape, dtype=np.dtype(np.uint8 if spec.instance_masks else np.float32))
        return lazily(moved, lambda _, value, placed: _placed(value, spec, placed), node, placement)
    return mover.followed_by(node, placement).outputs[0] if spec.layout else node


def _has_area(boxes: Node, mover: PictureOp) -> Node:
    def test(_: Context, batch: Any, placement: Placement) -> Any:
        rows, flags = Rows.of(batch), []
        for motion in placement.motions:
            rows, has_area = move_boxes(rows, boxes.spec.boxes, motion)  # type: ignore[arg-type]
            flags.append(has_area)
        return Rows(np.all(flags, axis=0), rows.counts).ragged()

    return batch_wide(Spec(np.dtype(np.bool_), (None,)), test, boxes, placement_of(mover))


def boxes_of(sample: Sample) -> Node | None:
    """Those that decide which instances stay."""
    return sample["boxes"] if "boxes" in sample else next((node for node in sample.values() if node.spec.boxes), None)


def apply_jointly(given: Mapping[str, Any], to_image: Callable[[Node], Any]) -> Sample:
    sample = check_sample(given)
    image = to_image(sample["image"])
    movers, origin = movers_behind(image, sample["image"]) if isinstance(image, Node) else ([], None)
    if origin is not sample["image"] and not (origin is not None and isinstance(origin.op, DecodeOp)):
        raise PipelineError('cannot keep annotations in step with what this does. Apply it to sample["image"] alone.')
    for mover in movers:
        boxes = boxes_of(sample)
        if not mover.is_projective and (stuck := [key for key, node in sample.items() if _has_coordinates(node.spec)]):
            raise PipelineError(
                f'bends the image, which the sample\'s "{stuck[0]}" cannot follow. A mask of classes can.'
            )
        sample = {key: node if key == "image" else _follow(node, mover) for key, node in sample.items()}
        sample = sample if boxes is None else keeping(sample, _has_area(boxes, mover))
    return sample | {"image": image}
