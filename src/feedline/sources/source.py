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
    """Records by index. Shuffling, shards, resuming and caches are built on this, once. Methods are thread-safe."""

    location: str = ""
    """Where the data lies. It only names cache files."""
    class_names: list[str] | None = None

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Differs between data sets, but not when one is moved."""

    @abc.abstractmethod
    def name(self, index: int) -> str:
        """What to call a record in messages."""

    @abc.abstractmethod
    def fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        """The records' bytes. Raises `BadSamples`."""

    @abc.abstractmethod
    def stamp(self, index: int) -> bytes:
        """Names this record's bytes as they are now, without reading them. Raises `OSError`."""

    @abc.abstractmethod
    def fields(self, indices: np.ndarray, records: Blobs) -> tuple[Any, ...]:
        """The reader's outputs."""


def fingerprint_of(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]
