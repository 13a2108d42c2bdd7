"""Gzip has no random access, so a gzipped record file is inflated once, into `cache_dir` or a temporary folder."""

import contextlib
import glob
import gzip
import io
import os
import shutil
import zlib
from types import ModuleType
from typing import IO, NamedTuple

from isal import igzip, isal_zlib

from feedline.caches.indexes import name_for
from feedline.caches.shared_folder import SharedFolder, in_turn
from feedline.core.errors import DataError
from feedline.core.urls import Url
from feedline.sources.paths import identity, peek, size_of, stamp_of
from feedline.sources.remote.objects import local_copy

_CHUNK = 1 << 20
_ALWAYS_ALLOWED, _MOST_RATIO = 1 << 28, 200


class Inflated(NamedTuple):
    path: str
    is_whole: bool


class Inflater:
    """Temporary files last as long as this does. A machine's ranks share them."""

    def __init__(self, cache_dir: str | None, data_set: list[str]) -> None:
        self._cache_dir, self._name = cache_dir, name_for("inflated", data_set)
        self._shared: SharedFolder | None = None

    def folder(self) -> str:
        with contextlib.suppress(OSError):
            if self._cache_dir is not None:
                os.makedirs(self._cache_dir, exist_ok=True)
                if os.access(self._cache_dir, os.W_OK):
                    return self._cache_dir
        self._shared = self._shared or SharedFolder(self._name)
        return str(self._shared.path)

    def inflate(self, path: str) -> Inflated:
        """A copy's name holds its source's name and version, whether that was whole, and its own checksum."""
        folder = self.folder()
        stem = os.path.join(folder, name_for("inflated", identity(path)))
        version = stem + name_for("", stamp_of(path if isinstance(path, Url) else os.path.realpath(path)))
        with in_turn(stem):
            for earlier in glob.glob(glob.escape(stem) + "-*"):
                if earlier in (f"{version}-{state}-{_checksum(earlier)}" for state in ("whole", "cut")):
                    return Inflated(earlier, "-whole-" in earlier[len(version) :])
                os.unlink(earlier)
            with local_copy(path, folder) if isinstance(path, Url) else open(path, "rb") as packed:
                try:
                    with open(version, "xb") as target:  # if this process is killed, the next removes it above
                        is_whole = _copy(path, packed, target, shutil.disk_usage(folder).free // 2)
                    name = f"{version}-{'whole' if is_whole else 'cut'}-{_checksum(version)}"
                    os.replace(version, name)
                except OSError as error:
                    raise DataError(f"{path} cannot be inflated into {folder}: {error.strerror}.") from None
                finally:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(version)
        return Inflated(name, is_whole)


def inflated_start(path: str, size: int) -> bytes:
    """Of a file that may or may not be gzip."""
    (start,) = peek([(path, 0)], _CHUNK)
    with contextlib.suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(start)) as source:
        return source.read(size)
    return start[:size]


def _checksum(path: str) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            checksum = isal_zlib.crc32(chunk, checksum)
    return checksum


def _copy(path: str, packed: IO[bytes], target: IO[bytes], room: int, library: ModuleType = igzip) -> bool:
    """False if the file is cut short, which keeps its start, or corrupt, which keeps nothing."""
    most = max(_ALWAYS_ALLOWED, _MOST_RATIO * size_of(path))
    packed.seek(0)
    with library.open(packed, "rb") as source:
        try:
            while chunk := source.read1(_CHUNK):
                if target.tell() + len(chunk) > most:
                    raise DataError(
                        f"{path} inflates to over {_MOST_RATIO} times its size. If that is right, gunzip it."
                    )
                if target.tell() + len(chunk) > room:
                    raise DataError(
                        f"{path} inflates to over half the free space. Pass a `cache_dir` on a larger disk."
                    )
                target.write(chunk)
        except EOFError:
            if library is igzip:  # which drops the last megabyte that it had inflated
                target.seek(0)
                _copy(path, packed, target, room, gzip)
            return False
        except (gzip.BadGzipFile, zlib.error, isal_zlib.error):  # type: ignore[misc]
            target.truncate(0)
            return False
    return True
