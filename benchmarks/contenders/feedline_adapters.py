"""The pipelines of `feedline_pipeline`, through a framework's adapter."""

import importlib
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from benchmarks.contenders.feedline_pipeline import pipeline
from benchmarks.job import Job


def batches(job: Job, adapter: str, **options: Any) -> Iterator[tuple[Any, ...]]:
    plugin = importlib.import_module(f"feedline.plugin.{adapter}")
    with closing(pipeline(job, **options)) as pipe:
        if adapter == "tf":
            yield from plugin.FeedlineDataset(pipe).repeat()
            return
        loader = plugin.FeedlineLoader(pipe)
        while True:
            for batch in loader:
                # JAX's transfers run on after the call, and must be paid for.
                yield [output.block_until_ready() for output in batch] if adapter == "jax" else batch
