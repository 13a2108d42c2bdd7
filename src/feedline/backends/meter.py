"""Where one job's time goes, operation by operation."""

import collections
import enum
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.codecs.images import Decoded, EncodedImages
from feedline.codecs.video.frames import VideoFrames
from feedline.core.planes import Window
from feedline.graph.node import Op


class Doing(enum.Enum):
    PREPARING = "preparing"
    """The Python between two tasks, which may pass through many operations."""
    COMPUTING = "computing"
    READING = "reading"
    READING_AHEAD = "reading ahead"
    """On an extra thread, so that it costs the workers nothing."""
    STARVING = "starving"
    """The workers' idle time while the job awaited storage."""


class Clocks(NamedTuple):
    """What the kernel of one pass measured, in nanoseconds, for each of `every` so many samples."""

    ops: list[Op]
    """For each link, the first of its segment."""
    links: np.ndarray
    decoder: np.ndarray | None
    """It is a part of the first link."""
    every: int

    def seconds(self) -> tuple[list[float], float]:
        """For all the samples: of each link without the decoder, and of the decoder."""
        count = self.links.shape[1]
        scale = count / len(range(0, count, self.every)) * 1e-9
        links = [sum(link) * scale for link in self.links[:, :: self.every].tolist()]
        decoder = 0.0 if self.decoder is None else sum(self.decoder[:: self.every].tolist()) * scale
        return [spent - decoder for spent in links[:1]] + links[1:], decoder


class Meter:
    """A job is at one operation at a time. Its stretches of work are added one at a time, as they end."""

    op: Op

    def __init__(self) -> None:
        self.stretches: list[tuple[Op, str, Doing, float, float]] = []
        """With the name of its thread, its start and its seconds."""
        self.seconds: collections.defaultdict[Op, float] = collections.defaultdict(float)
        """Of work, over all threads."""
        self.passes: list[tuple[Op, Clocks]] = []
        """Each with its first operation."""
        self.slow_decodes: list[tuple[Op, int, float]] = []
        """With its row, and its seconds."""
        self.video_decodes: list[tuple[Op, float]] = []
        self._turns: list[tuple[Op, float]] = []
        self._earlier: Op | None = None

    def turn_to(self, op: Op) -> None:
        self.op = op
        self._turns.append((op, time.perf_counter()))

    def add(self, seconds: float, doing: Doing = Doing.COMPUTING) -> None:
        """This thread's last `seconds`."""
        thread, op, now = threading.current_thread().name, self._earlier, time.perf_counter()
        started = now - seconds
        for following, turned in self._turns:
            if op is not None and following is not op and turned > started:
                self._charge(op, thread, doing, started, turned - started)
                started = turned
            op = following
        self._turns.clear()
        if op is not None:
            self._earlier = op
            self._charge(op, thread, doing, started, now - started)

    def _charge(self, op: Op, thread: str, doing: Doing, started: float, seconds: float) -> None:
        self.stretches.append((op, thread, doing, started, seconds))
        if doing is not Doing.STARVING:
            self.seconds[op] += seconds


class MeteredImages(EncodedImages):
    """Notes each image that the paint kernel leaves to a library."""

    def __init__(self, meter: Meter, owners: np.ndarray | None, *arguments: Any) -> None:
        """`owners` has each row's clip, if they are frames."""
        super().__init__(*arguments)
        self._meter, self._owners = meter, owners

    def decode(self, row: int, window: Window) -> np.ndarray:
        started = time.perf_counter()
        pixels = super().decode(row, window)
        sample = row if self._owners is None else int(self._owners[row])
        self._meter.slow_decodes.append((self._meter.op, sample, time.perf_counter() - started))
        return pixels


class MeteredFrames(VideoFrames):
    def __init__(self, meter: Meter, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._meter = meter

    def _decode(self, rows: np.ndarray, windows: np.ndarray) -> Iterator[Decoded]:
        seconds, started = 0.0, time.perf_counter()
        for decoded in super()._decode(rows, windows):
            seconds += time.perf_counter() - started
            yield decoded
            started = time.perf_counter()
        self._meter.video_decodes.append((self._meter.op, seconds + time.perf_counter() - started))
