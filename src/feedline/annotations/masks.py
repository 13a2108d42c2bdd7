"""Instance masks that are drawn only once, at the end: moving them just composes maps of rows and columns.

Bounds: a map's entries are checked against the patch before it is read.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.motion import Motion, Projection, inverted, projected
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, refuse
from feedline.core.jit import kernel
from feedline.core.memory import address_of, clear_bytes, copy_bytes, load_u8, store_8
from feedline.core.ragged import Batch, Ragged

MAX_MASK_BYTES = 1 << 33
"""Of one sample's masks."""
_NOWHERE = -1


class Patch(NamedTuple):
    """The part of a mask outside which it is 0."""

    pixels: np.ndarray
    top: int = 0
    left: int = 0


class _View(NamedTuple):
    """For each row and column of the picture as it is now, the one of the original that it shows."""

    rows: np.ndarray
    columns: np.ndarray


class _Instance(NamedTuple):
    draw: Callable[[], Patch]
    view: _View


@kernel
def _paint(
    patch: int, height: int, width: int, top: int, left: int, rows: np.ndarray, columns: np.ndarray, target: int
) -> None:
    first, last = len(columns), 0
    for x in range(len(columns)):
        if columns[x] != _NOWHERE and 0 <= columns[x] - left < width:
            first, last = min(first, x), x + 1
    for y in range(len(rows)):
        line = target + y * len(columns)
        if rows[y] == _NOWHERE or not 0 <= rows[y] - top < height:
            clear_bytes(line, len(columns))
        elif y > 0 and rows[y] == rows[y - 1]:
            copy_bytes(line, line - len(columns), len(columns))
        else:
            clear_bytes(line, len(columns))
            source = patch + (rows[y] - top) * width - left
            for x in range(first, last):  # a map runs one way, so all between its ends is inside too
                store_8(line + x, load_u8(source + columns[np.uint64(x)]))


@kernel
def _project(source: np.ndarray, matrix: np.ndarray, target: np.ndarray) -> None:
    for y in range(target.shape[0]):
        for x in range(target.shape[1]):
            depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
            column = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]) / depth
            row = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]) / depth
            is_inside = 0 <= column < source.shape[1] and 0 <= row < source.shape[0]
            target[y, x] = source[int(row), int(column)] if is_inside else 0


def _shown_run(places: np.ndarray, start: int, length: int) -> tuple[int, int]:
    (inside,) = ((places >= max(start, 0)) & (places < start + length)).nonzero()
    return (int(inside[0]), int(inside[-1]) + 1) if len(inside) else (0, 0)


