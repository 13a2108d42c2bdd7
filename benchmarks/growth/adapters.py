"""An epoch through each framework's adapter, of batches that cost next to nothing to make."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.growth import Subject, Work, drain, pipeline_of
from feedline import Pipeline, fn

_LOADERS = {
    "pytorch": "FeedlineLoader",
    "tf": "FeedlineDataset",
    "jax": "FeedlineLoader",
}
_STEPS = 20


def _epoch(adapter: str | None, pipe: Pipeline) -> Work:
    if adapter is None:
        return partial(drain, pipe)
    loader = getattr(importlib.import_module(f"feedline.plugin.{adapter}"), _LOADERS[adapter])(pipe)
    if adapter == "jax":  # its transfers run on after the call
        return lambda: drain([output.block_until_ready() for output in batch] for batch in loader)
    return partial(drain, loader)


def _pipeline(column: Any, outputs: int, batch_size: int) -> Pipeline:
    return pipeline_of(fn.readers.arrays(*[column] * outputs), batch_size)


def _by_batch(adapter: str | None, count: int, _: Path) -> tuple[Work, float]:
    return _epoch(adapter, _pipeline(np.ones((_STEPS * count, 16, 16, 3), np.uint8), 1, count)), _STEPS * count


def _by_outputs(adapter: str | None, outputs: int, _: Path) -> tuple[Work, float]:
    return _epoch(adapter, _pipeline(np.ones((_STEPS * 64, 4), np.float32), outputs, 64)), _STEPS * outputs


def _ragged(adapter: str | None, count: int, _: Path) -> tuple[Work, float]:
    boxes = [np.ones((1 + number % 9, 4), np.float32) for number in range(4 * count)]
    return _epoch(adapter, _pipeline(boxes, 1, count)), len(boxes)


SUBJECTS = [
    subject
    for adapter in (None, *_LOADERS)
    for name in [adapter or "no adapter"]
    for subject in (
        Subject(f"{name}: batch size", "a sample", (8, 256, 2560), partial(_by_batch, adapter)),
        Subject(f"{name}: outputs", "an output", (2, 6, 60), partial(_by_outputs, adapter)),
        Subject(f"{name}, ragged: batch size", "a sample", (8, 256, 2560), partial(_ragged, adapter)),
    )
    if "ragged" not in subject.name or adapter != "jax"  # which takes fixed shapes only
]
