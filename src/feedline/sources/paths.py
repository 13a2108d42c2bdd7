"""The record files that a `path` argument stands for."""

import glob
import os
import re
from collections.abc import Sequence

from feedline.core.errors import DataError

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_MOST_FILES = 1 << 22


def absolute(path: Path) -> str:
    """So that a later change of directory cannot change the data."""
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def as_list(paths: Paths) -> list[str]:
    return [absolute(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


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


def expand(patterns: list[str]) -> list[str]:
    """Each glob's matches are sorted. A name that exists is never taken for a pattern."""
    paths = []
    for pattern in (
        each for given in patterns for each in ([given] if os.path.exists(given) else _numbered(given, _MOST_FILES))
    ):
        matches = [pattern] if os.path.exists(pattern) else _matches(pattern)
        if not matches:
            raise DataError(f"No file matches {pattern}.")
        paths += matches
    if not paths:
        raise DataError("The list of paths is empty.")
    return paths


def stamp_of(path: str | bytes) -> bytes:
    """Changes whenever the file does."""
    status = os.stat(path)
    fields = os.fsencode(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return b"%b %d %d %d %d" % fields
