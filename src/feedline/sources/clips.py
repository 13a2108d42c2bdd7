"""Which frames of a video make a clip."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from feedline.codecs.video.frames import PADDING, Clip
from feedline.codecs.video.seeking import Video

MOST_FRAMES, MOST_PIXELS = 1 << 16, 1 << 31
"""Of one clip."""
_SLACK = 6e-4
"""Seconds. Matroska rounds times to milliseconds."""
PAD_MODES = {
    "none": "none",
    "constant": "constant",
    "edge": "edge",
    "repeat": "edge",
    "reflect_1001": "symmetric",
    "symmetric": "symmetric",
    "reflect_101": "reflect",
    "reflect": "reflect",
    "wrap": "wrap",
}


class Span(NamedTuple):
    """Part of a video. A negative bound counts from the end, and an `end` of 0 is the end."""

    start: float = 0
    end: float = 0
    unit: Literal["frames", "seconds", "seconds, outwards"] = "frames"

    def frames(self, edges: np.ndarray) -> range:
        count = len(edges) - 1
        whole = count if self.unit == "frames" else edges[-1]
        start, end = max(self.start + whole * (self.start < 0), 0), self.end + whole * (self.end <= 0)
        if self.unit == "frames":
            return range(math.ceil(start), min(math.floor(end), count))
        if self.unit == "seconds":
            return range(edges.searchsorted(start - _SLACK), edges.searchsorted(end + _SLACK) - 1)
        return range(edges.searchsorted(start + _SLACK) - 1, min(int(edges.searchsorted(end - _SLACK)), count))


class Timeline:
    """A span's frames; or, at a rate of `fps`, the frame that is on show at each tick."""

    def __init__(self, video: Video, span: Span, fps: float | None) -> None:
        self.video, self._edges, self._fps = video, video.table.edges, fps
        self._frames = span.frames(self._edges)
        if not self._frames:
            whole = f"{len(video.table)} frames in {self._edges[-1]:g} seconds"
            raise ValueError(f"none of its {whole} lies from {span.start:g} to {span.end or math.inf:g}")
        seconds = self._edges[self._frames.stop] - self._edges[self._frames.start]
        self.length = len(self._frames) if fps is None else max(math.ceil((seconds - 2 * _SLACK) * fps), 1)

    def _numbers(self, ticks: np.ndarray) -> np.ndarray:
        if self._fps is None:
            return self._frames.start + ticks
        times = self._edges[self._frames.start] + ticks / self._fps
        return np.minimum(self._edges.searchsorted(times + _SLACK) - 1, self._frames.stop - 1)

    def _padded(self, ticks: np.ndarray, pad_mode: str) -> np.ndarray:
        """As in DALI, it is the video that goes on past its end, and not the clip."""
        mode, length = PAD_MODES[pad_mode], self.length
        if mode in ("none", "constant", "edge"):
            return np.minimum(ticks, length - 1) if mode == "edge" else ticks
        period = {"wrap": length, "symmetric": 2 * length, "reflect": max(2 * length - 2, 1)}[mode]
        ticks = ticks % period
        return np.where(ticks < length, ticks, period - ticks - (mode == "symmetric"))

    def clip(self, ticks: np.ndarray, pad_mode: str) -> Clip:
        index = self.video.table
        if len(ticks) * index.height * index.width > MOST_PIXELS:
            size = f"{len(ticks):,} frames of {index.width}×{index.height}"
            raise ValueError(f"a clip of {size} is past the limit of {MOST_PIXELS:,} pixels")
        if pad_mode == "none" and ticks.max() >= self.length:
            raise ValueError(f"it has {self.length} frames, so no frame {ticks.max()}")
        ticks = self._padded(ticks, pad_mode)
        return Clip(self.video, np.where(ticks < self.length, self._numbers(ticks), PADDING))

    def run(self, start: int, length: int, stride: int, pad_mode: str) -> Clip:
        if start >= self.length:
            raise ValueError(f"it has {self.length} frames, so none from {start} on")
        length = min(length, len(range(start, self.length, stride))) if pad_mode == "none" else length
        if length > MOST_FRAMES:
            raise ValueError(f"a clip of {length:,} frames is past the limit of {MOST_FRAMES:,}")
        return self.clip(start + stride * np.arange(length), pad_mode)

    def room(self, length: int, stride: int) -> int:
        """The last start of a whole clip. It is negative if there is none."""
        return self.length - ((length - 1) * stride + 1)

    def random_start(self, length: int, stride: int, unit: float) -> int:
        return int(unit * (max(self.room(length, stride), 0) + 1))


@dataclass(frozen=True)
class ClipChoice:
    """How a reader cuts each video."""

    length: int
    stride: int
    step: int
    clips: Literal["all", "random", "spread"] | int
    fps: float | None
    pad_mode: str

    @property
    def count(self) -> int | None:
        """Of each video, unless that depends on its length."""
        return None if self.clips == "all" else self.clips if isinstance(self.clips, int) else 1

    def windows(self, timeline: Timeline) -> int:
        """A video that is too short has one, so that it is reported in its turn."""
        last = timeline.room(self.length, self.stride) if self.pad_mode == "none" else timeline.length - 1
        return max(last // self.step, 0) + 1

    def cut(self, timeline: Timeline, which: int, unit: float) -> Clip:
        """`unit` is a draw from 0 to 1."""
        if self.clips == "spread":
            ticks = (np.linspace(0, timeline.length - 1, self.length) + 0.5).astype(np.int64)
            return timeline.clip(ticks, self.pad_mode)
        room = timeline.room(self.length, self.stride)
        if room < 0 and self.pad_mode == "none":
            raise TooShort(f"it has {timeline.length} frames, but a clip spans {timeline.length - room}")
        if self.clips == "all":
            start = which * self.step
        elif self.clips == "random":
            start = timeline.random_start(self.length, self.stride, unit)
        else:
            start = round(max(room, 0) * (which / (self.clips - 1) if self.clips > 1 else 0.5))
        return timeline.run(start, self.length, self.stride, self.pad_mode)


class TooShort(ValueError):
    pass
