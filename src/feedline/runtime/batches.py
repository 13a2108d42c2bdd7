"""Make a few consecutive batches, doing about bad samples what `on_error` says."""

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from feedline.backends.executor import Execution
from feedline.backends.meter import Meter
from feedline.backends.resources import Resources
from feedline.core.errors import BadSamples, DataError, ItemError, StorageError
from feedline.core.ragged import Batch, Packed
from feedline.core.random import REPLACEMENT, Draws, stream
from feedline.core.tasks import Steps, run_here
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Op, ops_behind
from feedline.order.schedule import Samples, Schedule
from feedline.plan.planner import ops_of
from feedline.runtime.feeding import Feed
from feedline.sources.source import Source

OnError = Literal["raise", "skip", "replace"]
_MOST_REPLACEMENTS = 64


@dataclass
class Made:
    outputs: list[Batch] = field(default_factory=list)
    errors: list[DataError] = field(default_factory=list)
    """Of the samples that were skipped or replaced."""
    failure: Exception | None = None
    is_end: bool = False
    """Of an external source's epoch."""


class BatchMaker:
    def __init__(
        self, resources: Resources, seed: int, schedule: Schedule, on_error: OnError, feed: Feed | None
    ) -> None:
        self._resources, self._seed, self._schedule, self._on_error, self._feed = (
            resources,
            seed,
            schedule,
            on_error,
            feed,
        )
        self.meter = Meter()
        self.spent = self.meter.add
        self.slow_decodes = 0
        self.slow_samples: list[tuple[Op, int]] = []
        """The decoder and the index of each."""

    @property
    def seconds(self) -> list[float]:
        """For each of the plan's steps, over all threads."""
        spent = self.meter.seconds
        return [sum([spent.get(op, 0.0) for op in ops_of(step)]) for step in self._resources.plan.steps]

    def make(self, samples: Samples, counts: list[int]) -> Steps[list[Made]]:
        """Cheap batches are made as one and then cut apart, since Python's cost is by the batch."""
        edges = np.cumsum([0, *counts]).tolist()
        parts = [slice(start, end) for start, end in itertools.pairwise(edges)]
        if len(parts) > 1:
            with contextlib.suppress(Exception):  # made apart, each batch has its own error at its own turn
                try:
                    outputs = yield from self._run(samples)
                except StorageError as outage:  # which each would wait out again
                    return [Made(failure=outage) for _ in parts]
                return [Made([_rows(output, part) for output in outputs]) for part in parts]
        batches = []
        for part in parts:
            batches.append((yield from self.make_one(samples.take(part))))
        return batches

    def _run(self, samples: Samples) -> Steps[list[Batch]]:
        execution = Execution(
            self._resources, samples, self._seed, self._feed.for_rows(samples) if self._feed else {}, self.meter
        )
        earlier = len(self.meter.slow_decodes)
        try:
            outputs = yield from execution.run()
        except StorageError as outage:
            raise StorageError(f"{outage}\n  in {execution.op.call}", outage.source) from None
        self.slow_decodes += execution.slow_decodes
        self.slow_samples += [(op, int(samples.indices[row])) for op, row, _ in self.meter.slow_decodes[earlier:]]
        return outputs

    def make_one(self, samples: Samples) -> Steps[Made]:
        """The batch is made afresh without its bad samples, so that no step has to allow for holes."""
        errors: list[DataError] = []
        tries: dict[int, int] = {}
        while max(tries.values(), default=0) <= _MOST_REPLACEMENTS:
            try:
                return Made((yield from self._run(samples)), errors)
            except BadSamples as bad:
                rows = sorted(bad.reasons)
                errors += [self._error(int(samples.indices[row]), bad.reasons[row], bad.remedy) for row in rows]
            except Exception as error:
                return Made(failure=error)
            if self._on_error == "raise" or (self._feed and len(rows) == len(samples.indices)):  # nothing can stand in
                return Made(failure=errors[0])
            samples = self._without(samples, rows, tries)
        message = (
            f"Too many samples are bad: {_MOST_REPLACEMENTS} replacements in a row failed. The first:\n{errors[0]}"
        )
        return Made(failure=DataError(message, errors[0].source, errors[0].index))

    def make_by_item(self, samples: Samples) -> Steps[Made]:
        """Of the good items, or of none, whatever `on_error` says. Each error's `index` is the item's row."""
        items, errors = list(range(len(samples.indices))), list[DataError]()
        while items:
            try:
                return Made((yield from self._run(samples.take(items) if errors else samples)), errors)
            except BadSamples as bad:
                advice = f"\n  in {self.meter.op.call}\n  {bad.remedy}."
                errors += (ItemError(items[row], reason, advice) for row, reason in bad.reasons.items())
                items = [item for row, item in enumerate(items) if row not in bad.reasons]
        return Made([], errors)

    def make_here(self, samples: Samples) -> Made:
        return run_here(self.make_one(samples))

    def _error(self, index: int, reason: str, remedy: str) -> DataError:
        op = self.meter.op
        name = sample_name(self._resources.sources, op, index)
        remedy += (
            ', or pass on_error="skip"' + ("" if self._feed else ' or "replace"') if self._on_error == "raise" else ""
        )
        return DataError(f"{name}: {reason}.\n  in {op.call}\n  {remedy}.", name, index)

    def _without(self, samples: Samples, rows: list[int], tries: dict[int, int]) -> Samples:
        epoch, positions, indices, padding = samples
        if self._on_error == "skip" and len(rows) < len(indices):
            return samples.take(np.delete(np.arange(len(indices)), rows))
        if self._on_error == "skip":  # an empty batch would put the ranks out of step, so one sample stands in
            rows, positions, indices, padding = [0], positions[:1], indices[:1], np.ones(1, np.bool_)
        indices = indices.copy()
        for row in rows:
            position = int(positions[row])
            draws = Draws(stream(self._seed, REPLACEMENT, epoch), positions[row : row + 1])
            draws.take(tries.setdefault(position, 0))
            indices[row] = self._schedule.pick((draws.uniform() * self._schedule.size).astype(np.int64), epoch)[0]
            tries[position] += 1
        return Samples(epoch, positions, indices, padding)


def sample_name(sources: Mapping[ReadOp, Source], op: Op, index: int) -> str:
    """By the reader that `op` depends on, or else by any."""
    readers = [earlier for earlier in ops_behind(op.outputs) if isinstance(earlier, ReadOp)] or list(sources)
    return sources[readers[0]].name(index) if readers else f"sample {index}"


def _rows(batch: Batch, part: slice) -> Batch:
    if isinstance(batch, Packed):
        return type(batch)(batch.values[batch.offsets[part.start] : batch.offsets[part.stop]], batch.shapes[part])
    return batch[part]
