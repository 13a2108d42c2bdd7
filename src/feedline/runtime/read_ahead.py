"""Whether storage is slow enough for extra threads to read it."""

import resource
import time

_LEAST_PATIENCE, _MOST_PATIENCE, _GROWTH = 8, 512, 4


def storage_waits() -> int:
    """How often this thread has blocked. Where the system does not say, every read counts as slow."""
    if hasattr(resource, "RUSAGE_THREAD"):
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return time.monotonic_ns()


class ReadAhead:
    """It goes on with a slow read, and off after a run of quick ones.

    A reader thread with only a file or two to read cannot tell waits for storage from waits for the GIL, so its reads
    may only seem quick. Each time that the workers take the reading back in vain, they leave it for longer.
    """

    def __init__(self) -> None:
        self._patience = _LEAST_PATIENCE
        self._quick_reads = 2 * _LEAST_PATIENCE

    @property
    def is_on(self) -> bool:
        return self._quick_reads < self._patience

    def note(self, was_slow: bool) -> None:
        if was_slow and not self.is_on:
            was_in_vain = self._quick_reads < self._patience + _LEAST_PATIENCE
            self._patience = min(_GROWTH * self._patience, _MOST_PATIENCE) if was_in_vain else _LEAST_PATIENCE
        self._quick_reads = 0 if was_slow else self._quick_reads + 1
