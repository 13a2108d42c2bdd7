"""A source whose samples are clips of video files."""

import functools
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from feedline.codecs.images import explain
from feedline.codecs.video.container import Track, pyav
from feedline.codecs.video.index import VideoIndex, index_of
from feedline.codecs.video.seeking import Video
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, DataError, PipelineError
from feedline.core.tasks import Steps, for_each
from feedline.core.urls import is_url
from feedline.sources.clips import ClipChoice, Span, Timeline
from feedline.sources.listing import Listing, read_file_list
from feedline.sources.paths import stamp_of
from feedline.sources.source import Source, fingerprint_of

Result = TypeVar("Result")

VIDEO_PATTERNS = tuple(
    f"*.{extension}"
    for extension in "mp4 m4v mov 3gp mkv webm avi ts mts m2ts mpg mpeg flv wmv ogv mxf ivf y4m".split()  # noqa: SIM905
)
NOT_LOCAL = "reads local files. For URLs, use fn.readers.file with `file_filters`, then fn.decoders.video."
_KEPT_INDEXES = 1024


def read_video_list(path: str) -> tuple[Listing, list[tuple[float, float]]]:
    """Each line is a name, which may hold spaces, and a label; then maybe a start, and then maybe an end."""
    listing, bounds = Listing(), []
    for line in read_file_list(path, labelled=False):
        fields = (line.rsplit(maxsplit=count) for count in (3, 2, 1))
        name, *numbers = next((parts for parts in fields if all(map(_is_number, parts[1:]))), [line])
        try:
            listing.add(os.fsencode(name), int(numbers[0]))
        except (ValueError, OverflowError, IndexError):
            expected = "a name, a whole-number label, and maybe a start and an end"
            raise DataError(f"{path}: expected {expected}, not {line[:200]!r}.") from None
        start, end, *_ = *map(float, numbers[1:]), 0.0, 0.0
        bounds.append((start, end))
    return listing, bounds


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def for_each_video(count: int, open_one: Callable[[int], Result]) -> Steps[tuple[Result, ...]]:
    """Raises `BadSamples`."""
    results, reasons = dict[int, Result](), dict[int, str]()

    def work(row: int) -> None:
        try:
            results[row] = open_one(row)
        except (ValueError, OSError, pyav().FFmpegError) as error:
            is_system = isinstance(error, OSError) and error.strerror
            reasons[row] = f"it cannot be read: {error.strerror}" if is_system else explain(error)  # type: ignore[union-attr]

    yield for_each(count, work)
    if reasons:
        raise BadSamples(reasons)
    return tuple(results[row] for row in range(count))


def video_in(contents: bytes, track: int) -> Video:
    return Video(Track(contents, track), index_of(Track(contents, track)), hashlib.sha256(contents).digest())


def _index_as_of(track: Track, stamp: bytes) -> VideoIndex:
    return index_of(track)


class VideoSource(Source):
    """It gives each sample's timeline with the number of its clip there, and its label."""

    def __init__(self, root: str, listing: Listing, spans: Sequence[Span], choice: ClipChoice, track: int) -> None:
        """`spans` is empty, or has one for each file."""
        if b"://" in listing.names and any(map(is_url, listing)):
            raise PipelineError(NOT_LOCAL)
        self._listing, self._spans, self._choice, self._track = listing, spans, choice, track
        self.location, self.class_names = root, listing.class_names
        self._index = functools.lru_cache(_KEPT_INDEXES)(_index_as_of)
        counts = [choice.count or self._count_windows(file) for file in range(len(listing))]
        self._starts = np.cumsum([0, *counts])

    def _path(self, file: int) -> str:
        return os.path.join(self.location, self._listing[file])

    def _timeline(self, file: int) -> Timeline:
        track, stamp = Track(self._path(file), self._track), stamp_of(self._path(file))
        video = Video(track, self._index(track, stamp), stamp)
        return Timeline(video, self._spans[file] if self._spans else Span(), self._choice.fps)

    def _count_windows(self, file: int) -> int:
        try:
            return self._choice.windows(self._timeline(file))
        except (ValueError, OSError, pyav().FFmpegError):
            return 1  # which is reported in its turn, as `on_error` says

    def _files(self, indices: Any) -> Any:
        return self._starts.searchsorted(indices, "right") - 1

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fingerprint(self) -> str:
        cuts = repr((self._spans, self._choice, self._track)).encode()
        return fingerprint_of([self._listing.names, self._listing.labels, self._starts, cuts])

    def name(self, index: int) -> str:
        file = self._files(index)
        is_one_of_several = self._starts[file + 1] - self._starts[file] > 1
        return self._path(file) + (f", clip {index - self._starts[file]}" if is_one_of_several else "")

    def all_labels(self) -> np.ndarray:
        return np.repeat(self._listing.labels, np.diff(self._starts))

    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        files = self._files(indices)
        distinct, places = np.unique(files, return_inverse=True)
        try:
            timelines = yield from for_each_video(len(distinct), lambda place: self._timeline(distinct[place]))
        except BadSamples as bad:
            rows = (row for row, place in enumerate(places) if place in bad.reasons)
            raise BadSamples({row: bad.reasons[places[row]] for row in rows}) from None
        clips = zip((timelines[place] for place in places), (indices - self._starts[files]).tolist(), strict=True)
        return tuple(clips), np.frombuffer(self._listing.labels, np.int64)[files]
