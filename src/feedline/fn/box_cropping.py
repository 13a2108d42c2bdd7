"""`fn.random_bbox_crop`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from feedline.annotations.crop_windows import Rules, choose_windows
from feedline.annotations.instances import Rows
from feedline.annotations.motion import BoxFormat, from_corners, to_corners
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch, Ragged
from feedline.core.random import Draws
from feedline.fn.annotating import box_convert, box_rows, relative_boxes
from feedline.fn.slicing import slice
from feedline.graph.arguments import PerSample, at_most_one, one_of_these, whole_number
from feedline.graph.joint import boxes_of, check_sample, is_sample, keeping, kept_rows
from feedline.graph.node import Node
from feedline.graph.params import batch_wide, drawn
from feedline.graph.spec import PLACEMENT, Spec
from feedline.graph.tracing import operator

_MOST_ATTEMPTS = 10_000
_LAYOUTS = {"xyXY": "ltrb", "xyWH": "xywh"}
_FLOAT32 = np.dtype(np.float32)
_PAIR = Spec(_FLOAT32, (2,))


class _Choice(NamedTuple):
    """A window for each sample, and which boxes stay in it."""

    windows: np.ndarray  # this and the boxes are relative ltrb
    units: np.ndarray  # of the anchor and the shape that the caller gets
    boxes: Rows
    keep: np.ndarray

    def anchors(self) -> np.ndarray:
        return (self.windows[:, :2] * self.units).astype(_FLOAT32)

    def shapes(self) -> np.ndarray:
        return ((self.windows[:, 2:] - self.windows[:, :2]) * self.units).astype(_FLOAT32)

    def flags(self) -> Ragged:
        return Rows(self.keep, self.boxes.counts).ragged()

    def kept_places(self) -> Ragged:
        places = np.arange(len(self.keep)) - self.boxes.starts[self.boxes.owners]
        return Rows(places.astype(np.int32), self.boxes.counts).where(self.keep).ragged()

    def kept_boxes(self, layout: str) -> Ragged:
        rows = self.boxes.where(self.keep)
        start, end = (np.tile(corner[rows.owners], 2) for corner in np.hsplit(self.windows, 2))
        inside = ((rows.values - start) / (end - start)).clip(0, 1)
        return Rows(from_corners(inside, layout).astype(_FLOAT32), rows.counts).ragged()


def _pair(name: str, values: Sequence[float]) -> tuple[float, float]:
    if len(values) != 2 or not 0 <= values[0] <= values[1] < np.inf or values[1] == 0:
        raise PipelineError(f"`{name}` must be a range of two numbers from 0, lowest first, not {values}.")
    return float(values[0]), float(values[1])


def _count_outputs(arguments: dict[str, Any]) -> int:
    return 3 + (arguments.get("labels") is not None) + bool(arguments.get("output_bbox_indices"))


@functools.partial(operator, hints=["quiet"], outputs=_count_outputs, takes_samples=True, by_frame=True)
def random_bbox_crop(
    bboxes: Any,
    labels: Node | None = None,
    *,
    thresholds: Sequence[float] = (0.0,),
    threshold_type: str = "iou",
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    scaling: Sequence[float] | None = None,
    aspect_ratio: Sequence[float] | None = None,
    num_attempts: int = 1,
    total_num_attempts: int = -1,
    bbox_layout: str | None = None,
    ltrb: bool | None = None,
    input_shape: PerSample[Sequence[int]] = None,
    crop_shape: PerSample[Sequence[int]] = None,
    shape_layout: str = "WH",
    bbox_prune_threshold: float | None = None,
    output_bbox_indices: bool = False,
    seed: int | None = None,
) -> Any:
    """SSD's crop, of relative boxes: gives the window's anchor and shape, then the boxes in it, and their labels.

    Given a sample as a dict, it crops that instead. When the attempts run out (at most 10,000), the best window that
    kept a box is used, or else the whole image.
    """
    at_most_one(bbox_layout=bbox_layout, ltrb=ltrb)
    at_most_one(crop_shape=crop_shape, scaling=scaling or aspect_ratio)
    one_of_these("bbox_layout", bbox_layout, None, *_LAYOUTS)
    one_of_these("threshold_type", threshold_type, "iou", "overlap")
    one_of_these("shape_layout", shape_layout, "WH", "HW")
    levels = np.array(thresholds, np.float64, ndmin=1)
    if not len(levels) or not 0 <= levels.min() <= levels.max() <= 1:
        raise PipelineError(f"`thresholds` must be from 0 to 1, not {thresholds}.")
    if crop_shape is not None and input_shape is None:
        raise PipelineError("`crop_shape` needs `input_shape`.")
    if bbox_prune_threshold is not None and not 0 <= bbox_prune_threshold <= 1:
        raise PipelineError(f"`bbox_prune_threshold` must be from 0 to 1, not {bbox_prune_threshold}.")
    total = _MOST_ATTEMPTS if total_num_attempts == -1 else whole_number("total_num_attempts", total_num_attempts, 1)
    rules = Rules(
        *_pair("scaling", scaling or (1, 1)),
        *_pair("aspect_ratio", aspect_ratio or (1, 1)),
        attempts=whole_number("num_attempts", num_attempts, 1),
        total_attempts=min(total, _MOST_ATTEMPTS),
        allow_no_crop=bool(allow_no_crop),
        all_boxes=bool(all_boxes_above_threshold),
        by_overlap=threshold_type == "overlap",
        prune_below=-1.0 if bbox_prune_threshold is None else float(bbox_prune_threshold),
        fixed_shape=crop_shape is not None,
    )
    sample = check_sample(bboxes) if is_sample(bboxes) else None
    if sample is not None:
        if (own := boxes_of(sample)) is None or labels is not None or output_bbox_indices:
            raise PipelineError('a sample needs "boxes", and has its labels in it.')
        bboxes = box_convert(own, format="ltrb", relative=True, image=sample["image"])
    layout = relative_boxes(
        bboxes, _LAYOUTS.get(bbox_layout or "") if ltrb is None else "ltrb" if ltrb else "xywh", "ltrb"
    )

    def choose(draws: Draws, batch: Batch, *sizes: np.ndarray) -> _Choice:
        rows, shapes = box_rows(batch, relative=True), np.ones((len(batch), 4))
        for place, size in enumerate(sizes):
            shapes[:, 2 * place : 2 * place + 2] = size[:, :2][:, :: 1 if shape_layout == "WH" else -1]
        refuse(~(shapes >= 1).all(axis=1), "`input_shape` and `crop_shape` must be 1 or more")
        corners = Rows(to_corners(rows.values, layout).astype(np.float64).clip(0, 1), np.ascontiguousarray(rows.counts))
        windows, keep = np.empty((len(batch), 4)), np.empty(len(corners.values), np.bool_)
        choose_windows(draws.stream, draws.positions, rules, levels, shapes, corners, windows, keep)
        return _Choice(windows, shapes[:, :2] if rules.fixed_shape else np.ones(2), corners, keep)

    choice = drawn(PLACEMENT, choose, seed, bboxes, *(each for each in (input_shape, crop_shape) if each is not None))

    def part(spec: Spec, method: Callable[..., Batch], *arguments: Any) -> Node:
        return batch_wide(spec, lambda _, made: method(made, *arguments), choice)

    anchor, shape = part(_PAIR, _Choice.anchors), part(_PAIR, _Choice.shapes)
    keep = part(Spec(np.dtype(np.bool_), (None,)), _Choice.flags)
    if sample is not None:
        units: Any = dict.fromkeys(("normalized_anchor", "normalized_shape"), not rules.fixed_shape)
        policy = "pad" if rules.fixed_shape or rules.most_scale > 1 else "trim_to_shape"
        return slice(cast(Node, keeping(sample, keep)), anchor, shape, out_of_bounds_policy=policy, **units)
    inside = part(Spec(_FLOAT32, (None, 4), boxes=BoxFormat(layout, True)), _Choice.kept_boxes, layout)
    outputs = [anchor, shape, inside] + ([] if labels is None else [kept_rows(labels, "labels", keep)])
    if output_bbox_indices:
        outputs.append(part(Spec(np.dtype(np.int32), (None,)), _Choice.kept_places))
    return tuple(outputs)
