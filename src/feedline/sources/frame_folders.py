"""A source whose samples are runs of the pictures in a folder."""

import itertools
import os
import re
from typing import Any

import numpy as np

from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, DataError
from feedline.core.tasks import Steps
from feedline.core.urls import StorageOptions
from feedline.sources.files import FileSource
from feedline.sources.listing import Listing
from feedline.sources.source import Source, fingerprint_of


def _by_number(name: str) -> list[tuple[int, str]]:
    """So that 10.png follows 9.png."""
    parts = re.split(r"([0-9]+)", os.path.splitext(name)[0].casefold())
    return [(int(part), "") if place % 2 else (0, part) for place, part in enumerate(parts)]


class FrameFolders(Source):
    """It gives the files of all frames, end to end, and labels. Each folder that holds pictures is one stream."""

    def __init__(
        self, root: str, listing: Listing, length: int, stride: int, step: int, options: StorageOptions | None
    ) -> None:
        self._files, self._offsets = FileSource(root, listing, options), np.arange(length) * stride
        self.location, self.is_remote, self.class_names = root, self._files.is_remote, listing.class_names
        order, starts, self._short, frames, samples = [], [], dict[int, int](), 0, 0
        for _, stream in itertools.groupby(enumerate(listing), lambda file: os.path.dirname(file[1])):
            files = [number for number, _ in sorted(stream, key=lambda file: _by_number(file[1]))]
            if (room := len(files) - self._offsets[-1]) <= 0:  # one sample, so that it is reported in its turn
                self._short[samples] = len(files)
            starts.append(frames + np.arange(0, max(room, 1), step))
            order.append(np.array(files))
            frames, samples = frames + len(files), samples + len(starts[-1])
        if not order:
            raise DataError(f"{root} has no frames.")
        self._order, self._starts = np.concatenate(order), np.concatenate(starts)

    def __len__(self) -> int:
        return len(self._starts)

    def fingerprint(self) -> str:
        return fingerprint_of([self._files.fingerprint().encode(), self._starts, self._offsets])

    def name(self, index: int) -> str:
        return f"the sequence from {self._files.name(self._order[self._starts[index]])}"

    def all_labels(self) -> np.ndarray:
        return self._files.all_labels()[self._order[self._starts]]

    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        reason = f"its folder has {{}} frames, but a sequence spans {self._offsets[-1] + 1}"
        if short := {row: reason.format(self._short[at]) for row, at in enumerate(indices) if at in self._short}:
            raise BadSamples(short, "Ask for shorter sequences")
        frames = self._order[self._starts[indices, np.newaxis] + self._offsets].reshape(-1)
        try:
            files, labels = yield from self._files.read(frames, pool)
        except BadSamples as bad:
            reasons = {row: f"{self._files.name(frames[row])}: {why}" for row, why in bad.reasons.items()}
            raise BadSamples({row // len(self._offsets): why for row, why in reasons.items()}, bad.remedy) from None
        return files, labels[:: len(self._offsets)].copy()
