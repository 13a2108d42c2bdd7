"""`fn.mosaic`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.masks import Masks
from feedline.annotations.motion import Motion, move_boxes
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch
from feedline.core.random import Draws
from feedline.fn.blending import foursomes, patched
from feedline.graph.arguments import PerSample, whole_number
from feedline.graph.joint import boxes_of, check_sample, is_per_instance, is_sample, keeping, move_rows, rows_of
from feedline.graph.node import Node, mixing
from feedline.graph.params import Context, batch_wide, drawn, lazily
from feedline.graph.pictures import Axis, Warp, warped
from feedline.graph.placements import size_of
from feedline.graph.sequences import rows_a_sample
from feedline.graph.spec import PLACEMENT, Spec
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Size
from feedline.graph.tracing import operator

_BEFORE_THE_CENTRE = np.array([[1, 1], [0, 1], [1, 0], [0, 0]])  # for each quarter, in x and in y


class _Quarter(NamedTuple):
    samples: np.ndarray
    motion: Motion


def _lay_out(
    draws: Draws, sizes: np.ndarray, frame: np.ndarray, centre: np.ndarray, frames: np.ndarray
) -> tuple[_Quarter, ...]:
    centres = np.rint((centre[0, 0] + (centre[0, 1] - centre[0, 0]) * draws.uniform(2)) * frame)
    partners = np.take_along_axis(foursomes(draws, frames.item()), draws.uniform(4).argsort(axis=1), axis=1)
    after, scale = np.broadcast_to(frame, sizes.shape).astype(np.float64), np.ones_like(sizes)
    return tuple(
        _Quarter(samples, Motion(scale, sizes[samples] * before - centres, sizes[samples], after))
        for samples, before in zip(partners.T, _BEFORE_THE_CENTRE, strict=True)
    )


def _blank(image: Size, *, size: tuple[int, int], fill_values: PerSample[float]) -> Warp:
    return Warp(Axis(size[0], image.height), Axis(size[1]), fill=fill_values)


def _plan(_: Context, own: np.ndarray, quarters: tuple[_Quarter, ...]) -> np.ndarray:
    wrong, plan = np.zeros(len(own), np.bool_), np.zeros((len(own), len(quarters), 8))
    for patch, (samples, motion) in zip(plan.transpose(1, 0, 2), quarters, strict=True):
        wrong[samples] |= (own[samples] != motion.before).any(axis=1)
        patch[:, 0], patch[:, 2:4], patch[:, 4:6] = samples, -motion.shift[:, ::-1], motion.before[:, ::-1]
    refuse(wrong, "its mask is not the size of its image", remedy="Move them together")
    return plan


def _pasted(picture: Node, layout: Node, height: int, width: int, fill: Any) -> Node:
    plan = batch_wide(Spec(np.dtype(np.float64), (4, 8)), _plan, size_of(picture), layout)
    return staged(patched, warped(_blank, picture, size=(height, width), fill_values=fill), batch=picture, plan=plan)


def _gathered(node: Node, layout: Node, height: int, width: int) -> Node:
    spec = node.spec

    def gather(_: Context, value: Any, quarters: tuple[_Quarter, ...]) -> Any:
        value, parts = Masks.of(value) if spec.instance_masks else value, []
        for samples, motion in quarters:
            rows = rows_of(value, spec).of_samples(samples)
            parts.append(
                rows_of(
                    move_rows(
                        Masks(rows, value.sizes[samples]) if spec.instance_masks else rows.ragged(), spec, motion
                    ),
                    spec,
                )
            )
        return (
            Masks(Rows.joined(parts), np.tile([width, height], (len(parts[0].counts), 1)))
            if spec.instance_masks
            else Rows.joined(parts).ragged()
        )

    dtype = np.dtype(np.float32) if spec.boxes or spec.keypoints else spec.dtype
    return lazily(
        dataclasses.replace(
            spec, dtype=dtype, shape=(None, *((height, width) if spec.instance_masks else spec.shape[1:]))
        ),
        gather,
        node,
        layout,
    )


def _has_area(boxes: Node, layout: Node) -> Node:
    form = boxes.spec.boxes
    assert form is not None

    def test(_: Context, batch: Batch, quarters: tuple[_Quarter, ...]) -> Batch:
        found = [(Rows.of(batch).of_samples(samples), motion) for samples, motion in quarters]
        return Rows.joined([Rows(move_boxes(rows, form, motion)[1], rows.counts) for rows, motion in found]).ragged()

    return batch_wide(Spec(np.dtype(np.bool_), (None,)), test, boxes, layout)


@functools.partial(operator, takes_samples=True, by_frame=True)
def mosaic(
    sample: Any,
    *,
    size: int | Sequence[int],
    center: Sequence[float] = (0.25, 0.75),
    fill_values: Any = 0,
    seed: int | None = None,
) -> Any:
    """Set each sample and three others of its batch, unscaled, about a random point of a canvas of `size`.

    The point lies within the `center` range of each side. Resize the images first.
    """
    fields = check_sample(sample if is_sample(sample) else {"image": sample})
    height, width = (whole_number("size", length, 1) for length in np.broadcast_to(size, 2))
    if len(center) != 2 or not 0 <= center[0] <= center[1] <= 1:
        raise PipelineError(f"`center` must be a range within 0 to 1, not {center}.")
    layout = mixing(
        drawn(
            PLACEMENT, _lay_out, seed, size_of(fields["image"]), (width, height), center, rows_a_sample(fields["image"])
        )
    )
    mixed = {}
    for key, node in fields.items():
        if key == "image" or node.spec.layout:
            mixed[key] = _pasted(
                node, layout, height, width, fill_values if key == "image" else node.spec.mask_fill or 0
            )
        elif is_per_instance(node.spec) or (key == "labels" and node.spec.shape):
            mixed[key] = _gathered(node, layout, height, width)
        elif key == "labels":
            raise PipelineError("cannot give four pictures one label. Keep it out of the dict.")
        else:
            mixed[key] = node
    boxes = boxes_of(fields)
    mixed = mixed if boxes is None else keeping(mixed, _has_area(boxes, layout))
    return mixed if is_sample(sample) else mixed["image"]
