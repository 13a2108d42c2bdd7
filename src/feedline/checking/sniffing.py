"""Which reader takes what lies at a path."""

import os
from typing import Literal

from feedline.core.errors import DataError
from feedline.sources.formats.framing import RECORDIO_MAGIC, starts_tfrecord
from feedline.sources.inflating import inflated_start
from feedline.sources.listing import IMAGE_PATTERNS, matcher
from feedline.sources.paths import expand, is_file, is_folder, join, names_in
from feedline.sources.videos import VIDEO_PATTERNS

Format = Literal["folder", "videos", "list", "coco", "tfrecord", "tar", "lmdb", "recordio"]

_START = 512
_LMDB_MAGIC = 0xBEEFC0DE
_MOST_SNIFFED = 64
"""Of a folder's files, in search of a file of records."""


def _records_in(path: str) -> Format | None:
    start = inflated_start(path, _START)
    if starts_tfrecord(start):
        return "tfrecord"
    if start.startswith(RECORDIO_MAGIC.to_bytes(4, "little")):
        return "recordio"
    if start[16:20] == _LMDB_MAGIC.to_bytes(4, "little"):
        return "lmdb"
    return "tar" if start[257:262] == b"ustar" else None


def _format_of_file(path: str) -> Format | None:
    start = inflated_start(path, _START).removeprefix(b"\xef\xbb\xbf").lstrip()
    return _records_in(path) or (None if b"\0" in start or not start else "coco" if start[:1] == b"{" else "list")


def _first_records(paths: list[str]) -> tuple[Format | None, str]:
    """One that is damaged at its start says nothing."""
    return next(((found, path) for path in paths[:_MOST_SNIFFED] if (found := _records_in(path))), (None, ""))


def _in_folder(folder: str, stated: Format | None) -> tuple[Format, list[str]]:
    """Files of records if it has some, with those of their names' kind; otherwise it is of images or videos."""
    if stated == "videos":
        return stated, [folder]
    names = [] if stated == "folder" else sorted(name for name in names_in(folder) if not name.startswith("."))
    if "data.mdb" in names:
        return "lmdb", [folder]
    files = [path for name in names[:_MOST_SNIFFED] if is_file(path := join(folder, name))]
    found, first = _first_records(expand(files) if files else [])
    if found is None:
        if stated not in (None, "folder"):
            raise DataError(f"{folder} has no file that starts as {stated} does. Name the files themselves.")
        return stated or ("videos" if _holds_videos(folder) else "folder"), [folder]
    alike = [join(folder, name) for name in names if _suffix(name) == _suffix(first)]
    return stated or found, [path for path in alike if is_file(path)]


def _holds_videos(folder: str) -> bool:
    """By the first picture or video that a walk meets."""
    is_video, is_image = (matcher(patterns, case_sensitive=False) for patterns in (VIDEO_PATTERNS, IMAGE_PATTERNS))
    for _, folders, files in os.walk(os.fsencode(folder)):
        folders.sort()
        if (has_videos := any(map(is_video, files))) or any(map(is_image, files)):
            return has_videos
    return False


def _suffix(name: str) -> str:
    """Without the numbers that shards differ in."""
    return "".join(letter for letter in os.path.splitext(name)[1] if not letter.isdigit())


def sniff(given: list[str], stated: Format | None) -> tuple[Format, list[str]]:
    """The format, and the paths to give its reader. `given` may have patterns."""
    paths = expand(given, keep_folders=True)
    if any(map(is_folder, paths)):
        found = [_in_folder(path, stated) if is_folder(path) else sniff([path], stated) for path in paths]
        if len(formats := {each for each, _ in found}) > 1:
            raise DataError(f"These paths are of several formats: {', '.join(sorted(formats))}. Check each apart.")
        return found[0][0], [path for _, some in found for path in some]
    if odd := next((path for path in paths if not is_file(path)), None):
        raise DataError(f"{odd} is neither a file nor a folder.")
    if (known := stated or _first_records(paths)[0] or _format_of_file(paths[0])) is None:
        raise DataError(f"{paths[0]} is not of a format that a reader takes. If its start is damaged, give --format.")
    return known, paths
