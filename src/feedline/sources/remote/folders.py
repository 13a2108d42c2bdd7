"""Walk a store's folders, a whole level at a time."""

import fnmatch
import glob
import urllib.parse
from collections.abc import Callable

from feedline.core.errors import DataError
from feedline.core.urls import Url
from feedline.sources.remote import objects
from feedline.sources.remote.protocol import Page

DEEPEST = 64


def walk(root: Url, is_wanted: Callable[[list[str]], object]) -> dict[str, Page]:
    """By path from `root`, which is empty or ends in a slash. `is_wanted` gets a folder's path as its parts."""
    found, level = {"": objects.folder_if_any(root)}, [""]
    for _ in range(DEEPEST + 1):
        inner = (path + name for path in level for name in found[path].folders)
        if not (level := [path + "/" for path in inner if is_wanted(path.split("/"))]):
            break
        if nameless := next((path for path in level if not path.split("/")[-2]), None):
            place = f"{root.removesuffix('/')}/{nameless}"
            raise DataError(f"{place} holds objects with two slashes in a row in their names. Rename them.")
        found.update(zip(level, objects.folders([*map(root.child, level)]), strict=True))
    return found


def _fits(parts: list[str], patterns: list[str], is_folder: bool) -> bool:
    """For a folder: whether something in it could match. As in a shell, no wildcard matches a hidden name."""
    if not parts or not patterns:
        return not parts and bool(patterns) == is_folder
    is_shown = patterns[0].startswith(".") or not parts[0].startswith(".")
    if patterns[0] == "**":
        return _fits(parts, patterns[1:], is_folder) or (is_shown and _fits(parts[1:], patterns, is_folder))
    return is_shown and fnmatch.fnmatchcase(parts[0], patterns[0]) and _fits(parts[1:], patterns[1:], is_folder)


def matches(pattern: Url) -> list[Url]:
    parts = pattern.split("/")
    first = next((place for place in range(3, len(parts)) if glob.has_magic(parts[place])), None)
    if first is None:
        return []
    root = pattern.at("/".join(parts[:first]))
    patterns = [urllib.parse.unquote(part) if pattern.is_web else part for part in parts[first:]]
    patterns += ["*"] * (patterns[-1] == "**")
    found = {
        path + name: status
        for path, page in walk(root, lambda folder: _fits(folder, patterns, is_folder=True)).items()
        for name, status in page.files.items()
        if _fits((path + name).split("/"), patterns, is_folder=False)
    }
    return objects.pinned([root.child(name, found[name]) for name in sorted(found)])
