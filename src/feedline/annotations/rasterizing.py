"""COCO's polygons and run lengths to pixels, the same ones that pycocotools gives.

Bounds: a crossing is marked only inside the patch, which has a spare row for those below it.
"""

import math
from typing import Any

import numpy as np

from feedline.annotations.masks import Patch
from feedline.core.jit import brief_kernel, inline
from feedline.core.lanes import load_u8x32, store
from feedline.core.memory import address_of, clear_bytes, load_u8, store_8

_FINE = 5  # an outline is traced on a grid this much finer than the pixels
_FARTHEST = 1e6


@inline
def _trace(points: np.ndarray, height: int, top: int, left: int, rows: int, columns: int, marks: int) -> None:
    """Toggle the pixel below each place where the outline crosses the middle of a column."""
    corners = len(points) // 2
    previous_x, previous_y = int(_FINE * points[0] + 0.5), int(_FINE * points[1] + 0.5)
    for corner in range(corners):
        following = 2 * ((corner + 1) % corners)
        x0, y0 = int(_FINE * points[2 * corner] + 0.5), int(_FINE * points[2 * corner + 1] + 0.5)
        x1, y1 = int(_FINE * points[following] + 0.5), int(_FINE * points[following + 1] + 0.5)
        is_flat, steps = abs(x1 - x0) >= abs(y1 - y0), max(abs(x1 - x0), abs(y1 - y0))
        backwards = x0 > x1 if is_flat else y0 > y1  # an edge is rounded from its lower end, whichever way it is walked
        if backwards:
            x0, y0, x1, y1 = x1, y1, x0, y0
        slope = (y1 - y0 if is_flat else x1 - x0) / max(steps, 1)
        for step in range(steps + 1):
            along = steps - step if backwards else step
            x = x0 + along if is_flat else int(x0 + slope * along + 0.5)
            y = int(y0 + slope * along + 0.5) if is_flat else y0 + along
            fine_column = x if x < previous_x else x - 1
            if x != previous_x and fine_column % _FINE == _FINE // 2 and 0 <= fine_column // _FINE - left < columns:
                row = math.ceil(min(max((min(y, previous_y) + 0.5) / _FINE - 0.5, 0.0), height)) - top
                at = marks + min(max(row, 0), rows) * columns + fine_column // _FINE - left
                store_8(at, load_u8(at) ^ 1)
            previous_x, previous_y = x, y


@brief_kernel
def _add_polygon(
    points: np.ndarray, height: int, top: int, left: int, rows: int, columns: int, marks: int, patch: int
) -> None:
    """`columns` is a multiple of 32."""
    clear_bytes(marks, (rows + 1) * columns)
    _trace(points, height, top, left, rows, columns, marks)
    for x in range(0, columns, 32):
        inside = load_u8x32(marks + x) & 0
        for at in range(x, rows * columns, columns):
            inside = inside ^ load_u8x32(marks + at)
            store(patch + at, load_u8x32(patch + at) | inside)


def _polygons(outlines: list[Any], height: int, width: int) -> Patch:
    parts = [np.array(outline, np.float64) for outline in outlines]
    if any(part.ndim != 1 or len(part) % 2 for part in parts):
        raise ValueError("a polygon is not a list of x, y pairs")
    if not (parts := [part for part in parts if len(part) >= 6]):
        return Patch(np.zeros((0, 0), np.uint8))
    points = np.concatenate(parts).reshape(-1, 2)
    (x0, y0), (x1, y1) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    if not -_FARTHEST < min(x0, y0) <= max(x1, y1) < _FARTHEST:
        raise ValueError("a polygon reaches far outside the image")
    top, left = max(int(y0) - 1, 0), max(int(x0) - 1, 0)
    rows, columns = max(min(int(y1) + 2, height) - top, 0), max(min(int(x1) + 2, width) - left, 0) + 31 & -32
    patch, marks = np.zeros((rows, columns), np.uint8), np.empty((rows + 1) * columns, np.uint8)
    for part in parts:
        _add_polygon(part, height, top, left, rows, columns, address_of(marks), address_of(patch))
    return Patch(patch, top, left)


@brief_kernel
def _unpack_counts(text: np.ndarray, counts: np.ndarray) -> int:
    """Five bits a character, lowest first, signed; from the fourth on, a count is relative to the last but one."""
    found, value, shift = 0, 0, 0
    for character in text:
        code = int(np.int64(character)) - 48
        value, shift = value | (code & 31) << shift, min(shift + 5, 55)
        if code & 32 == 0:
            counts[found] = (value | -1 << shift if code & 16 else value) + (counts[found - 2] if found > 2 else 0)
            found, value, shift = found + 1, 0, 0
    return found


def _runs(encoding: dict[str, Any], height: int, width: int) -> Patch:
    if list(encoding["size"]) != [height, width]:
        raise ValueError(f"its size is {encoding['size']}, but the image's is {[height, width]}")
    if isinstance(text := encoding["counts"], str):
        counts = np.empty(len(text), np.int64)
        counts = counts[: _unpack_counts(np.frombuffer(text.encode("ascii"), np.uint8), counts)]
    else:
        counts = np.array(text, np.int64)
    if counts.min(initial=0) < 0 or counts.sum(dtype=np.float64) != height * width:
        raise ValueError("its runs do not add up to the image")
    by_columns = np.repeat(np.arange(len(counts), dtype=np.uint8) & 1, counts)
    return Patch(np.ascontiguousarray(by_columns.reshape(width, height).T))


def rasterize(segmentation: Any, height: int, width: int) -> Patch:
    """Raises `ValueError`."""
    try:
        return (
            _runs(segmentation, height, width)
            if isinstance(segmentation, dict)
            else _polygons(segmentation, height, width)
        )
    except (TypeError, KeyError, OverflowError) as error:
        raise ValueError(f"its segmentation is missing, or is neither polygons nor run lengths ({error!r})") from None
