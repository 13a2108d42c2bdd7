"""A source whose samples are clips of video files."""

import functools
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from feedline.caches.indexes import kept_at_version, name_for
from feedline.codecs.images import explain
from feedline.codecs.video.container import Track, faults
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
_KEPT_BYTES = 1 << 27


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
        except faults() as error:
            is_system = isinstance(error, OSError) and error.strerror
            reasons[row] = f"it cannot be read: {error.strerror}" if is_system else explain(error)  # type: ignore[attr-defined]

    yield for_each(count, work)
    if reasons:
        raise BadSamples(reasons)
    return tuple(results[row] for row in range(count))


def video_in(contents: bytes, track: int) -> Video:
    return Video(Track(contents, track), index_of(Track(contents, track)), hashlib.sha256(contents).digest())


class _Indexes:
    """Those of files that were opened lately. An hour of video takes 4 MB."""

    def __init__(self) -> None:
        self._kept, self._bytes = dict[bytes, VideoIndex](), 0

    def of(self, track: Track, stamp: bytes) -> VideoIndex:
        if (index := self._kept.get(stamp)) is None:
            index = index_of(track)
            if self._bytes > _KEPT_BYTES:
                self._kept, self._bytes = {}, 0
            self._kept[stamp] = index
            self._bytes += index.nbytes
        return index


def _stamp_if_any(path: str) -> bytes:
    try:
        return stamp_of(path)
    except (OSError, ValueError):
        return b""


class VideoSource(Source):
    """It gives each sample's timeline with the number of its clip there, and its label."""

    def __init__(
        self, root: str, listing: Listing, spans: Sequence[Span], choice: ClipChoice, track: int, cache_dir: str | None
    ) -> None:
        """`spans` is empty, or has one for each file."""
        if b"://" in listing.names and any(map(is_url, listing)):
            raise PipelineError(f"It {NOT_LOCAL}")
        self._listing, self._spans, self._choice, self._track = listing, spans, choice, track
        self.location, self.class_names, self._indexes = root, listing.class_names, _Indexes()
        cuts = repr((spans, choice, track)).encode()
        self._settings = fingerprint_of([listing.names, listing.labels, cuts])
        counts = np.full(len(listing), choice.count) if choice.count else self._counts(cache_dir)
        self._starts = np.append(0, np.maximum(counts, 1).cumsum())  # a bad file is one sample, reported in its turn

    def _path(self, file: int) -> str:
        return os.path.join(self.location, self._listing[file])

    def _timeline(self, file: int) -> Timeline:
        track, stamp = Track(self._path(file), self._track), stamp_of(self._path(file))
        video = Video(track, self._indexes.of(track, stamp), stamp)
        return Timeline(video, self._spans[file] if self._spans else Span(), self._choice.fps)

    def _counts(self, cache_dir: str | None) -> np.ndarray:
        """Of each file's clips. A failure may pass, so a 0 from an earlier run does not count."""
        files, count = range(len(self._listing)), functools.cache(self._count_windows)
        version = fingerprint_of(_stamp_if_any(self._path(file)) for file in files) if cache_dir else ""
        name = name_for("clips", self.location, self._settings)
        kept = kept_at_version(cache_dir, name, lambda: {"counts": np.array([*map(count, files)])}, version)
        return np.array([known or count(file) for file, known in enumerate(kept["counts"].tolist())])

    def _count_windows(self, file: int) -> int:
        try:
            return self._choice.windows(self._timeline(file))
        except faults():
            return 0

    def _as_counted(self, file: int) -> Timeline:
        timeline, counted = self._timeline(file), self._starts[file + 1] - self._starts[file]
        if (count := self._choice.count or self._choice.windows(timeline)) != counted:
            raise ValueError(f"it has {count} clips, but was unreadable or different when the pipeline was built")
        return timeline

    def _files(self, indices: Any) -> Any:
        return self._starts.searchsorted(indices, "right") - 1

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fingerprint(self) -> str:
        return fingerprint_of([self._settings.encode(), self._starts])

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
            timelines = yield from for_each_video(len(distinct), lambda place: self._as_counted(distinct[place]))
        except BadSamples as bad:
            rows = (row for row, place in enumerate(places) if place in bad.reasons)
            raise BadSamples({row: bad.reasons[places[row]] for row in rows}) from None
        clips = zip((timelines[place] for place in places), (indices - self._starts[files]).tolist(), strict=True)
        return tuple(clips), np.frombuffer(self._listing.labels, np.int64)[files]
