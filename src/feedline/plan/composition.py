"""What a pass's operations come to for one batch: a geometry for each sample, and one tone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.annotations.motion import Motion
from feedline.codecs.pillow import MAX_PIXELS
from feedline.core.dtypes import convert
from feedline.core.errors import refuse
from feedline.core.memory import address_of
from feedline.graph.arguments import Numbers, by_channel
from feedline.graph.pictures import Axis, Size, Tone, Warp
from feedline.plan import geometry
from feedline.types import InterpType

_FILTERS = {
    InterpType.INTERP_NN: geometry.NEAREST,
    InterpType.INTERP_LINEAR: geometry.LINEAR,
    InterpType.INTERP_TRIANGULAR: geometry.LINEAR,
    InterpType.INTERP_CUBIC: geometry.CUBIC,
    InterpType.INTERP_LANCZOS3: geometry.LANCZOS,
}


class Composition:
    def __init__(self, sizes: np.ndarray, channels: Numbers, dtype: np.dtype) -> None:
        """`sizes` is float64: a row of heights and a row of widths."""
        self.sizes, self.channels, self.tone = sizes, channels, Tone(dtype)
        self.mixer: Tone | None = None
        """A colour matrix, which comes before the tone."""
        self.fill: np.ndarray | None = None
        """In the output's units."""
        self.only_moves = True
        """Whether nothing has been filtered, filled or toned."""
        self.changed: Any = np.False_
        """The samples that anything applies to; None is all."""
        self.geometries = np.empty(sizes.shape[1], geometry.GEOMETRY)
        self._table = address_of(self.geometries)
        geometry.start_geometry(self._table, sizes)

    @property
    def size(self) -> Size:
        return Size(self.sizes[0], self.sizes[1])

    def apply(self, parts: Sequence[Warp | Tone], chosen: np.ndarray | None) -> None:
        """To the chosen samples."""
        self.changed = None if chosen is None or self.changed is None else self.changed | chosen
        for part in parts:
            self.only_moves &= isinstance(part, Warp) and part.filter is None and part.fill is None
            if isinstance(part, Warp):
                self._warp(part, chosen)
            else:
                self._retone(part.only(chosen))

    def _warp(self, warp: Warp, chosen: np.ndarray | None) -> None:
        warps, faults = np.empty((6, len(self.geometries))), np.empty(len(self.geometries), np.int64)
        warps[0], warps[1], warps[2], warps[3], warps[4], warps[5] = *warp.rows, *warp.columns
        if chosen is not None:
            warps[:, ~chosen], warps[::3, ~chosen] = [[0], [0], [1]] * 2, self.sizes[:, ~chosen]
        kind = geometry.MOVE_WITHIN if warp.fill is None else geometry.MOVE_AND_FILL
        if warp.filter is not None:
            kind = _FILTERS[warp.filter.shrinking], _FILTERS[warp.filter.growing], int(warp.filter.antialias)
        if geometry.warp_geometry(self._table, warps, kind, self.sizes, faults) != geometry.FITS:
            self._refuse(warps, faults)
        if warp.fill is not None:
            self.channels = warp.channels or self.channels
            self._check_channels(warp.fill)
            self.fill = convert(by_channel(warp.fill), self.tone.dtype)

    def place(self, warps: tuple[Warp, ...], chosen: np.ndarray | None) -> Motion:
        """Apply these, and say what they come to."""
        height, width = self.sizes.copy()
        warps = warps or (Warp(Axis(height), Axis(width)),)  # none, if no sample of the batch takes this option
        return functools.reduce(Motion.then, (self._motion_of(warp, chosen) for warp in warps))

    def _motion_of(self, warp: Warp, chosen: np.ndarray | None) -> Motion:
        before = self.sizes[::-1].T.copy()
        self._warp(warp._replace(fill=None if warp.fill is None else np.zeros(1), channels=None), chosen)
        scale, shift = np.empty_like(before), np.empty_like(before)
        for place, axis in enumerate((warp.columns, warp.rows)):
            scale[:, place], shift[:, place] = axis.scale, axis.shift
        if chosen is not None:
            scale[~chosen], shift[~chosen] = 1, 0
        return Motion(scale, shift, before, self.sizes[::-1].T.copy())

    def _refuse(self, warps: np.ndarray, faults: np.ndarray) -> None:
        window = warps[3], warps[0], warps[4], warps[1]
        refuse(
            faults == geometry.BAD_SIZE,
            f"a window of {{}}×{{}} at ({{}}, {{}}) is not 1 to {MAX_PIXELS:,} pixels",
            *window,
        )
        refuse(
            faults == geometry.OUTSIDE,
            "a window of {}×{} at ({}, {}) does not fit in its {}×{} pixels",
            *(*window, *self.sizes[::-1]),
            remedy='Resize first, or pass out_of_bounds_policy="pad" or "trim_to_shape"',
        )

    def _retone(self, tone: Tone) -> None:
        if tone.matrix is not None:
            self.mixer, self.tone = tone, Tone(tone.dtype)
            if self.fill is not None:
                colours = np.broadcast_to(self.fill, (len(self.fill), 3)).astype(np.float64)
                self.fill = convert(
                    (tone.matrix[..., :3] @ colours[..., np.newaxis])[..., 0] + tone.matrix[..., 3], tone.dtype
                )
            return
        gain, bias = by_channel(tone.gain), by_channel(tone.bias)
        self._check_channels(gain)
        self._check_channels(bias)
        self.tone = Tone(tone.dtype, self.tone.gain * gain, self.tone.bias * gain + bias)
        if self.fill is not None:
            self.fill = convert((self.fill.astype(np.float64) * gain + bias).astype(np.float32), tone.dtype)

    def _check_channels(self, values: np.ndarray) -> None:
        if (count := values.size // len(values)) > 1:
            refuse(self.channels != count, f"it has {{}} channel(s), but {count} values were given", self.channels)
