"""WebDataset: tar files in which a sample's parts are neighbours."""

import contextlib
import os
from typing import Any, NamedTuple

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, refuse
from feedline.core.ragged import Ragged
from feedline.sources.formats.framing import BROKEN
from feedline.sources.formats.tar import NAME_BYTES, find_samples
from feedline.sources.records import RecordSource

NO_LABEL = -1


class Part(NamedTuple):
    extensions: list[str]
    dtype: np.dtype | None
    """None for a whole number written as text."""


class WebDatasetSource(RecordSource):
    def __init__(
        self, patterns: list[str], parts: list[Part], if_missing: str, ignore_case: bool, cache_dir: str | None
    ) -> None:
        self._parts, self._if_missing, self._ignore_case = parts, if_missing, ignore_case
        self.columns = 2 + len(parts)
        super().__init__(patterns, cache_dir, ([part.extensions for part in parts], if_missing == "skip", ignore_case))

    def find(self, number: int, size: int) -> np.ndarray:
        with self.scanning(number) as file:
            samples = find_samples(file, size, [part.extensions for part in self._parts], self._ignore_case)
        is_whole, is_broken = samples[:, 2:].all(axis=1), samples[:, 1] == BROKEN
        # A sample beside damage has probably lost its member there, so the damage's error stands for it.
        beside = np.pad(is_broken, 1)
        may_lack = ~(beside[:-2] | beside[2:]) & (self._if_missing != "skip")
        return samples[is_whole | is_broken | may_lack]

    def name(self, index: int) -> str:
        with contextlib.suppress(OSError):
            if self.records[index, 1] != BROKEN and not self.is_remote:  # it would cost a request
                member = self.peek(self.file_of(index), self.records[index, 0], NAME_BYTES).partition(b"\0")[0]
                return f"{super().name(index)} ({os.fsdecode(member)})"
        return super().name(index)

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        results: list[Any] = []
        for (extensions, dtype), places in zip(self._parts, self.records[indices, 2:].T, strict=True):
            members, named = records.part(places >> 32, places & 0xFFFFFFFF), " or ".join(extensions)
            if self._if_missing == "error":
                refuse(
                    places == 0, f"it has no {named} member", remedy='Pass missing_component_behavior="skip" or "empty"'
                )
            if dtype is None:
                results.append(_numbers(members, places != 0, named))
            elif dtype == np.uint8:
                results.append(members)
            else:
                refuse(
                    members.sizes % dtype.itemsize,
                    f"its {named} member is not a whole number of {dtype}",
                    remedy="Correct `dtypes`",
                )
                results.append(
                    Ragged(members.to_ragged().values.view(dtype), members.sizes[:, np.newaxis] // dtype.itemsize)
                )
        return tuple(results)


def _numbers(members: Blobs, present: np.ndarray, named: str) -> np.ndarray:
    numbers, reasons = np.full(len(members), NO_LABEL, np.int64), {}
    for row in np.flatnonzero(present).tolist():
        try:
            numbers[row] = int(members[row].decode("utf-8-sig"))
        except (ValueError, OverflowError):
            reasons[row] = f"its {named} member is {members[row][:40]!r}, not a whole number"
    if reasons:
        raise BadSamples(reasons, "Repair it, or pass `dtypes` to have its bytes")
    return numbers
