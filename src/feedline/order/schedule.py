"""All the epoch and shard arithmetic.

A step takes the next run of positions in the unsharded order and deals them out to the shards like cards. So after
any step the same prefix has been consumed whatever the shard count, and one position describes it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError
from feedline.order.permutation import shuffled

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


@dataclass(frozen=True)
class Schedule:
    size: int
    batch_size: int
    last_batch: LastBatch
    shard_id: int
    num_shards: int
    shuffle_seed: int | None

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

    def samples(self, cursors: list[Cursor]) -> tuple[Samples, list[int]]:
        """The rows of these steps of one epoch, and how many each step has."""
        steps = [np.arange(start + self.shard_id, start + self._span(start), self.num_shards) for _, start in cursors]
        epoch, positions = cursors[0].epoch, np.concatenate(steps) if len(steps) > 1 else steps[0]
        indices = positions % self.size
        if self.shuffle_seed is not None:
            indices = shuffled(indices, self.size, self.shuffle_seed, epoch)
        return Samples(epoch, positions, indices, positions >= self.size), [len(step) for step in steps]
