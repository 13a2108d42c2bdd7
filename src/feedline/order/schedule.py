"""All the epoch and shard arithmetic.

A step takes the next run of positions in the unsharded order and deals them out to the shards like cards. So after
any step the same prefix has been consumed whatever the shard count, and one position describes it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError
from feedline.order.samplers import Order, each_once

LastBatch = Literal["partial", "drop", "pad"]
ENDLESS = 1 << 62
"""The size of a pipeline that has no reader."""


class Cursor(NamedTuple):
    epoch: int
    position: int


class Samples(NamedTuple):
    """The rows of one batch."""

    epoch: int
    positions: np.ndarray  # in the epoch's unsharded order; they key the random draws
    indices: np.ndarray  # in the data set
    padding: np.ndarray

    def take(self, rows: slice | list[int] | np.ndarray) -> "Samples":
        return Samples(self.epoch, self.positions[rows], self.indices[rows], self.padding[rows])


@dataclass(frozen=True)
class Schedule:
    size: int
    batch_size: int
    last_batch: LastBatch
    shard_id: int
    num_shards: int
    shuffle_seed: int | None
    order: Order | None = None
    """A sampler's, whose length `size` then is."""

    @property
    def _full_step(self) -> int:
        return self.batch_size * self.num_shards

    def steps(self, position: int = 0) -> int:
        """How many are left in an epoch from `position`."""
        left = self.size - position
        steps = left // self._full_step if self.last_batch == "drop" else -(-left // self._full_step)
        if steps == 0 and position == 0:
            raise PipelineError(
                f'last_batch="drop" leaves nothing of {self.size} samples, with batch_size={self.batch_size} and '
                f'{self.num_shards} shard(s). Use a smaller batch, or last_batch="pad".'
            )
        if self.last_batch == "partial" and left < steps * self.num_shards:
            raise PipelineError(
                f"{left} samples cannot give each of {self.num_shards} shards the same number of batches, none empty, "
                f'with batch_size={self.batch_size}. Use last_batch="pad", and fn.sample.is_padding() to tell repeats.'
            )
        return steps

    def shard_size(self) -> int:
        """The rows that the largest shard gives in an epoch."""
        return -(-self.size // self.num_shards) if self.last_batch == "partial" else self.steps() * self.batch_size

    def batch_sizes(self) -> set[int]:
        """Those that occur in a whole epoch, on any shard."""
        steps = self.steps()
        position, spans = max(steps - 2, 0) * self._full_step, [self._full_step] * (steps > 2)
        for _ in range(min(steps, 2)):  # only the last two can be short
            spans.append(self._span(position))
            position += spans[-1]
        return {size for span in spans for size in (span // self.num_shards, -(-span // self.num_shards))}

    def settle(self, cursor: Cursor) -> Cursor:
        """Move to the next epoch if this one has no step left."""
        return cursor if cursor.position < self.size and self.steps(cursor.position) else Cursor(cursor.epoch + 1, 0)

    def _span(self, position: int) -> int:
        left = self.size - position
        if self.last_batch != "partial" or left >= self._full_step + self.num_shards:
            return self._full_step
        return left if left <= self._full_step else left - self.num_shards  # leave the last step one for each shard

    def after(self, cursor: Cursor) -> Cursor:
        return self.settle(Cursor(cursor.epoch, cursor.position + self._span(cursor.position)))

    def steps_before(self, cursor: Cursor) -> int:
        return -(-cursor.position // self._full_step)

    def pick(self, positions: np.ndarray, epoch: int) -> np.ndarray:
        return (self.order or each_once(self.size)).pick(positions, self.shuffle_seed, epoch)

    def _positions(self, start: int) -> np.ndarray:
        if self.order is not None and self.order.batch_size is not None:  # whole batches are dealt out
            return np.arange(self.batch_size) + start + self.shard_id * self.batch_size
        return np.arange(start + self.shard_id, start + self._span(start), self.num_shards)

    def samples(self, cursors: list[Cursor]) -> tuple[Samples, list[int]]:
        """The rows of these steps of one epoch, and how many each step has."""
        steps = [self._positions(cursor.position) for cursor in cursors]
        epoch, positions = cursors[0].epoch, np.concatenate(steps) if len(steps) > 1 else steps[0]
        indices = self.pick(positions % self.size, epoch)
        return Samples(epoch, positions, indices, positions >= self.size), [len(step) for step in steps]
