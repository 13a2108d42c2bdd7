"""Moving boxes and keypoints with their image. Pixel i covers [i, i + 1)."""

from typing import NamedTuple

import numpy as np

from feedline.annotations.instances import Rows

BOX_LAYOUTS = ("ltrb", "xywh", "cxcywh")


class BoxFormat(NamedTuple):
    layout: str
    relative: bool

    def __str__(self) -> str:
        return f"{'relative' if self.relative else 'pixel'} {self.layout}"


class KeypointFormat(NamedTuple):
    relative: bool
    mirrored: tuple[int, ...] = ()
    """For each keypoint, the one that takes its place in a mirror."""


class Motion(NamedTuple):
    """Output point p shows the input's `shift + scale * p`. Each field has a row of x and y for each sample."""

    scale: np.ndarray
    shift: np.ndarray
    before: np.ndarray  # the input's size
    after: np.ndarray

    def shown(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the part of the output that the input covers."""
        ends = -self.shift / self.scale, (self.before - self.shift) / self.scale
        return np.maximum(np.minimum(*ends), 0), np.minimum(np.maximum(*ends), self.after)

    def matrices(self) -> np.ndarray:
        matrices = np.zeros((len(self.scale), 3, 3))
        matrices[:, [0, 1], [0, 1]], matrices[:, :2, 2], matrices[:, 2, 2] = self.scale, self.shift, 1
        return matrices


def to_corners(boxes: np.ndarray, layout: str) -> np.ndarray:
    first, second = boxes[..., :2], boxes[..., 2:]
    if layout == "ltrb":
        return boxes
    return np.concatenate(
        [first, first + second] if layout == "xywh" else [first - second / 2, first + second / 2], axis=-1
    )


def from_corners(boxes: np.ndarray, layout: str) -> np.ndarray:
    first, second = boxes[..., :2], boxes[..., 2:]
    if layout == "ltrb":
        return boxes
    return np.concatenate([first if layout == "xywh" else (first + second) / 2, second - first], axis=-1)


def move_boxes(boxes: Rows, form: BoxFormat, motion: Motion) -> tuple[Rows, np.ndarray]:
    """The boxes, clipped to what is shown, and which of them still have an area."""
    owners = boxes.owners
    scale, shift, before, after, low, high = (values[owners, np.newaxis] for values in (*motion, *motion.shown()))
    corners = to_corners(boxes.values.astype(np.float64), form.layout).reshape(-1, 2, 2)
    is_proper = (corners[:, 1] > corners[:, 0]).all(axis=1)
    corners = np.sort(((corners * before if form.relative else corners) - shift) / scale, axis=1)
    corners = np.minimum(np.maximum(corners, low), high)
    has_area = is_proper & (corners[:, 1] - corners[:, 0] > 1e-3).all(axis=1)  # more than rounding leaves at an edge
    corners = corners / after if form.relative else corners
    return Rows(from_corners(corners.reshape(-1, 4), form.layout).astype(np.float32), boxes.counts), has_area


def move_keypoints(keypoints: Rows, form: KeypointFormat, motion: Motion) -> Rows:
    """Rows are points × (x, y) or (x, y, visibility). Of the latter, one that leaves the picture becomes zeros."""
    owners, values = keypoints.owners, keypoints.values.astype(np.float32)
    scale, shift, before, after, low, high = (each[owners, np.newaxis] for each in (*motion, *motion.shown()))
    points = ((values[..., :2] * before if form.relative else values[..., :2]) - shift) / scale
    values[..., :2] = points / after if form.relative else points
    if values.shape[-1] == 3:
        values[(values[..., 2] <= 0) | ((points < low - 1e-3) | (points > high + 1e-3)).any(axis=-1)] = 0
    if form.mirrored:
        in_mirror = scale.prod(axis=(1, 2)) < 0
        values[in_mirror] = values[in_mirror][:, form.mirrored]
    return Rows(values, keypoints.counts)
