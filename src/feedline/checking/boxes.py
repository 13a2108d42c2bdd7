"""What is wrong with a batch's boxes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.motion import to_corners
from feedline.checking.report import Fault, Kind, Note
from feedline.core.errors import BadSamples
from feedline.core.ragged import Ragged
from feedline.fn.annotating import box_rows

_SLACK = 1.0
"""Pixels by which a box may pass the edge unremarked."""


def _are_refused(relative: np.ndarray) -> np.ndarray:
    """By the operators that take relative boxes."""
    refused = np.zeros(len(relative), np.bool_)
    try:
        box_rows(relative[:, np.newaxis], relative=True)
    except BadSamples as bad:
        refused[list(bad.reasons)] = True
    return refused


def _repeats(rows: Rows, labels: np.ndarray) -> np.ndarray:
    repeats = np.ones(len(rows.values), np.bool_)
    repeats[np.unique(np.column_stack([rows.owners, rows.values, labels]), axis=0, return_index=True)[1]] = False
    return repeats


def box_findings(
    boxes: Ragged, labels: Ragged | None, layout: str | None, sizes: np.ndarray
) -> Iterator[tuple[int, Kind, str]]:
    """A row, a kind and a detail for each. `layout` is as in `Dataset`, and `sizes` has rows of width and height."""
    rows = Rows.of(boxes)
    yield from ((row, Note.NO_BOXES, "") for row in np.flatnonzero(rows.counts == 0).tolist())
    owners, values = rows.owners, rows.values.astype(np.float64)
    extents = np.tile(sizes[owners], 2)
    # A database does not say: Caffe's SSD has corners from 0 to 1, and rocAL has COCO's boxes.
    in_pixels = (
        np.bincount(owners, (np.abs(values) > 2).any(axis=1), len(sizes))
        if layout is None
        else np.full(len(sizes), layout == "xywh")
    )
    with np.errstate(all="ignore"):
        corners = np.where(in_pixels[owners, np.newaxis], to_corners(values, "xywh"), values * extents)
        is_finite, relative = np.isfinite(corners).all(axis=1), (corners / extents).astype(np.float32)
    near, far, size = corners[:, :2], corners[:, 2:], sizes[owners]
    is_labelled = labels is not None and np.array_equal(labels.shapes[:, 0], rows.counts)
    tests: list[tuple[Kind, str, Any]] = [
        (Fault.BAD_BOX, "is not finite", ~is_finite),
        (Fault.BAD_BOX, "is inside out", (far < near).any(axis=1)),
        (Fault.BAD_BOX, "has no area", (far == near).any(axis=1)),
        (Fault.BAD_BOX, "lies outside its {}×{} pixels", ((far <= 0) | (near >= size)).any(axis=1)),
        (Fault.BAD_BOX, "reaches far past its {}×{} pixels", _are_refused(relative)),
        (Note.BOX_OVERHANGS, "in {}×{} pixels", ((near < -_SLACK) | (far > size + _SLACK)).any(axis=1)),
        (Note.BOX_REPEATED, "again", _repeats(rows, labels.values if labels and is_labelled else owners)),
    ]
    failed = np.array([holds for _, _, holds in tests])
    for number in np.flatnonzero(failed.any(axis=0)).tolist():
        kind, text, _ = tests[failed[:, number].argmax()]
        stored = ", ".join(f"{value:g}" for value in values[number])
        yield int(owners[number]), kind, f"[{stored}] {text.format(*size[number])}"
