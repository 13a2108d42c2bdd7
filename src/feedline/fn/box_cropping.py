"""`fn.random_bbox_crop`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.motion import BoxFormat, from_corners, to_corners
from feedline.core.errors import PipelineError, refuse
from feedline.core.jit import brief_kernel, inline
from feedline.core.ragged import Batch
from feedline.core.random import Draws, Stream, random_unit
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


class _Rules(NamedTuple):
    least_scale: float
    most_scale: float
    least_ratio: float
    most_ratio: float
    attempts: int
    total_attempts: int
    allow_no_crop: bool
    all_boxes: bool
    by_overlap: bool
    prune_below: float  # negative: by the centre instead
    fixed_shape: bool


@inline
def _shared_area(boxes: np.ndarray, box: int, window: tuple[float, float, float, float]) -> tuple[float, float]:
    """With the window, and the box's own."""
    across = min(boxes[box, 2], window[2]) - max(boxes[box, 0], window[0])
    down = min(boxes[box, 3], window[3]) - max(boxes[box, 1], window[1])
    return max(across, 0.0) * max(down, 0.0), (boxes[box, 2] - boxes[box, 0]) * (boxes[box, 3] - boxes[box, 1])


@inline
def _stays(boxes: np.ndarray, box: int, window: tuple[float, float, float, float], rules: _Rules) -> bool:
    if rules.prune_below >= 0:
        shared, own = _shared_area(boxes, box, window)
        return shared > 0 and shared >= rules.prune_below * own
    x, y = (boxes[box, 0] + boxes[box, 2]) / 2, (boxes[box, 1] + boxes[box, 3]) / 2
    return window[0] <= x < window[2] and window[1] <= y < window[3]


@inline
def _score(boxes: np.ndarray, first: int, end: int, window: tuple[float, float, float, float], rules: _Rules) -> float:
    """-1 if the window keeps no box."""
    lowest, highest, keeps_one = 1.0, 0.0, False
    for box in range(first, end):
        shared, own = _shared_area(boxes, box, window)
        whole = own if rules.by_overlap else own + (window[2] - window[0]) * (window[3] - window[1]) - shared
        score = shared / whole if shared > 0 else 0.0
        lowest, highest, keeps_one = (
            min(lowest, score),
            max(highest, score),
            keeps_one or _stays(boxes, box, window, rules),
        )
    return 1.0 if first == end else -1.0 if not keeps_one else lowest if rules.all_boxes else highest


@inline
def _candidate(
    source: Stream, position: int, draw: int, shapes: np.ndarray, row: int, rules: _Rules
) -> tuple[float, float, float, float]:
    """Empty if its ratio is wrong. A row of `shapes` is the image's width and height, then any fixed window's."""
    across, down, spread = shapes[row, 0], shapes[row, 1], rules.most_scale - rules.least_scale
    if rules.fixed_shape:
        spare_x, spare_y = across - shapes[row, 2], down - shapes[row, 3]
        left = min(spare_x, 0.0) + np.floor((abs(spare_x) + 1) * random_unit(source, position, draw))
        top = min(spare_y, 0.0) + np.floor((abs(spare_y) + 1) * random_unit(source, position, draw + 1))
        return left / across, top / down, (left + shapes[row, 2]) / across, (top + shapes[row, 3]) / down
    width = rules.least_scale + spread * random_unit(source, position, draw)
    height = rules.least_scale + spread * random_unit(source, position, draw + 1)
    if rules.least_ratio == rules.most_ratio:  # no draw would ever hit it
        longest, ratio = max(width, height), rules.most_ratio * down / across
        width, height = longest * min(ratio, 1.0), longest / max(ratio, 1.0)
    elif not rules.least_ratio * height * down <= width * across <= rules.most_ratio * height * down:
        return 0.0, 0.0, 0.0, 0.0
    left, top = (
        (1 - width) * random_unit(source, position, draw + 2),
        (1 - height) * random_unit(source, position, draw + 3),
    )
    return left, top, left + width, top + height


