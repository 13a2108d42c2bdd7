"""Sorting by minima and maxima alone. Whatever a formula does not go on to use is never computed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


def _comparisons(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for run in (1 << power for power in range((count - 1).bit_length())):
        for gap in (run >> power for power in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


def in_order(values: Sequence[Any]) -> list[Any]:
    ordered = list(values)
    for low, high in _comparisons(len(ordered)):
        ordered[low], ordered[high] = np.minimum(ordered[low], ordered[high]), np.maximum(ordered[low], ordered[high])
    return ordered


def median_of_sorted_columns(rows: Sequence[Sequence[Any]]) -> Any:
    """Sorting the rows too leaves the columns sorted, and then most places are known to be too low or too high."""
    height, width = len(rows), len(rows[0])
    rank, candidates = height * width // 2, []
    half = rank + 1
    for y, row in enumerate(map(in_order, rows)):
        for x, value in enumerate(row):
            if (height - y) * (width - x) > half:
                rank -= 1
            elif (y + 1) * (x + 1) <= half:
                candidates.append(value)
    return in_order(candidates)[rank]