def _shifting(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def _projected(
    instance: _Instance, backward: np.ndarray, forward: np.ndarray, side: np.ndarray, size: np.ndarray
) -> Patch:
    (pixels, top, left), (rows, columns) = instance.draw(), instance.view
    (y0, y1), (x0, x1) = _shown_run(rows, top, pixels.shape[0]), _shown_run(columns, left, pixels.shape[1])
    shown = np.empty((y1 - y0, x1 - x0), np.uint8)
    _paint(
        address_of(pixels), pixels.shape[0], pixels.shape[1], top, left, rows[y0:y1], columns[x0:x1], address_of(shown)
    )
    corners = projected(np.array([[x0, y0], [x1, y0], [x0, y1], [x1, y1]], np.float64), forward, side)
    xs, ys = np.minimum(np.maximum(corners, 0), size).T.tolist()
    if math.isnan(sum(xs + ys)):
        xs, ys = [0, size[0]], [0, size[1]]
    x, y = math.floor(min(xs)), math.floor(min(ys))
    patch = Patch(np.empty((math.ceil(max(ys)) - y, math.ceil(max(xs)) - x), np.uint8), y, x)
    _project(shown, _shifting(-x0, -y0) @ backward @ _shifting(x + 0.5, y + 0.5), patch.pixels)
    return patch


def _moved_map(old: np.ndarray, scale: float, shift: float, length: float) -> np.ndarray:
    """Centres are summed from the low end, as for a mask of classes: Pillow's rounding decides the ties."""
    steps = np.full(int(length), abs(scale))
    steps[0] = shift + min(scale * length, 0.0) + 0.5 * abs(scale)
    places = np.floor(steps.cumsum()[:: 1 if scale > 0 else -1]).astype(np.int64)
    return np.where((places >= 0) & (places < len(old)), old.take(places, mode="clip"), _NOWHERE)


class Masks:
    def __init__(self, instances: Rows, sizes: np.ndarray) -> None:
        """`instances` holds objects, and `sizes` has a row of width and height for each sample."""
        self.instances, self.sizes = instances, sizes

    @classmethod
    def drawn_by(cls, drawers: Sequence[Sequence[Callable[[], Patch]]], sizes: np.ndarray) -> "Masks":
        """A drawer raises `ValueError` if its annotation is bad."""
        views = [_View(np.arange(height), np.arange(width)) for width, height in sizes.tolist()]
        found = [_Instance(draw, view) for sample, view in zip(drawers, views, strict=True) for draw in sample]
        return cls(Rows(np.fromiter(found, object, len(found)), np.array([*map(len, drawers)])), sizes)

    @classmethod
    def of(cls, batch: "Masks | Batch") -> "Masks":
        if isinstance(batch, Masks):
            return batch
        drawers = [
            [lambda mask=mask: Patch(np.ascontiguousarray(mask).view(np.uint8)) for mask in sample] for sample in batch
        ]
        return cls.drawn_by(drawers, np.array([sample.shape[:0:-1] for sample in batch]))

    def moved(self, motion: Motion | Projection) -> "Masks":
        wrong = (self.sizes != motion.before).any(axis=1) & (self.instances.counts > 0)
        refuse(
            wrong,
            "its masks are {}×{}, but its image is {}×{}",
            *self.sizes.T,
            *motion.before.T,
            remedy="Move them together",
        )
        if isinstance(motion, Projection):
            drawers: list[list[Callable[[], Patch]]] = [[] for _ in self.sizes]
            ways = list(zip(motion.backward, inverted(motion.backward), motion.side(), motion.after, strict=True))
            for owner, instance in zip(self.instances.owners.tolist(), self.instances.values, strict=True):
                drawers[owner].append(functools.partial(_projected, instance, *ways[owner]))
            return Masks.drawn_by(drawers, motion.after.astype(np.int64))
        if motion.steps:
            return functools.reduce(Masks.moved, motion.steps, self)
        views: dict[tuple[int, int], _View] = {}
        moved = np.empty_like(self.instances.values)
        for number, (owner, (draw, old)) in enumerate(
            zip(self.instances.owners.tolist(), self.instances.values, strict=True)
        ):
            if (owner, id(old)) not in views:
                across, down = zip(motion.scale[owner], motion.shift[owner], motion.after[owner], strict=True)
                views[owner, id(old)] = _View(_moved_map(old.rows, *down), _moved_map(old.columns, *across))
            moved[number] = _Instance(draw, views[owner, id(old)])
        return Masks(Rows(moved, self.instances.counts), motion.after.astype(np.int64))

    def to_ragged(self, pool: BufferPool) -> Ragged:
        shapes = np.column_stack([self.instances.counts, self.sizes[:, ::-1]])
        sizes = shapes.prod(axis=1)
        refuse(sizes > MAX_MASK_BYTES, f"its masks would take {{}} bytes, past the limit of {MAX_MASK_BYTES:,}", sizes)
        masks = Ragged(pool.take((int(sizes.sum()),)), shapes)
        target = address_of(masks.values)
        for owner, (draw, (rows, columns)) in zip(self.instances.owners.tolist(), self.instances.values, strict=True):
            try:
                pixels, top, left = draw()
            except ValueError as error:
                raise BadSamples({owner: f"one of its masks is bad: {error}"}, "Repair the annotation") from None
            _paint(address_of(pixels), pixels.shape[0], pixels.shape[1], top, left, rows, columns, target)
            target += len(rows) * len(columns)
        return masks
