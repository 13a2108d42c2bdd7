"""A folder's listing, kept in `cache_dir` for as long as none of its folders changes."""

import os
import time
from collections.abc import Callable

import numpy as np

from feedline.caches.indexes import Arrays, kept, name_for
from feedline.sources.listing import Listing
from feedline.sources.paths import stamp_of
from feedline.sources.source import fingerprint_of

_CLOCK_TICK = 0.02


def _joined(names: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(name + b"\0" for name in names), np.uint8)


def _split(joined: np.ndarray) -> list[bytes]:
    return joined.tobytes().split(b"\0")[:-1]


def _version(folders: list[bytes]) -> str:
    return fingerprint_of(map(stamp_of, folders))


def kept_listing(cache_dir: str | None, settings: object, make: Callable[[], Listing]) -> Listing:
    if cache_dir is None:
        return make()

    def build() -> Arrays:
        started, listing = time.time(), make()
        version = _version(listing.folders)
        # A folder that changed during the listing, or too shortly before for its time to tell, proves nothing.
        is_settled = max(os.stat(folder).st_ctime for folder in listing.folders) < started - _CLOCK_TICK
        return {
            "version": np.array(version if is_settled else ""),
            "folders": _joined(listing.folders),
            "classes": _joined([os.fsencode(name) for name in listing.class_names or ()]),
            "files": np.frombuffer(listing.names, np.uint8),
            "starts": np.frombuffer(listing.starts, np.int64),
            "labels": np.frombuffer(listing.labels, np.int64),
        }

    arrays = kept(
        cache_dir, name_for("listing", settings), build, lambda old: old["version"] == _version(_split(old["folders"]))
    )
    listing = Listing()
    listing.names += arrays.pop("files").data
    listing.starts.frombytes(arrays.pop("starts").view(np.uint8).data)
    listing.labels.frombytes(arrays.pop("labels").view(np.uint8).data)
    listing.class_names = [os.fsdecode(name) for name in _split(arrays["classes"])] or None
    return listing
