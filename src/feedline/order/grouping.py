"""Batches of samples that are alike."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from feedline.core.errors import PipelineError
from feedline.core.storable import storable
from feedline.order.permutation import shuffled
from feedline.order.samplers import Order, Sampler


@storable
@dataclasses.dataclass(frozen=True, eq=False)
class Grouped(Sampler):
    """Each sample once, in runs of `batch_size` (over all shards) from one group. What is left over comes last."""

    groups: Sequence[int] | np.ndarray
    batch_size: int
    is_random = False

    def order(self, size: int, all_labels: Callable[[], np.ndarray | None]) -> Order:
        groups, run = np.unique(self.groups, return_inverse=True)[1], self.batch_size
        if groups.shape != (size,) or isinstance(run, bool) or not isinstance(run, int | np.integer) or run < 1:
            raise PipelineError(
                f"Grouping needs a group for each of the {size} samples, and the batch size over all shards."
            )
        counts = np.bincount(groups)
        in_whole_run = np.arange(size) < np.repeat(counts.cumsum() - counts % run, counts)

        @functools.lru_cache(maxsize=2)
        def of_epoch(seed: int | None, epoch: int) -> np.ndarray:
            mixed = np.arange(size) if seed is None else shuffled(np.arange(size), size, seed, epoch)
            by_group = mixed[groups[mixed].argsort(kind="stable")]
            whole = by_group[in_whole_run].reshape(-1, run)
            if seed is not None:
                whole = whole[shuffled(np.arange(len(whole)), len(whole), seed, epoch, turn=1)]
            return np.concatenate([whole.reshape(-1), by_group[~in_whole_run]])

        identity = hashlib.sha256(b"grouped %d %b" % (run, groups.tobytes())).hexdigest()
        return Order(size, lambda positions, seed, epoch: of_epoch(seed, epoch)[positions], identity)
