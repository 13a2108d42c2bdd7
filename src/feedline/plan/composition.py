"""What a pass's operations come to for one batch: one map for each axis, and one tone."""

import numpy as np

from feedline.codecs.pillow import MAX_PIXELS
from feedline.core.dtypes import convert
from feedline.graph.arguments import refuse
from feedline.graph.pictures import Axis, Filter, Numbers, Size, Tone, Warp


class AxisMap:
    """A view of the source, a resampling of the view, and a part of the result set among fill."""

    def __init__(self, size: Numbers) -> None:
        self.low: Numbers = 0.0
        self.step: Numbers = 1.0
        self.scale: Numbers = 1.0
        self.shift: Numbers = 0.0
        self.before: Numbers = 0.0
        self.first: Numbers = 0.0
        self.direction: Numbers = 1.0
        self.extent = self.count = self.length = size

    def move(self, axis: Axis) -> None:
        sign = axis.scale
        near = sign * (self.before - axis.shift)  # where the shown pixels start and end, in the new coordinates
        far = near + sign * self.count
        start = np.minimum(np.maximum(np.minimum(near, far), 0.0), axis.length)
        end = np.maximum(np.minimum(np.maximum(near, far), axis.length), start)
        self.first = self.first + self.direction * (axis.shift + sign * (start + 0.5) - 0.5 - self.before)
        self.direction, self.before, self.count, self.length = self.direction * sign, start, end - start, axis.length

    def resample(self, axis: Axis) -> None:
        self.low = np.minimum(self.first, self.first + self.direction * (self.count - 1))
        self.extent, self.step = self.count, self.direction
        self.direction = np.sign(axis.scale)
        self.scale, self.shift = np.abs(axis.scale), axis.shift + np.minimum(axis.scale * axis.length, 0.0)
        self.first = (axis.length - 1) * (axis.scale < 0)
        self.before, self.count, self.length = 0.0, axis.length, axis.length


class Composition:
    def __init__(self, size: Size, channels: Numbers, dtype: np.dtype) -> None:
        self.rows, self.columns = AxisMap(size.height), AxisMap(size.width)
        self.channels, self.tone = channels, Tone(dtype)
        self.filter: Filter | None = None
        self.down_first: Numbers = False
        """The order in which Pillow filters."""
        self.fill: np.ndarray = np.zeros((1, 1), dtype)
        """In the output's units."""

    @property
    def size(self) -> Size:
        return Size(self.rows.length, self.columns.length)

    def warp(self, warp: Warp, chosen: np.ndarray | None) -> None:
        """`chosen` says which samples it applies to."""
        rows, columns, size = warp.rows, warp.columns, self.size
        if chosen is not None:
            rows, columns = (
                Axis(*(np.where(chosen, new, old) for new, old in zip(axis, Axis(length), strict=True)))
                for axis, length in ((rows, size.height), (columns, size.width))
            )
        area = np.maximum(rows.length, 0.0) * columns.length + 0.0 * (rows.shift + columns.shift + rows.scale + columns.scale)
        valid = (area >= 1) & (area <= MAX_PIXELS)  # NaN is neither
        refuse(~valid, f"it cannot be made {{}}×{{}}; the limits are 1 and {MAX_PIXELS:,} pixels", columns.length, rows.length)
        for own, axis in ((self.rows, rows), (self.columns, columns)):
            if warp.filter is not None:
                own.resample(axis)
            else:
                own.move(axis)
        if warp.filter is not None:
            self.filter = warp.filter
            self.down_first = size.height - rows.length > np.maximum(2 * (size.width - columns.length), 0.0)
        if warp.fill is not None:
            self.channels = warp.channels or self.channels
            self._check_channels(warp.fill)
            self.fill = convert(warp.fill.reshape(len(warp.fill), -1), self.tone.dtype)
        elif warp.filter is None:
            refuse(
                _leaves(rows, size.height) | _leaves(columns, size.width),
                "a window of {}×{} at ({}, {}) does not fit in its {}×{} pixels",
                *(columns.length, rows.length, columns.shift, rows.shift, size.width, size.height),
                remedy='Resize first, or pass out_of_bounds_policy="pad" or "trim_to_shape"',
            )

    def retone(self, tone: Tone) -> None:
        gain, bias = _by_channel(tone.gain), _by_channel(tone.bias)
        self._check_channels(gain)
        self._check_channels(bias)
        self.tone = Tone(tone.dtype, self.tone.gain * gain, self.tone.bias * gain + bias)
        self.fill = convert(self.fill.astype(np.float32) * gain.astype(np.float32) + bias.astype(np.float32), tone.dtype)

    def _check_channels(self, values: np.ndarray) -> None:
        if (count := values.size // len(values)) > 1:
            refuse(self.channels != count, f"it has {{}} channel(s), but {count} values were given", self.channels)


def _leaves(axis: Axis, length: Numbers) -> Numbers:
    middle = axis.shift + 0.5 * axis.scale * axis.length
    return np.abs(2 * middle - length) > length - axis.length


def _by_channel(values: Numbers) -> np.ndarray:
    values = np.atleast_1d(values)
    return values.reshape(len(values), -1)
