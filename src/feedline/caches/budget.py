"""Which stores a pipeline's cache options call for, how large they are, and where they lie."""

import hashlib
import logging
import os
import shutil
from pathlib import Path
from typing import Literal

import numpy as np

from feedline.caches.shared_folder import SharedFolder
from feedline.caches.store import FORMAT_VERSION, Store
from feedline.core.urls import is_url

CacheMode = Literal["none", "index", "encoded", "decoded"]
DEFAULT_INDEX_BYTES = 2 << 30
_MOST_REMOTE_BYTES, _REMOTE_PART_OF_DISK = 64 << 30, 4
_INDEX_PART = 50  # of `cache_bytes`, where they are mostly for records or pixels


class Caches:
    def __init__(
        self, mode: CacheMode, folder: str | None, capacity: int, location: str, entries: int, share_index: bool
    ) -> None:
        """`location` and `entries` are the data set's."""
        self._entries = entries
        # Rounded up, so that a data set that grows a little keeps its files.
        self._slots = 1 << max(entries - 1, 15).bit_length()
        self._name = hashlib.sha256(
            os.fsencode(location if is_url(location) else os.path.realpath(location))
        ).hexdigest()[:16]
        self._bytes_seen = self._files_seen = 0
        self._index_bytes = capacity if mode == "index" else min(capacity // _INDEX_PART, DEFAULT_INDEX_BYTES)
        self._shared: SharedFolder | None = None
        self.stores: dict[str, Store] = {}
        if mode != "none":
            self.stores["index"] = self._open("index", self._index_bytes, folder, share_index)
        if mode in ("encoded", "decoded"):
            self.stores[mode] = self._open(mode, capacity - self._index_bytes, folder, share=False)

    def open_remote(self, folder: str | None, capacity: int | None) -> None:
        """Records that came from URLs. They go on disk or nowhere."""
        try:
            folder = folder or self._shared_folder()
            path = Path(folder, f"remote-v{FORMAT_VERSION}-{self._name}")
            if capacity is None:
                room = shutil.disk_usage(folder).free + sum(
                    file.stat().st_size for file in path.parent.glob(path.name + "-*")
                )
                capacity = min(room // _REMOTE_PART_OF_DISK, _MOST_REMOTE_BYTES)
            self.stores["remote"] = Store(capacity, self._slots, path)
        except OSError as error:
            logging.getLogger("feedline").warning("Records from URLs are not cached: %s", error)

    def _shared_folder(self) -> str:
        self._shared = self._shared or SharedFolder(self._name)
        return str(self._shared.path)

    def _open(self, kind: str, capacity: int, folder: str | None, share: bool) -> Store:
        try:
            if folder is None and share:
                folder = self._shared_folder()
            if folder is not None:
                os.makedirs(folder, exist_ok=True)
                return Store(capacity, self._slots, Path(folder, f"{kind}-v{FORMAT_VERSION}-{self._name}"))
        except OSError as error:
            logging.getLogger("feedline").warning("The %s cache stays in this process's memory: %s", kind, error)
        return Store(capacity, self._slots)

    def leave_shared_folder(self) -> None:
        if self._shared is not None:
            self._shared.leave()

    def seek_share(self, sizes: np.ndarray) -> float:
        """The part of its size that each file's seek points may take, for all of the data set's to fit."""
        self._bytes_seen += int(sizes.sum())
        self._files_seen += len(sizes)
        return 0.95 * self._index_bytes * self._files_seen / max(self._bytes_seen * self._entries, 1)
