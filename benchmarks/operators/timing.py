"""Time one library's operators in this process."""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

_FEWEST_BATCHES = 3
_LONG_ENOUGH, _SLOW_BATCH = 1.0, 0.25  # seconds


def _batch(files: list[str], shape: tuple[int, ...]) -> np.ndarray:
    count, height, width, _ = shape
    pictures = (Image.open(files[row % len(files)]).convert("RGB") for row in range(count))
    return np.stack([picture.resize((width, height)) for picture in pictures])


def _seconds(run: Callable[[], Any], least: float) -> float:
    run()
    times: list[float] = []
    while sum(times) < least or (len(times) < _FEWEST_BATCHES and sum(times) < _LONG_ENOUGH):
        start = time.process_time()  # of all threads
        run()
        times.append(time.process_time() - start)
    return statistics.median(times)


def microseconds(
    library: str, names: list[str], files: list[str], shape: tuple[int, ...], seconds: float
) -> dict[str, float]:
    """A picture, for each of these operators that the library has."""
    module, batch = importlib.import_module(f"benchmarks.operators.with_{library}"), _batch(files, shape)

    def each(name: str, pictures: np.ndarray) -> float:
        return min(_seconds(run, seconds) for run in module.runners(name, pictures)) / len(pictures)

    def timed(name: str) -> float:
        # torchvision has no cost by the batch, and its slow operators would take minutes over a whole one.
        if library == "torchvision" and (part := each(name, batch[: len(batch) // 8])) * len(batch) > _SLOW_BATCH:
            return part
        return each(name, batch)

    return {name: timed(name) * 1e6 for name in names if name in module.OPERATORS}
