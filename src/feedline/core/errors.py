"""What Feedline raises."""

import os
from typing import Any

import numpy as np


class FeedlineError(Exception):
    """The base of every error below."""


class PipelineError(FeedlineError, ValueError):
    """A pipeline's definition or options cannot work."""


class StateError(FeedlineError, ValueError):
    """A saved state or a serialised pipeline cannot be used."""


class DataError(FeedlineError, RuntimeError):
    """A data set, or one sample of it, cannot be read or processed."""

    def __init__(self, message: str, source: str | None = None, index: int | None = None) -> None:
        super().__init__(message)
        self.source = source
        """The name of the file or record."""
        self.index = index
        """The sample's place in the data set."""

    @classmethod
    def at(cls, error: Exception, call: object) -> "DataError":
        """What went wrong in opening a data set, with the user's line."""
        is_system = isinstance(error, OSError) and error.filename is not None
        text = f"{os.fsdecode(error.filename)}: {error.strerror}." if is_system else error  # type: ignore[attr-defined]
        return (StorageError if isinstance(error, StorageError) else cls)(f"{text}\n  in {call}")


class StorageError(DataError):
    """A store is down, or refuses us. No sample is to blame, so `on_error` does not apply."""


class ItemError(DataError):
    """One item of a `run_each` call is bad. `index` is its place in that call."""

    def __init__(self, index: int, reason: str, advice: str = "") -> None:
        super().__init__(f"item {index}: {reason}.{advice}", f"item {index}", index)
        self._advice = advice
        self.reason = reason
        """Why, without the operator and its source line."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ItemError, (self.index, self.reason, self._advice)


class BadSamples(Exception):
    """Raised by any step for some rows of its batch. The runtime names them, and does what `on_error` says."""

    def __init__(self, reasons: dict[int, str], remedy: str = "Repair or remove the file") -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons, self.remedy = reasons, remedy

    def among(self, rows: np.ndarray) -> "BadSamples":
        """For the whole batch, where this was raised for only these rows of it."""
        return BadSamples({int(rows[row]): why for row, why in self.reasons.items()}, self.remedy)


def refuse(bad: Any, reason: str, *values: Any, remedy: str = "Correct the operator's arguments") -> None:
    """Fail the samples where `bad` holds. `reason` is formatted with each one's `values`."""
    if np.count_nonzero(bad):
        bad, *columns = np.broadcast_arrays(np.atleast_1d(bad), *values)
        rows = np.flatnonzero(bad).tolist()
        raise BadSamples({row: reason.format(*(f"{column[row]:.10g}" for column in columns)) for row in rows}, remedy)
