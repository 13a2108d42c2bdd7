"""Folder listings and record indexes, kept in `cache_dir` and checked against their source on each use."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

_VERSION = 1

Arrays = dict[str, np.ndarray]


def name_for(kind: str, *parts: object) -> str:
    return f"{kind}-v{_VERSION}-{hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]}"


@contextlib.contextmanager
def _written_whole(path: str) -> Iterator[IO[bytes]]:
    """The file gets its name only once it is complete."""
    descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(path), prefix="unfinished-")
    try:
        with open(descriptor, "wb") as file:
            yield file
        os.chmod(temporary, 0o644)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def kept(folder: str | None, name: str, build: Callable[[], Arrays], is_current: Callable[[Arrays], bool]) -> Arrays:
    """What `build` gives, or gave an earlier run. A damaged file or a full disk only costs the building."""
    if folder is None:
        return build()
    path = os.path.join(folder, name + ".npz")
    with contextlib.suppress(Exception), np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive) if archive.zip.testzip() is None else {}  # loading alone can stop short of a checksum
        if arrays.pop("names").tolist() == sorted(arrays) and is_current(arrays):
            return arrays
    arrays = build()
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        with _written_whole(path) as file:
            np.savez(file, names=np.array(sorted(arrays)), **arrays)  # type: ignore[arg-type]
    return arrays


def kept_at_version(folder: str | None, name: str, build: Callable[[], Arrays], version: str) -> Arrays:
    """As `kept`, for arrays that hold for as long as `version` is the same."""
    stated = np.array(version)
    return kept(folder, name, lambda: build() | {"version": stated}, lambda old: old["version"] == stated)
