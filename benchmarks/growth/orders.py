"""Samplers, shards and resuming, over a reader that costs next to nothing."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.growth import Subject, Work, pipeline_of
from benchmarks.growth.readers import epoch_of
from feedline import fn, samplers

_SAMPLERS: dict[str, Callable[[np.ndarray], Any]] = {
    "shuffle": lambda _: None,
    "Subset": lambda labels: list(range(len(labels))),
    "Weighted": lambda labels: samplers.Weighted(labels + 1.0),
    "Weighted, no replacement": lambda labels: samplers.Weighted(labels + 1.0, replacement=False),
    "ClassBalanced": samplers.ClassBalanced,
    "Identities": lambda labels: samplers.Identities(64, 4, labels),
    "Repeated": lambda _: samplers.Repeated(),
    "Grouped": lambda labels: samplers.Grouped(labels % 2, 256),
}


def _sampled(make: Callable[[np.ndarray], Any], count: int, _: Path) -> tuple[Work, float]:
    labels = np.random.default_rng(0).integers(0, count // 10, count)
    return epoch_of(partial(fn.readers.arrays, labels, sampler=make(labels))), count


def _resumed(position: int, shards: int) -> tuple[Work, float]:
    numbers = np.zeros(2_000_000, np.uint8)
    make = partial(fn.readers.arrays, numbers, random_shuffle=True, shard_id=0, num_shards=shards)
    with closing(pipeline_of(make(), 256)) as pipe:
        state = pipe.state_dict() | {"position": position, "epoch": position // 1000}

    def work() -> None:
        with closing(pipeline_of(make(), 256)) as pipe:
            pipe.load_state_dict(state)
            pipe.run()

    return work, 1


SUBJECTS = [
    *(
        Subject(f"{name}: samples", "a sample", (1000, 50_000, 500_000), partial(_sampled, make))
        for name, make in _SAMPLERS.items()
    ),
    Subject("resume: position", "a resume", (10, 100_000, 1_000_000), lambda n, _: _resumed(n, 1)),
    Subject("resume: ranks", "a resume", (2, 64, 640), lambda n, _: _resumed(100_000, n)),
]
