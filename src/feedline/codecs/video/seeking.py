"""Decode chosen frames, and as few others as will give the pixels of a decode from front to back."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.codecs.video.container import Track, check_frame, packets_of, pyav, unhidden
from feedline.codecs.video.index import NO_TIME, VideoIndex, from_the_start, row_of

_NEAR = 32
"""Packets that are read past sooner than sought past."""
_PREDICTED = (2, 3)
"""P and B, among FFmpeg's types of picture."""
_CHANGED = "it has changed since it was opened"


class Video(NamedTuple):
    track: Track
    table: VideoIndex
    identity: bytes
    """Names the file as it is now."""


class _NoKeyFrame(ValueError):
    """Live streams may mark as a key frame what only starts a gradual refresh."""


class _Run(NamedTuple):
    """Packets that are decoded without a break."""

    first: int
    last: int


def keys_before(index: VideoIndex, numbers: np.ndarray, further: int = 0) -> np.ndarray:
    """The packet from which each of these frames can be decoded, or a key frame's `further` back."""
    if index.frames is None:
        return np.zeros(len(numbers), np.int64)
    own, keys, times = index.frames[numbers], np.flatnonzero(index.packets["is_key"]), index.packets["pts"]
    nearest = keys.searchsorted(own, "right") - 1
    is_leading = times[own] < times[keys[nearest]]  # in an open group of pictures, it also refers to the group before
    return keys[np.maximum(nearest - is_leading - further, 0)]


def _runs(starts: np.ndarray, ends: np.ndarray) -> list[_Run]:
    runs: list[_Run] = []
    for first, last in sorted(zip(starts.tolist(), ends.tolist(), strict=True)):
        if runs and first <= runs[-1].last + 1:
            runs[-1] = _Run(runs[-1].first, max(last, runs[-1].last))
        else:
            runs.append(_Run(first, last))
    return runs


def frames_at(video: Video, numbers: np.ndarray) -> Iterator[tuple[int, Any]]:
    """Each of these distinct, rising numbers with its frame. If one comes again, the later counts. Raises if bad."""
    if video.table.frames is None:
        yield from _counted(video, numbers)
        return
    try:
        yield from _sought(video, numbers, keys_before(video.table, numbers), video.table.can_skip)
    except _NoKeyFrame:
        yield from _sought(video, numbers, np.zeros_like(numbers), video.table.can_skip)
    except (ValueError, pyav().FFmpegError):  # a stream that is whole may refer to more than it says
        yield from _sought(video, numbers, keys_before(video.table, numbers, further=2), skips=False)


def _counted(video: Video, numbers: np.ndarray) -> Iterator[tuple[int, Any]]:
    left = set(numbers.tolist())
    with video.track.opened() as stream:
        for number, frame in enumerate(from_the_start(stream)):
            if number in left:
                left.remove(number)
                yield number, frame
            if not left:
                return
    raise ValueError(_CHANGED)


def _sought(video: Video, numbers: np.ndarray, starts: np.ndarray, skips: bool) -> Iterator[tuple[int, Any]]:
    index = video.table
    assert index.frames is not None
    own = index.frames[numbers]
    left, wanted = dict(zip(index.packets["pts"][own].tolist(), numbers.tolist(), strict=True)), set(own.tolist())
    with contextlib.ExitStack() as files:
        reader = _Reader(video, files)
        for run in _runs(starts, own):
            rows, held = index.packets[run.first : run.last + 1], collections.deque[tuple[int, Any]]()
            packets = _with_hidden_frames(reader.read(run), int(rows["pts"][0]))
            frames = _decoded(reader.stream.codec_context, packets, run.first, wanted if skips else None)
            # A B-frame comes out before a frame that it refers to. It waits until that is known to be whole.
            latest_read = np.maximum.accumulate(rows["pts"])
            for frame in _checked(frames, rows[0], is_sought=run.first > 0):
                if frame.pts in left:
                    held.append((left.pop(frame.pts), frame))
                while held and latest_read[index.frames[held[0][0]] - run.first] <= frame.pts:
                    yield held.popleft()
            yield from held
    if left:
        raise ValueError(f"its frame {min(left.values())} is missing or damaged")


def _with_hidden_frames(packets: Iterator[Any], start: int) -> Iterator[Any]:
    """Frames that are shown may refer to them, so their damage counts."""
    return (unhidden(packet) if packet.is_discard and packet.pts >= start else packet for packet in packets)


def _decoded(decoder: Any, packets: Iterator[Any], first: int, wanted: set[int] | None) -> Iterator[Any]:
    """With `wanted`, the other packets are decoded only if a frame may refer to them."""
    for place, packet in enumerate(packets, first):
        if wanted is not None:
            decoder.skip_frame = "DEFAULT" if place in wanted else "NONREF"
        yield from decoder.decode(packet)
    yield from decoder.decode(None)
    decoder.flush_buffers()


def _checked(frames: Iterator[Any], key: np.void, is_sought: bool) -> Iterator[Any]:
    start = latest = int(key["pts"])
    awaits_key = is_sought and not key["is_hidden"]
    for frame in frames:
        if frame.pts is None:
            check_frame(frame)
            continue
        if frame.pts < start:  # it leads the key frame, and lacks what it refers to
            continue
        if awaits_key and (frame.pts != start or frame.pict_type in _PREDICTED):
            raise _NoKeyFrame("a key frame of it is damaged")
        check_frame(frame)
        if frame.pts < latest:
            raise ValueError("its frames' times are out of order")
        latest, awaits_key = frame.pts, False
        yield frame
    if awaits_key:
        raise _NoKeyFrame("a key frame of it is damaged")


class _Reader:
    """A track's packets by their place in its index. A container's own seeking is only a hint, which is checked."""

    def __init__(self, video: Video, files: contextlib.ExitStack) -> None:
        self._video, self._rows, self._files = video, video.table.packets, files
        self._open()

    def _open(self) -> None:
        self.stream = self._files.enter_context(self._video.track.opened())
        self.stream.codec_context.options |= self._video.table.options
        self._packets, self._next = packets_of(self.stream), 0

    def read(self, run: _Run) -> Iterator[Any]:
        if run.first - self._next > _NEAR and not self._seek(run.first):
            self._files.close()
            self._open()
        packets = itertools.islice(self._packets, run.first - self._next, None)
        self._next = run.last + 1
        return self._as_listed(packets, self._rows[run.first : run.last + 1])

    @staticmethod
    def _as_listed(packets: Iterator[Any], rows: np.ndarray) -> Iterator[Any]:
        for time, size in rows[["pts", "size"]].tolist():
            if (packet := next(packets, None)) is None or (packet.pts, packet.size) != (time, size):
                raise ValueError(_CHANGED)
            yield packet

    def _seek(self, place: int) -> bool:
        """To that packet, or to one before."""
        pts, dts = self._rows[["pts", "dts"]][place].item()
        for time in (pts, dts) if dts != NO_TIME else (pts,):
            with contextlib.suppress(pyav().FFmpegError, StopIteration):
                self.stream.container.seek(time, stream=self.stream)
                packets = packets_of(self.stream)
                found_time, _, position, size, *_ = row_of(packet := next(packets))
                rows = self._rows[: place + 1]
                same = (rows["pts"] == found_time) & (rows["position"] == position) & (rows["size"] == size)
                if np.count_nonzero(same) == 1:
                    self._packets, self._next = itertools.chain([packet], packets), int(same.argmax())
                    return True
        return False
