"""Iterators with the batches that DALI's and rocAL's training loops expect."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import torch

from feedline.core.errors import PipelineError, StateError
from feedline.core.ragged import Packed
from feedline.graph.arguments import one_of_these
from feedline.graph.inputs import ReadOp
from feedline.graph.node import nodes_in
from feedline.pipeline import Pipeline
from feedline.plugin.loader import Loader
from feedline.plugin.outputs import checked_pipeline, has_reader, is_text, stacked, values_of
from feedline.plugin.pytorch.loader import to_padded, to_torch

_HINTS = frozenset({"auto_reset", "dynamic_shape", "last_batch_padded", "prepare_first_batch"})
"""They work around DALI's resets and buffers, and have no effect."""


class LastBatchPolicy(enum.Enum):
    """DALI's names for a pipeline's `last_batch`."""

    FILL = "pad"
    DROP = "drop"
    PARTIAL = "partial"


class _Named(Loader):
    """As from DALI: a dict of dense tensors, in which class labels are a column."""

    def __init__(self, pipe: Pipeline, names: list[str]) -> None:
        super().__init__(pipe)
        nodes = nodes_in(pipe.definition().outputs)
        if len(nodes) != len(names) or len(set(names)) != len(names):
            raise PipelineError(f"The pipeline has {len(nodes)} outputs, which {names} does not name one by one.")
        self._names = names
        self._may_be_labels = {
            name for name, node in zip(names, nodes, strict=True) if isinstance(node.op, ReadOp) or name == "label"
        }

    def _convert(self, batch: Any) -> dict[str, Any]:
        named = {}
        for name, output in zip(self._names, values_of(batch), strict=True):
            if isinstance(output, Packed) and not is_text(output):
                output = stacked(name, output, "use FeedlineLoader, which gives a list")
            is_labels = name in self._may_be_labels and output.dtype.kind in "iu" and output.ndim == 1
            named[name] = to_torch(output.reshape((len(output), 1)) if is_labels else output)
        return named


class _Padded(Loader):
    """As from rocAL: a tuple of dense tensors, in which zeros fill out boxes and their labels."""

    def _convert(self, batch: Any) -> tuple[Any, ...]:
        return tuple(map(to_padded, values_of(batch)))


class _Samplers:
    def __init__(self, loaders: list[Loader]) -> None:
        self._loaders = loaders

    def set_epoch(self, epoch: int) -> None:
        for loader in self._loaders:
            loader.sampler.set_epoch(epoch)


