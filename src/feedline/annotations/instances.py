"""Batches with a row for each instance of each sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline.core.ragged import Batch, Ragged, starts_of


class Rows(NamedTuple):
    values: np.ndarray
    """Every sample's rows, end to end."""
    counts: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "Rows":
        if isinstance(batch, Ragged):
            counts = batch.shapes[:, 0]
            return cls(batch.values.reshape(counts.sum(), *batch.shapes[:, 1:].max(axis=0)), counts)
        return cls(batch.reshape(len(batch) * batch.shape[1], *batch.shape[2:]), np.full(len(batch), batch.shape[1]))

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def starts(self) -> np.ndarray:
        return starts_of(self.counts)

    def ragged(self) -> Ragged:
        shapes = np.tile(self.values.shape, (len(self.counts), 1))
        shapes[:, 0] = self.counts
        return Ragged(np.ascontiguousarray(self.values).reshape(-1), shapes)

    def where(self, keep: np.ndarray) -> "Rows":
        return Rows(self.values[keep], np.bincount(self.owners[keep], minlength=len(self.counts)))

    def of_samples(self, samples: np.ndarray) -> "Rows":
        counts = self.counts[samples]
        return Rows(self.values[runs(self.starts[samples], counts)], counts)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Each sample has its rows from every part."""
        order = np.concatenate([part.owners for part in parts]).argsort(kind="stable")
        return cls(
            np.concatenate([part.values for part in parts])[order], np.sum([part.counts for part in parts], axis=0)
        )


def runs(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """These ranges, end to end."""
    return np.repeat(starts - starts_of(counts), counts) + np.arange(counts.sum())
