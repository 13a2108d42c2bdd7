"""Make one batch, doing about bad samples what `on_error` says."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from feedline.backends.cpu.executor import Execution, Resources
from feedline.core.errors import BadSamples, DataError
from feedline.core.ragged import Batch
from feedline.core.random import REPLACEMENT, Draws, stream
from feedline.core.tasks import Steps
from feedline.graph.inputs import ReadOp
from feedline.graph.node import ops_behind
from feedline.order.schedule import Samples
from feedline.plan.planner import Step

OnError = Literal["raise", "skip", "replace"]
_MOST_ROUNDS = 64


@dataclass
class BatchMaker:
    resources: Resources
    samples: Samples
    seed: int
    size: int
    on_error: OnError
    outputs: list[Batch] = field(default_factory=list)
    errors: list[DataError] = field(default_factory=list)
    seconds: dict[Step, float] = field(default_factory=dict)
    slow_decodes: int = 0

    def __post_init__(self) -> None:
        self._execution = Execution(self.resources, self.samples, self.seed)

    def spent(self, seconds: float) -> None:
        step = self._execution.step
        self.seconds[step] = self.seconds.get(step, 0.0) + seconds

    def make(self) -> Steps[None]:
        """The batch is made afresh without its bad samples, so that no step has to allow for holes."""
        tries = dict.fromkeys(self.samples.positions.tolist(), 0) if self.on_error != "raise" else {}
        while True:
            try:
                self.outputs = yield from self._execution.run()
            except BadSamples as bad:
                rows = sorted(bad.reasons)
                errors = [self._error(row, bad) for row in rows]
            else:
                self.slow_decodes = self._execution.slow_decodes
                return
            if self.on_error == "raise":
                raise errors[0]
            self.errors += errors
            self.samples = self._without(rows, tries)
            self._execution = Execution(self.resources, self.samples, self.seed)

    def _error(self, row: int, bad: BadSamples) -> DataError:
        index, op = int(self.samples.indices[row]), self._execution.op
        assert op is not None
        reader = next((earlier for earlier in ops_behind(op.outputs) if isinstance(earlier, ReadOp)), None)
        name = self.resources.sources[reader].name(index) if reader else self.resources.name_of(index)
        remedy = bad.remedy + (', or pass on_error="skip" or "replace"' if self.on_error == "raise" else "")
        return DataError(f"{name}: {bad.reasons[row]}.\n  in {op.call}\n  {remedy}.", name, index)

    def _without(self, rows: list[int], tries: dict[int, int]) -> Samples:
        epoch, positions, indices, padding = self.samples
        if self.on_error == "skip" and len(rows) < len(indices):
            return Samples(epoch, *(np.delete(values, rows) for values in (positions, indices, padding)))
        if self.on_error == "skip":  # an empty batch would put the ranks out of step, so one sample stands in
            rows, positions, indices, padding = [0], positions[:1], indices[:1], np.ones(1, np.bool_)
        indices = indices.copy()
        for row in rows:
            position = int(positions[row])
            if tries[position] == _MOST_ROUNDS:
                raise DataError(f"Too many samples are bad: {_MOST_ROUNDS} replacements in a row failed. The first:\n{self.errors[0]}")
            draws = Draws(stream(self.seed, REPLACEMENT, epoch), positions[row : row + 1])
            draws.take(tries[position])
            indices[row], tries[position] = int(draws.uniform()[0] * self.size), tries[position] + 1
        return Samples(epoch, positions, indices, padding)
