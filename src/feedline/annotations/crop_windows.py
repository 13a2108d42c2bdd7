"""The search for a window that overlaps a sample's boxes well enough, as SSD crops."""

from typing import NamedTuple

import numpy as np

from feedline.annotations.instances import Rows
from feedline.core.jit import brief_kernel, inline
from feedline.core.random import Stream, random_unit

Corners = tuple[float, float, float, float]
"""Relative ltrb."""
_WHOLE = (0.0, 0.0, 1.0, 1.0)
_DRAWS_PER_ATTEMPT, _THRESHOLD_DRAW = 5, 4


class Rules(NamedTuple):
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
def _shared_area(boxes: np.ndarray, box: int, window: Corners) -> tuple[float, float]:
    """With the window, and the box's own."""
    across = min(boxes[box, 2], window[2]) - max(boxes[box, 0], window[0])
    down = min(boxes[box, 3], window[3]) - max(boxes[box, 1], window[1])
    return max(across, 0.0) * max(down, 0.0), (boxes[box, 2] - boxes[box, 0]) * (boxes[box, 3] - boxes[box, 1])


@inline
def _stays(boxes: np.ndarray, box: int, window: Corners, rules: Rules) -> bool:
    if rules.prune_below >= 0:
        shared, own = _shared_area(boxes, box, window)
        return shared > 0 and shared >= rules.prune_below * own
    x, y = (boxes[box, 0] + boxes[box, 2]) / 2, (boxes[box, 1] + boxes[box, 3]) / 2
    return window[0] <= x < window[2] and window[1] <= y < window[3]


@inline
def _score(boxes: np.ndarray, first: int, end: int, window: Corners, rules: Rules) -> float:
    """-1 if the window keeps no box."""
    lowest, highest, keeps_one = 1.0, 0.0, False
    for box in range(first, end):
        shared, own = _shared_area(boxes, box, window)
        whole = own if rules.by_overlap else own + (window[2] - window[0]) * (window[3] - window[1]) - shared
        score = shared / whole if shared > 0 else 0.0
        lowest, highest = min(lowest, score), max(highest, score)
        keeps_one = keeps_one or _stays(boxes, box, window, rules)
    return 1.0 if first == end else -1.0 if not keeps_one else lowest if rules.all_boxes else highest


@inline
def _candidate(source: Stream, position: int, draw: int, shapes: np.ndarray, row: int, rules: Rules) -> Corners:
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
    left = (1 - width) * random_unit(source, position, draw + 2)
    top = (1 - height) * random_unit(source, position, draw + 3)
    return left, top, left + width, top + height


@brief_kernel
def choose_windows(
    source: Stream,
    positions: np.ndarray,
    rules: Rules,
    thresholds: np.ndarray,
    shapes: np.ndarray,
    boxes: Rows,
    windows: np.ndarray,
    keep: np.ndarray,
) -> None:
    end = 0
    for row in range(len(positions)):
        first, end = end, end + boxes.counts[row]
        best, best_score, is_whole, threshold = _WHOLE, -1.0, True, 0.0
        for attempt in range(rules.total_attempts):
            draw = _DRAWS_PER_ATTEMPT * attempt
            if attempt % rules.attempts == 0:
                unit = random_unit(source, positions[row], draw + _THRESHOLD_DRAW)
                option = int((len(thresholds) + rules.allow_no_crop) * unit)
                if option == len(thresholds):
                    best, is_whole = _WHOLE, True
                    break
                threshold = thresholds[option]
            window = _candidate(source, positions[row], draw, shapes, row, rules)
            has_area = window[2] > window[0] and window[3] > window[1]
            score = _score(boxes.values, first, end, window, rules) if has_area else -1.0
            if score >= threshold or score > best_score:
                best, best_score, is_whole = window, score, False
            if score >= threshold:
                break
        windows[row, 0], windows[row, 1], windows[row, 2], windows[row, 3] = best
        for box in range(first, end):
            keep[box] = is_whole or _stays(boxes.values, box, best, rules)