@brief_kernel
def _choose(
    source: Stream,
    positions: np.ndarray,
    rules: _Rules,
    thresholds: np.ndarray,
    shapes: np.ndarray,
    boxes: Rows,
    windows: np.ndarray,
    keep: np.ndarray,
) -> None:
    end = 0
    for row in range(len(positions)):
        first, end = end, end + boxes.counts[row]
        best, best_score, is_whole, threshold = (0.0, 0.0, 1.0, 1.0), -1.0, True, 0.0
        for attempt in range(rules.total_attempts):
            if attempt % rules.attempts == 0:
                option = int(
                    (len(thresholds) + rules.allow_no_crop) * random_unit(source, positions[row], 5 * attempt + 4)
                )
                if option == len(thresholds):
                    best, is_whole = (0.0, 0.0, 1.0, 1.0), True
                    break
                threshold = thresholds[option]
            window = _candidate(source, positions[row], 5 * attempt, shapes, row, rules)
            score = (
                _score(boxes.values, first, end, window, rules)
                if window[2] > window[0] and window[3] > window[1]
                else -1.0
            )
            if score >= threshold or score > best_score:
                best, best_score, is_whole = window, score, False
            if score >= threshold:
                break
        windows[row, 0], windows[row, 1], windows[row, 2], windows[row, 3] = best
        for box in range(first, end):
            keep[box] = is_whole or _stays(boxes.values, box, best, rules)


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
    if (
        not len(levels)
        or not 0 <= levels.min() <= levels.max() <= 1
        or (crop_shape is not None and input_shape is None)
    ):
        raise PipelineError("`thresholds` must be from 0 to 1, and `crop_shape` needs `input_shape`.")
    total = (
        _MOST_ATTEMPTS
        if total_num_attempts == -1
        else min(whole_number("total_num_attempts", total_num_attempts, 1), _MOST_ATTEMPTS)
    )
    rules = _Rules(
        *_pair("scaling", scaling or (1, 1)),
        *_pair("aspect_ratio", aspect_ratio or (1, 1)),
        attempts=whole_number("num_attempts", num_attempts, 1),
        total_attempts=total,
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

    def choose(draws: Draws, batch: Batch, *sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, Rows, np.ndarray]:
        rows, shapes = box_rows(batch, relative=True), np.ones((len(batch), 4))
        for place, size in enumerate(sizes):
            shapes[:, 2 * place : 2 * place + 2] = size[:, :2][:, :: 1 if shape_layout == "WH" else -1]
        refuse(~(shapes >= 1).all(axis=1), "`input_shape` and `crop_shape` must be 1 or more")
        corners = Rows(to_corners(rows.values, layout).astype(np.float64).clip(0, 1), np.ascontiguousarray(rows.counts))
        windows, keep = np.empty((len(batch), 4)), np.empty(len(corners.values), np.bool_)
        _choose(draws.stream, draws.positions, rules, levels, shapes, corners, windows, keep)
        return windows, shapes[:, :2] if rules.fixed_shape else np.ones(2), corners, keep

    def inside(_: Any, choice: Any) -> Any:
        windows, _, corners, keep = choice
        rows = corners.where(keep)
        start, extent = np.tile(windows[rows.owners, :2], 2), np.tile((windows[:, 2:] - windows[:, :2])[rows.owners], 2)
        return Rows(
            from_corners(((rows.values - start) / extent).clip(0, 1), layout).astype(_FLOAT32), rows.counts
        ).ragged()

    choice = drawn(
        PLACEMENT, choose, seed, bboxes, *(shape for shape in (input_shape, crop_shape) if shape is not None)
    )
    pair = Spec(_FLOAT32, (2,))
    anchor = batch_wide(pair, lambda _, made: (made[0][:, :2] * made[1]).astype(_FLOAT32), choice)
    shape = batch_wide(pair, lambda _, made: ((made[0][:, 2:] - made[0][:, :2]) * made[1]).astype(_FLOAT32), choice)
    keep = batch_wide(Spec(np.dtype(np.bool_), (None,)), lambda _, made: Rows(made[3], made[2].counts).ragged(), choice)
    if sample is not None:
        relative, policy = (
            not rules.fixed_shape,
            "pad" if rules.fixed_shape or rules.most_scale > 1 else "trim_to_shape",
        )
        return slice(
            cast(Node, keeping(sample, keep)),
            anchor,
            shape,
            normalized_anchor=relative,
            normalized_shape=relative,
            out_of_bounds_policy=policy,
        )
    outputs = [anchor, shape, batch_wide(Spec(_FLOAT32, (None, 4), boxes=BoxFormat(layout, True)), inside, choice)]
    outputs += [] if labels is None else [kept_rows(labels, "labels", keep)]
    if output_bbox_indices:
        outputs.append(batch_wide(Spec(np.dtype(np.int32), (None,)), _kept_places, keep))
    return tuple(outputs)


def _kept_places(_: Any, flags: Batch) -> Batch:
    rows = Rows.of(flags)
    return (
        Rows((np.arange(len(rows.values)) - rows.starts[rows.owners]).astype(np.int32), rows.counts)
        .where(rows.values)
        .ragged()
    )
