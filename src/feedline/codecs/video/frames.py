"""The frames of a batch's clips, as a picture pass takes encoded images."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.codecs.images import Decoded, EncodedImages, explain
from feedline.codecs.jpeg.header import HEADER
from feedline.codecs.video.container import faults, pyav
from feedline.codecs.video.seeking import Video, frames_at, keys_before
from feedline.core.blobs import Blobs

PADDING = -1
_CONVERTED_IN_PAIRS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p")
"""At even sizes, FFmpeg converts these without filtering, so a window has the pixels that it has in the whole."""
_COLUMNS = 32


class Clip(NamedTuple):
    video: Video
    numbers: np.ndarray
    """Of its frames, or `PADDING`."""


class Clips(NamedTuple):
    """A batch's."""

    clips: Sequence[Clip]
    fill: np.ndarray
    """The colour of padding."""


class _Converter:
    """To RGB, by each frame's own matrix and range."""

    def __init__(self, height: int, width: int) -> None:
        self._size, self._reformatter = (height, width), pyav().video.reformatter.VideoReformatter()

    def window(self, frame: Any, top: int, bottom: int, left: int, right: int) -> tuple[np.ndarray, int, int]:
        """Pixels that cover the window, and where they start. A frame of another size is scaled to the video's."""
        height, width = self._size
        if (frame.height, frame.width) != self._size or frame.format.name not in _CONVERTED_IN_PAIRS or height % 2:
            top, bottom, left, right = 0, height, 0, width
        else:
            top, bottom = top - top % 2, bottom + bottom % 2
            left, right = left - left % _COLUMNS, min(right + -right % _COLUMNS, width)
            frame.crop_top, frame.crop_bottom = top, height - bottom
            frame.crop_left, frame.crop_right = left, width - right
            frame.apply_cropping(unaligned=True)
        size = right - left, bottom - top
        pixels = self._reformatter.reformat(frame, *size, "rgb24", src_color_range=frame.color_range, threads=1)
        return pixels.to_ndarray(), top, left


class VideoFrames(EncodedImages):
    """A row for each frame. In place of its file, a row has bytes that name it to the cache of decoded pictures."""

    is_slow = False

    def __init__(self, batch: Clips, upright: bool) -> None:
        clips, fill = batch
        counts = [len(clip.numbers) for clip in clips]
        self._clips, self._fill = clips, fill
        self._owners = np.arange(len(clips)).repeat(counts)
        self._numbers = np.concatenate([clip.numbers for clip in clips])
        self.headers = np.zeros(len(self._numbers), HEADER)
        self.headers["channels"], self.headers["orientation"] = 3, 1
        for name in ("height", "width", "orientation")[: 2 + upright]:
            self.headers[name] = np.repeat([getattr(clip.video.table, name) for clip in clips], counts)
        self.files = Blobs.of_bytes(
            [
                b"frame %d of %d %b %b" % (number, video.track.number, fill.tobytes(), video.identity)
                for video, numbers in clips
                for number in numbers.tolist()
            ]
        )

    def are_baseline(self) -> np.ndarray:
        return np.zeros(len(self._numbers), np.bool_)

    def groups(self, rows: list[int]) -> list[list[int]]:
        """Clips that start from one key frame are decoded together."""
        starts = [
            (video.identity, int(keys_before(video.table, np.maximum(numbers[:1], 0))[0]))
            for video, numbers in self._clips
        ]
        groups = collections.defaultdict(list)
        for row, owner in zip(rows, self._owners[rows].tolist(), strict=True):
            groups[starts[owner]].append(row)
        return list(groups.values())

    def decode_group(self, rows: list[int], windows: np.ndarray, reasons: dict[int, str]) -> Iterator[Decoded]:
        try:
            yield from self._decode(np.array(rows), windows)
        except faults() as error:
            owners = self._owners[rows]
            if owners[0] == owners[-1]:
                reasons[rows[0]] = explain(error)
                return
            for owner in np.unique(owners):  # a clip is not bad for the company that it keeps
                yield from self.decode_group(np.compress(owners == owner, rows).tolist(), windows, reasons)

    def _decode(self, rows: np.ndarray, windows: np.ndarray) -> Iterator[Decoded]:
        video, numbers = self._clips[self._owners[rows[0]]].video, self._numbers[rows]
        height, width = video.table.height, video.table.width
        for row in rows[numbers == PADDING].tolist():
            yield Decoded(row, np.broadcast_to(np.tile(self._fill, (width, 1)), (height, width, 3)))
        converter = _Converter(height, width)
        for number, frame in frames_at(video, np.unique(numbers[numbers != PADDING])):
            showing = rows[numbers == number]
            tops, bottoms, lefts, rights = windows[showing].T.tolist()
            pixels, top, left = converter.window(frame, min(tops), max(bottoms), min(lefts), max(rights))
            for row in showing.tolist():
                yield Decoded(row, pixels, top, left)
