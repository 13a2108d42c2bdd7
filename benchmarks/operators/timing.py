"""Time one library's operators in this process."""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

_FEWEST_BATCHES, _LONG_ENOUGH = 3, 1.0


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
    # torchvision has no cost by the batch, and would take minutes over a whole one. A small one stays in the cache.
    count = shape[0] // 8 if library == "torchvision" else shape[0]
    module, batch = importlib.import_module(f"benchmarks.operators.with_{library}"), _batch(files, (count, *shape[1:]))
    return {
        name: min(_seconds(run, seconds) for run in module.runners(name, batch)) / len(batch) * 1e6
        for name in names
        if name in module.OPERATORS
    }
