"""How the CPU time and memory of each reader, operator family, adapter and command grow with their input."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from feedline import Pipeline

Work = Callable[[], Any]
"""What is measured. It is called several times."""


class Subject(NamedTuple):
    name: str
    """Ends with what is varied."""
    unit: str
    sizes: tuple[int, ...]
    """Small, usual, and about ten times that; or just one, if nothing can be varied."""
    prepare: Callable[[int, Path], tuple[Work, float]]
    """From a size and an empty folder, to the work and the units that it does."""


def pipeline_of(outputs: Any, batch_size: int, **options: Any) -> Pipeline:
    """It makes nothing ahead, so all of a batch's work falls in the call that asks for it."""
    pipe = Pipeline(batch_size=batch_size, num_threads=1, prefetch_queue_depth=0, seed=0, **options)
    outputs = outputs.values() if isinstance(outputs, dict) else outputs
    pipe.set_outputs(*([outputs] if hasattr(outputs, "spec") else outputs))
    return pipe


def drain(batches: Any) -> None:
    for _ in batches:
        pass
