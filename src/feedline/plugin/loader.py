"""The loop, epoch and state of a loader that stands where a `DataLoader` stood."""

import abc
from collections.abc import Iterator, Mapping
from typing import Any

from feedline.core.ragged import Packed
from feedline.graph.arguments import whole_number
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import (
    checked_pipeline,
    has_reader,
    output_keys,
    per_output,
    shaped_like,
    stacked,
    values_of,
)


class EpochSampler:
    """`loader.sampler`, to which trainers announce epochs. An announcement holds for the next loop to start.

    Lightning makes it after taking the first batch of a loader without a length, so it must not end a loop.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.announced: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.announced = whole_number("epoch", epoch, 0)

    def __len__(self) -> int:
        len(self._pipeline)  # a TypeError without a reader
        return self._pipeline.planned_order().shard_size()


class DataSetSummary:
    """`loader.dataset`, for the loops that ask it for its length or its classes."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def __len__(self) -> int:
        len(self._pipeline)  # a TypeError without a reader
        return self._pipeline.epoch_size()

    @property
    def classes(self) -> list[str] | None:
        return self._pipeline.class_names


class Loader(abc.ABC):
    """It reads nothing until it is used, since some trainers start their ranks after making it."""

    batch_sampler = None  # Lightning expects it beside a sampler

    def __init__(self, pipe: Pipeline, ragged: Any = None) -> None:
        self.pipeline = checked_pipeline(pipe)
        keys = [] if ragged is None else output_keys(pipe)
        flags = per_output("ragged", ragged, keys)
        self._dense = {key for key, flag in zip(keys, flags, strict=True) if flag is not None and not flag}
        self.sampler, self.dataset = EpochSampler(pipe), DataSetSummary(pipe)
        self._trainer_reads_ahead = self._is_in_epoch = self._is_restored = False

    @abc.abstractmethod
    def _convert(self, batch: Any) -> Any: ...

    def _densified(self, batch: Any) -> Any:
        outputs = (
            stacked(key, output, "give it True in `ragged`")
            if key in self._dense and isinstance(output, Packed)
            else output
            for key, output in zip(output_keys(self.pipeline), values_of(batch), strict=True)
        )
        return shaped_like(batch, outputs)

    def __iter__(self) -> Iterator[Any]:
        self._follow_announcement()
        return self._epoch()

    def _follow_announcement(self) -> None:
        if self.sampler.announced is not None:
            self.set_epoch(self.sampler.announced)

    def _epoch(self) -> Iterator[Any]:
        # Lightning makes its first iterator and then announces. After a stop at `max_steps` it announces the next
        # epoch, yet takes only as many steps as the restored one has left.
        if self._is_restored and self.pipeline.cursor().position:
            self.sampler.announced = None
        self._follow_announcement()
        self._is_restored = False
        for step, batch in enumerate(self.pipeline):
            self._is_in_epoch = True
            yield self._convert(self._densified(batch) if self._dense else batch)
            if step == 0 and self.sampler.announced is not None and not has_reader(self.pipeline):
                # The trainer took a batch before it began the epoch, so it always holds one that it has not trained on.
                self._trainer_reads_ahead, self.sampler.announced = True, None
        self._is_in_epoch = False

    def __len__(self) -> int:
        return len(self.pipeline)

    def __bool__(self) -> bool:
        return True

    @property
    def batch_size(self) -> int:
        return self.pipeline.batch_size

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop this epoch. A restored position within it is kept."""
        self.pipeline.set_epoch(epoch)
        self.sampler.announced, self._is_in_epoch = None, False

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Behind a prefetch of your own, give the `steps` trained since the pipeline was built or restored."""
        if steps is None and self._trainer_reads_ahead and self._is_in_epoch:
            steps = max(self.pipeline.steps_taken() - 1, 0)
        return self.pipeline.state_dict(steps)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.pipeline.load_state_dict(state)
        self.sampler.announced, self._is_in_epoch, self._is_restored = None, False, True

    def close(self) -> None:
        self.pipeline.close()
