"""Local paths and URLs alike: what a `path` argument stands for, and what lies there."""

import glob
import io
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from feedline.core.errors import DataError, PipelineError
from feedline.core.urls import StorageOptions, Url, is_url
from feedline.sources.remote import folders, objects

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_CHAINED = re.compile(r"\w+(://[^?]*)?::(\w+::)*\w+://")
_MOST_FILES = 1 << 22


def absolute(path: Path, options: StorageOptions | None = None) -> str:
    """So that a later change of directory cannot change the data. A URL becomes a `Url`."""
    if not isinstance(options, Mapping | None):
        raise PipelineError("`storage_options` must be a dict.")
    if isinstance(path, Url):
        return path
    text = path if isinstance(path, str) else str(path) if is_url(str(path)) else os.fsdecode(path)
    if _CHAINED.match(text):
        raise PipelineError("fsspec's chained URLs are not read. Give the plain URL: Feedline has its own cache.")
    if is_url(text) and not text.startswith("file://"):
        return Url.parse(text, options)
    return os.path.join(os.getcwd(), os.path.expanduser(text.removeprefix("file://")))


def as_list(paths: Paths, options: StorageOptions | None = None) -> list[str]:
    return [absolute(path, options) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def join(folder: str, name: str, options: StorageOptions | None = None) -> str:
    """As with an absolute path, a `name` that is a URL stands alone."""
    if is_url(name):
        return absolute(name, options)
    return folder.child(name) if isinstance(folder, Url) else os.path.join(folder, name)


def parent(path: str) -> str:
    return path.at(os.path.dirname(path)) if isinstance(path, Url) else os.path.dirname(path)


def identity(path: str) -> str:
    """The same for all the ways to name one file."""
    return objects.identity(path) if isinstance(path, Url) else os.path.realpath(path)


def is_file(path: str) -> bool:
    return objects.pinned([path])[0].status is not None if isinstance(path, Url) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    if isinstance(path, Url):
        return not (glob.has_magic(path) or _RANGE.search(path) or is_file(path)) and bool(names_in(path))
    return os.path.isdir(path)


def names_in(folder: str) -> list[str]:
    if not isinstance(folder, Url):
        return os.listdir(folder)
    page = objects.folder_if_any(folder)
    return [*page.files, *page.folders]


def size_of(path: str) -> int:
    return path.status.size if isinstance(path, Url) and path.status else os.path.getsize(path)


def opened(path: str) -> IO[bytes]:
    """For a file that is read whole."""
    return io.BytesIO(objects.read_whole(path)) if isinstance(path, Url) else open(path, "rb")


def lines_in(path: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, after its number."""
    with io.TextIOWrapper(opened(path), encoding="utf-8-sig") as lines:
        try:
            yield from ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))
        except UnicodeDecodeError as error:
            raise DataError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None


def peek(places: Sequence[tuple[str, int]], size: int) -> list[bytes]:
    """Up to `size` bytes at each of these offsets, in files that `expand` gave."""
    spans = [range(max(offset, 0), min(max(offset, 0) + size, size_of(path))) for path, offset in places]
    rows = [row for row, (path, _) in enumerate(places) if isinstance(path, Url)]
    urls: list[Any] = [places[row][0] for row in rows]
    found = dict(zip(rows, objects.read_spans(urls, [spans[row] for row in rows]), strict=True)) if rows else {}
    for row in set(range(len(places))) - set(rows):
        with open(places[row][0], "rb", buffering=0) as file:
            found[row] = os.pread(file.fileno(), size, spans[row].start)
    return [found[row] for row in range(len(places))]


def _numbered(pattern: str, room: int) -> list[str]:
    """`{000..127}`, as shells and WebDataset read it."""
    if (found := _RANGE.search(pattern)) is None:
        return [pattern]
    numbers = range(int(found[1]), int(found[2]) + 1)
    if not 0 < numbers.stop - numbers.start <= room:
        raise DataError(f"{pattern} stands for no files, or for more than {_MOST_FILES:,}.")
    endings = _numbered(pattern[found.end() :], room // len(numbers))
    return [f"{pattern[: found.start()]}{number:0{len(found[1])}}{ending}" for number in numbers for ending in endings]


def _matches(pattern: str) -> list[str]:
    """Folders that exist are taken literally, even with brackets in their names."""
    folder = os.path.dirname(pattern)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return sorted(glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True))


def _local_files(given: str) -> Iterator[tuple[str, list[str]]]:
    for pattern in [given] if os.path.exists(given) else _numbered(given, _MOST_FILES):
        yield pattern, [pattern] if os.path.exists(pattern) else _matches(pattern)


def _urls_in(given: Url) -> list[Url]:
    return [given] if given.status else [given.at(text) for text in _numbered(given, _MOST_FILES)]


def expand(patterns: list[str], keep_folders: bool = False) -> list[str]:
    """Each glob's matches are sorted. A name that exists is never taken for a pattern. URLs get their status."""
    urls = [_urls_in(given) if isinstance(given, Url) else [] for given in patterns]
    looked_up = iter(objects.pinned([url for some in urls for url in some]))
    paths: list[str] = []
    for given, some in zip(patterns, urls, strict=True):
        remote = (
            (url, [url] if url.status or (keep_folders and is_folder(url)) else folders.matches(url))
            for url in itertools.islice(looked_up, len(some))
        )
        for pattern, matches in remote if some else _local_files(given):
            if not matches:
                raise DataError(f"No file matches {pattern}.")
            paths += matches
    if not paths:
        raise DataError("The list of paths is empty.")
    return paths


def stamp_of(path: str | bytes) -> bytes:
    """Changes whenever the file does."""
    if isinstance(path, Url):
        return f"{objects.identity(path)} {objects.version_of(path)}".encode()
    status = os.stat(path)
    fields = os.fsencode(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return b"%b %d %d %d %d" % fields
