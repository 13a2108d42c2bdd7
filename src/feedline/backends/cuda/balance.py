"""Share a decoder's JPEGs between the host and the device, so that neither waits for the other.

Work is counted in the pixels of windows. A pixel costs the host `h` seconds to decode, or `s` to stage for the device,
which then takes `d`. Batches overlap, so the pace is that of the busier side. Of `n` pixels, the device's `x` make the
two equally busy when `s * x + h * (n - x) = d * x`.
"""

import collections
import itertools
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_REMEMBERED = 5  # batches: their median ignores a compilation or a stall
_TRIAL_SHARE, _TRIAL_EVERY = 1 / 16, 16
"""Now and then the host gets at least this much, or its cost would never be measured again."""
_UNNOTICED = 0.02
"""A shorter wait, as a part of the host's time, means that the device had finished already."""
_BOLDNESS = 0.9
"""Its time is then unknown. Each such batch in a row shrinks the guess by this, until there is a wait again."""


class Timing(NamedTuple):
    device_pixels: int
    host_pixels: int
    staging: float  # these are seconds, one after another; the device works through the last two
    host: float
    waiting: float


class Balance:
    """Workers share it without a lock: a measurement is one append, and any mix of recent ones will do."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.clock, self._batches = clock, itertools.count()
        self._guess = 1.0
        self._costs: tuple[collections.deque[float], ...] = tuple(
            collections.deque(maxlen=_REMEMBERED) for _ in range(3)
        )

    def record(self, timing: Timing) -> None:
        staging, host, device = self._costs
        if timing.host_pixels > 0:
            host.append(timing.host / timing.host_pixels)
        if timing.device_pixels > 0:
            self._guess = 1.0 if timing.waiting > _UNNOTICED * timing.host else self._guess * _BOLDNESS
            staging.append(timing.staging / timing.device_pixels)
            device.append(self._guess * (timing.host + timing.waiting) / timing.device_pixels)

    def _device_share(self) -> float:
        is_trial = next(self._batches) % _TRIAL_EVERY == 0
        if not all(self._costs):
            return 1 - _TRIAL_SHARE
        staging, host, device = (statistics.median(costs.copy()) for costs in self._costs)
        share = host / (host + device - staging) if device > staging else 1.0
        return min(share, 1 - _TRIAL_SHARE) if is_trial else share

    def choose(self, pixels: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
        """The rows for the device: one at least, so that its cost stays known. Ineligible rows count as the host's."""
        rows = np.flatnonzero(is_eligible)
        fitting = np.searchsorted(pixels[rows].cumsum(), self._device_share() * pixels.sum(), side="right")
        return rows[: max(fitting, 1)]
