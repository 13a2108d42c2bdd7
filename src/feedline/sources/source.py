"""What every reader stands on."""

import abc
import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.tasks import Steps


class Source(abc.ABC):
    """Samples by index. Shuffling, shards, resuming and caches are built on this, once. Methods are thread-safe."""

    location: str = ""
    """Where the data lies. It only names cache files."""
    is_remote = False
    """Whether any sample comes over the network."""
    class_names: list[str] | None = None
    categories: dict[int, dict[str, Any]] | None = None

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Differs between data sets, but not when one is moved."""

    @abc.abstractmethod
    def name(self, index: int) -> str:
        """What to call a sample in messages."""

    @abc.abstractmethod
    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        """The reader's outputs. Raises `BadSamples`."""

    def all_labels(self) -> np.ndarray | None:
        """Every sample's class, if that can be had without reading the samples."""
        return None


class StoredSource(Source):
    """A source whose samples are records of bytes, which a cache can keep."""

    @abc.abstractmethod
    def fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        """Raises `BadSamples`."""

    @abc.abstractmethod
    def stamp(self, index: int) -> bytes:
        """Names this record's bytes as they are now, without reading them. Raises `OSError`."""

    def learn_stamps(self, indices: np.ndarray) -> Steps[None]:
        """Called first, for a source that can ask about many records at once."""
        yield from ()

    @abc.abstractmethod
    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        """The reader's outputs. Raises `BadSamples`."""

    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        return self.fields(indices, (yield from self.fetch(indices, pool)), pool)


def fingerprint_of(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]
