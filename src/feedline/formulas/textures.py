"""Random pictures that are computed where they are needed, and differ for each sample."""

from typing import Any

import numpy as np

from feedline.formulas.pixels import Pixels


def _spline(place: Any) -> tuple[Any, list[Any]]:
    """The first of the three grid points that count, and their weights."""
    first = np.floor(place)
    part = place - first
    front, back = 0.5 * (1.0 - part) ** 2, 0.5 * part * part
    return first.astype(np.int32), [front, 1.0 - front - back, back]


def smooth_noise(image: Pixels, x: Any, y: Any, layer: int) -> Any:
    """From 0 to 1: a quadratic B-spline through a grid of random numbers, at a random offset."""
    (left, across), (top, down) = (
        _spline(place + image.uniform_at(-1 - axis, -1, layer)) for axis, place in enumerate((x, y))
    )
    rows = [
        np.dot(np.stack(across), [image.uniform_at(left + dx, top + dy, layer) for dx in range(3)]) for dy in range(3)
    ]
    return np.dot(np.stack(down), rows)


def clouds(image: Pixels, features: float) -> Any:
    """From 0 to 1, with about this many large `features` along the longer side, and finer ones upon them."""
    scale = features / np.maximum(image.width, image.height)
    coarse, fine = (smooth_noise(image, image.x * scale * step, image.y * scale * step, step) for step in (1, 3))
    return 0.7 * coarse + 0.3 * fine
