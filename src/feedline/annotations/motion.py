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
    steps: tuple["Motion", ...] = ()
    """If it is several in turn. Masks take those one by one, so as to round as their image does."""

    def then(self, other: "Motion") -> "Motion":
        steps, shift = (*(self.steps or [self]), other), self.shift + self.scale * other.shift
        return Motion(self.scale * other.scale, shift, self.before, other.after, steps)

    def shown(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the part of the output that the input covers."""
        ends = -self.shift / self.scale, (self.before - self.shift) / self.scale
        return np.maximum(np.minimum(*ends), 0), np.minimum(np.maximum(*ends), self.after)

    def matrices(self) -> np.ndarray:
        matrices = np.zeros((len(self.scale), 3, 3))
        matrices[:, [0, 1], [0, 1]], matrices[:, :2, 2], matrices[:, 2, 2] = self.scale, self.shift, 1
        return matrices

    def mirrors(self) -> np.ndarray:
        return self.scale.prod(axis=1) < 0

    def forward(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Where these rows of input points, each row of the sample that owns it, show."""
        return (points - self.shift[owners, np.newaxis]) / self.scale[owners, np.newaxis]


def inverted(matrices: np.ndarray) -> np.ndarray:
    """Of 3×3 matrices. A singular one gives NaN."""
    is_proper = np.abs(np.linalg.det(np.nan_to_num(matrices))) > 1e-30
    proper = np.where(is_proper[:, np.newaxis, np.newaxis], matrices, np.eye(3))
    return np.where(is_proper[:, np.newaxis, np.newaxis], np.linalg.inv(proper), np.nan)


class Projection(NamedTuple):
    """As `Motion`, for any 3×3 matrices from the output's (x, y, 1) to the input's."""

    backward: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def shown(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(self.after), self.after

    def matrices(self) -> np.ndarray:
        return self.backward

    def side(self) -> np.ndarray:
        """Of the horizon, on which the middle of the output lies."""
        return np.sign((self.backward[:, 2, :2] * self.after / 2).sum(axis=1) + self.backward[:, 2, 2])

    def mirrors(self) -> np.ndarray:
        return np.linalg.det(self.backward) * self.side() < 0

    def forward(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return projected(
            points, inverted(self.backward)[owners, np.newaxis], self.side()[owners, np.newaxis, np.newaxis]
        )


def projected(points: np.ndarray, matrices: np.ndarray, side: np.ndarray) -> np.ndarray:
    """A point that is not on this `side` of the horizon shows nowhere: it becomes NaN."""
    moved = (matrices[..., :2] @ points[..., np.newaxis])[..., 0] + matrices[..., 2]
    depths = moved[..., 2:]
    return moved[..., :2] / np.where(depths * side > 0, depths, np.nan)


def bounds_after(corners: np.ndarray, owners: np.ndarray, motion: Motion | Projection) -> np.ndarray:
    """From the near and far corners of upright rectangles to those of the ones about them, clipped to what is shown."""
    moved = motion.forward(corners.reshape(-1, 4)[:, [[0, 1], [2, 1], [0, 3], [2, 3]]], owners)
    low, high = (ends[owners, np.newaxis] for ends in motion.shown())
    return np.minimum(np.maximum(np.stack([moved.min(axis=1), moved.max(axis=1)], axis=1), low), high)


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


def move_boxes(boxes: Rows, form: BoxFormat, motion: Motion | Projection) -> tuple[Rows, np.ndarray]:
    """The boxes, clipped to what is shown, and which of them still have an area."""
    owners = boxes.owners
    before, after = motion.before[owners, np.newaxis], motion.after[owners, np.newaxis]
    corners = to_corners(boxes.values.astype(np.float64), form.layout).reshape(-1, 2, 2)
    is_proper = (corners[:, 1] > corners[:, 0]).all(axis=1)
    corners = bounds_after(np.clip(corners * before if form.relative else corners, 0, before), owners, motion)
    has_area = is_proper & (corners[:, 1] - corners[:, 0] > 1e-3).all(axis=1)  # more than rounding leaves at an edge
    corners = corners / after if form.relative else corners
    return Rows(from_corners(corners.reshape(-1, 4), form.layout).astype(np.float32), boxes.counts), has_area


def move_keypoints(keypoints: Rows, form: KeypointFormat, motion: Motion | Projection) -> Rows:
    """Rows are points × (x, y) or (x, y, visibility). Of the latter, one that leaves the picture becomes zeros."""
    owners, values = keypoints.owners, keypoints.values.astype(np.float32)
    before, after, low, high = (each[owners, np.newaxis] for each in (motion.before, motion.after, *motion.shown()))
    points = motion.forward(values[..., :2] * before if form.relative else values[..., :2], owners)
    values[..., :2] = points / after if form.relative else points
    if values.shape[-1] == 3:
        values[(values[..., 2] <= 0) | ~((points >= low - 1e-3) & (points <= high + 1e-3)).all(axis=-1)] = 0
    if form.mirrored:
        in_mirror = motion.mirrors()[owners]
        values[in_mirror] = values[in_mirror][:, form.mirrored]
    return Rows(values, keypoints.counts)