class GenericIterator:
    """With an `output_map`, DALI's batches: a list with a dict for each pipeline. Without, rocAL's: a tuple."""

    batch_sampler = None  # Lightning expects it beside a sampler

    def __init__(
        self,
        pipes: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str] | None = None,
        size: int = -1,
        reader_name: str | None = None,
        *,
        last_batch_policy: LastBatchPolicy | None = None,
        device: str | torch.device = "cpu",
        device_id: int | None = None,
        **hints: Any,
    ) -> None:
        """A pipeline's readers share one order, so `reader_name` is not needed. `device` is rocAL's."""
        if unknown := sorted(set(hints) - _HINTS):
            raise TypeError(f"{type(self).__name__} has no argument {unknown[0]!r}.")
        self.pipelines = [checked_pipeline(pipe) for pipe in (pipes if isinstance(pipes, Sequence) else [pipes])]
        if not self.pipelines or (output_map is None and len(self.pipelines) > 1):
            raise PipelineError("Give one pipeline, or several with an `output_map`.")
        if len(set(self.pipelines)) < len(self.pipelines):
            raise PipelineError("A pipeline is given twice, but serves one loop at a time. Make one for each shard.")
        if isinstance(output_map, str):
            raise PipelineError(f"`output_map` is a list with a name for each output, not {output_map!r}.")
        if last_batch_policy is not None:
            last_batch = LastBatchPolicy(last_batch_policy).value
            self.pipelines = [pipe.variant(last_batch=last_batch) for pipe in self.pipelines]
        self._loaders: list[Loader] = [
            _Padded(pipe) if output_map is None else _Named(pipe, list(output_map)) for pipe in self.pipelines
        ]
        self.sampler = _Samplers(self._loaders)
        self._device = torch.device("cuda" if device == "gpu" else device)
        if self._device.type == "cuda" and device_id is not None:
            self._device = torch.device("cuda", device_id)
        self._loop: Iterator[Any] | None = None
        if size != -1:
            self._check_size(size)

    def _check_size(self, size: int) -> None:
        first = self.pipelines[0]
        if not has_reader(first) or size not in (
            self.size,
            first.epoch_size(),
            first.epoch_size() // first.planned_order().num_shards,
        ):
            raise PipelineError(
                f"size={size} is not the size of the data set or of its shard, and the data decides where an epoch "
                "ends. Leave `size` out; for shorter epochs, give the reader a sampler or use itertools.islice."
            )

    def __iter__(self) -> Iterator[Any]:
        self._loop = None
        return self._epoch()

    def _epoch(self) -> Iterator[Any]:
        if all(map(has_reader, self.pipelines)):
            len(self)  # unequal ones fail now, rather than at the end
        return map(self._step, zip(*self._loaders, strict=True))

    def _step(self, batches: tuple[Any, ...]) -> Any:
        moved = [self._moved(batch) for batch in batches]
        return moved if isinstance(moved[0], dict) else moved[0]

    def _moved(self, value: Any) -> Any:
        if self._device.type == "cpu" or isinstance(value, list):
            return value
        if isinstance(value, dict):
            return {name: self._moved(part) for name, part in value.items()}
        return tuple(map(self._moved, value)) if isinstance(value, tuple) else value.to(self._device)

    def __next__(self) -> Any:
        """It raises `StopIteration` once at the end of each epoch."""
        self._loop = self._loop or self._epoch()
        try:
            return next(self._loop)
        except BaseException:
            self._loop = None
            raise

    next = __next__

    def reset(self) -> None:
        """Leave the epoch that `next()` is in. It is never needed after a loop."""
        self._loop = None

    def __len__(self) -> int:
        lengths = [len(pipe) for pipe in self.pipelines]
        if len(set(lengths)) > 1:
            raise PipelineError(f"The pipelines must take equally many steps, not {lengths}.")
        return lengths[0]

    def __bool__(self) -> bool:
        return True

    @property
    def size(self) -> int:
        """The samples of one pipeline's epoch, or -1 without a reader."""
        return len(self._loaders[0].sampler) if has_reader(self.pipelines[0]) else -1

    _size = size  # DALI's own examples read it by this name

    @property
    def batch_size(self) -> int:
        return self.pipelines[0].batch_size

    def set_epoch(self, epoch: int) -> None:
        self._loop = None
        for loader in self._loaders:
            loader.set_epoch(epoch)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        return {"pipelines": [loader.state_dict(steps) for loader in self._loaders]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        states = state.get("pipelines") if isinstance(state, Mapping) else None
        if not isinstance(states, list) or len(states) != len(self._loaders):
            raise StateError(f"This is not the state of an iterator over {len(self._loaders)} pipeline(s).")
        self._loop = None
        for loader, own in zip(self._loaders, states, strict=True):
            loader.load_state_dict(own)

    def close(self) -> None:
        for pipe in self.pipelines:
            pipe.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loop": None}


class ClassificationIterator(GenericIterator):
    """Images and labels: DALI's `[{"data": ..., "label": ...}]`, or with `style="rocal"` a pair."""

    def __init__(
        self,
        pipes: Pipeline | Sequence[Pipeline],
        size: int = -1,
        reader_name: str | None = None,
        *,
        style: Literal["dali", "rocal"] = "dali",
        **options: Any,
    ) -> None:
        one_of_these("style", style, "dali", "rocal")
        super().__init__(pipes, ["data", "label"] if style == "dali" else None, size, reader_name, **options)
