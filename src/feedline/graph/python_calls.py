"""Call the user's function on the samples of one batch, and note which of them it fails."""

import contextlib
import textwrap
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.collate import BYTES
from feedline.core.columns import Column, Example
from feedline.core.errors import BadSamples
from feedline.core.generators import Generators
from feedline.core.ragged import Batch


def _own_sample(batch: Batch, row: int) -> np.ndarray | str:
    """A copy, since other steps and the caller read the batch. A constant has one row for all."""
    sample = batch[row % len(batch)]
    return str(sample) if isinstance(sample, str) else np.array(sample)


def _failure(error: Exception) -> str:
    """With the traceback from the user's frames on."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    lines = "".join(traceback.format_exception(type(error), error, frames))
    return "the function failed:\n" + textwrap.indent(lines, "    ").rstrip(".\n")


class Calls:
    """Threads may work on different rows."""

    def __init__(
        self,
        function: Callable[..., Any],
        batches: Sequence[Batch],
        generators: Generators | None,
        columns: Sequence[Column | Example],
    ) -> None:
        self._function, self._batches, self._generators, self._columns = function, batches, generators, columns
        self._failures: dict[int, str] = {}
        self._misfits: dict[int, str] = {}

    def call_with_sample(self, row: int) -> None:
        inputs = [_own_sample(batch, row) for batch in self._batches]
        try:
            if self._generators is None:
                returned = self._function(*inputs)
            else:
                returned = self._function(*inputs, rng=self._generators[row])
        except Exception as error:
            self._failures[row] = _failure(error)
        else:
            self.keep(row, returned if isinstance(returned, tuple) else (returned,))

    def call_with_batch(self, rows: list[int]) -> None:
        returned, failure = self._try_batch(rows)
        if failure:
            alone = {row: reason for row in rows if (reason := self._try_batch([row])[1])}
            blamed = alone if 0 < len(alone) < len(rows) else dict.fromkeys(rows, f"on its batch {failure}")
            self._failures.update(blamed)
            return
        outputs = returned if isinstance(returned, tuple) else (returned,)
        if any(_length(output) != len(rows) for output in outputs):
            reason = f"the function must return a list or an array of {len(rows)} samples for each output"
            self._failures.update(dict.fromkeys(rows, reason))
            return
        for number, row in enumerate(rows):
            self.keep(row, [output[number] for output in outputs])

    def _try_batch(self, rows: list[int]) -> tuple[Any, str]:
        inputs = [[_own_sample(batch, row) for row in rows] for batch in self._batches]
        keywords = {} if self._generators is None else {"rng": [self._generators[row] for row in rows]}
        try:
            return self._function(*inputs, **keywords), ""
        except Exception as error:
            return None, _failure(error)

    def keep(self, row: int, values: Sequence[Any]) -> None:
        if len(values) != len(self._columns):
            self._failures[row] = f"the function returned {len(values)} value(s), not `num_outputs` in a tuple"
            return
        for place, value in enumerate(values):
            try:
                self._columns[place].put(row, value)
            except (ValueError, TypeError, RuntimeError) as error:
                self._misfits[row] = f"output {place} of the function does not fit: {error}"

    def finish(self) -> tuple[Any, ...]:
        if self._failures:
            raise BadSamples(self._failures, "Correct the function or the sample")
        if self._misfits:
            raise BadSamples(
                self._misfits, "Return arrays or numbers of one type and rank, or state `dtype` and `shape`"
            )
        return tuple(column.finish() for column in self._columns)


def _length(output: Any) -> int | None:
    with contextlib.suppress(TypeError):
        return None if isinstance(output, str | BYTES | Mapping) else len(output)
    return None
