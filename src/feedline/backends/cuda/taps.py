"""A batch's filter taps, found on the host by the CPU's own code, in tables for the device.

Bounds: the arrays are sized by `most_taps`, which no pixel exceeds.
"""

from typing import NamedTuple

import numpy as np

from feedline.backends.cpu.down_first import goes_down_first
from feedline.backends.cpu.taps import Taps, fill_taps, most_taps, span
from feedline.core.jit import brief_kernel, inline, kernel
from feedline.core.memory import Record, address_of
from feedline.plan.composition import Composition
from feedline.plan.geometry import geometry_at

BEFORE, COUNT, PLACES, WEIGHTS, MOST, LOW, HIGH = range(7)
"""Of one axis: the output's pixels of fill and of picture, where its taps lie, and the span that they read."""


class BatchTaps(NamedTuple):
    axes: np.ndarray
    """int64: samples × (rows, columns) × the seven above."""
    down_first: np.ndarray
    places: np.ndarray
    """int32: each axis's starts, and then its counts."""
    weights: np.ndarray

    @property
    def windows(self) -> np.ndarray:
        return np.ascontiguousarray(self.axes[:, :, LOW:]).reshape(-1, 4)


@inline
def _axis(geometry: Record, side: int) -> Record:
    return geometry.columns if side else geometry.rows


@brief_kernel
def _lay_out(geometries: int, axes: np.ndarray) -> tuple[int, int]:
    places = weights = 0
    for row in range(len(axes)):
        for side in range(2):
            axis = _axis(geometry_at(geometries, row), side)
            axes[row, side, BEFORE], axes[row, side, COUNT], axes[row, side, MOST] = (
                axis.before,
                axis.count,
                most_taps(axis),
            )
            axes[row, side, PLACES], axes[row, side, WEIGHTS] = places, weights
            places, weights = places + 2 * axis.count, weights + most_taps(axis) * axis.count
    return places, weights


@kernel
def _fill(geometries: int, axes: np.ndarray, down_first: np.ndarray, places: int, weights: int) -> None:
    for row in range(len(axes)):
        geometry = geometry_at(geometries, row)
        for side in range(2):
            axis, starts = _axis(geometry, side), places + 4 * axes[row, side, PLACES]
            taps = Taps(starts, starts + 4 * axis.count, weights + 4 * axes[row, side, WEIGHTS], axes[row, side, MOST])
            axes[row, side, LOW], axes[row, side, HIGH] = 0, 1
            if axis.count > 0:
                fill_taps(axis, taps)
                axes[row, side, LOW], axes[row, side, HIGH] = span(taps, axis.count)
            if side == 0:
                down_first[row] = goes_down_first(geometry, taps)


def taps_of(composition: Composition, rows: np.ndarray) -> BatchTaps:
    geometries = composition.geometries[rows]
    axes, down_first = np.empty((len(rows), 2, HIGH + 1), np.int64), np.empty(len(rows), np.bool_)
    lengths = _lay_out(address_of(geometries), axes)
    places, weights = np.zeros(lengths[0] + 1, np.int32), np.zeros(lengths[1] + 1, np.float32)
    _fill(address_of(geometries), axes, down_first, address_of(places), address_of(weights))
    return BatchTaps(axes, down_first, places, weights)
