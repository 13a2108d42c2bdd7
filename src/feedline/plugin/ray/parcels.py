"""What travels between a trainer and its workers."""

import contextlib
import dataclasses
import os
import traceback
from typing import Any, NamedTuple

import numpy as np
from ray import cloudpickle

import feedline
from feedline.core.buffers import BufferPool
from feedline.core.errors import FeedlineError, PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.graph.node import calls_behind, nodes_in
from feedline.pipeline import Pipeline
from feedline.runtime.assembly import Assembly
from feedline.runtime.crews import Work
from feedline.runtime.feeding import Feed


class Blueprint(NamedTuple):
    """A pipeline's graph and options, without its position."""

    graph: bytes
    options: dict[str, Any]
    folder: str
    version: str

    @classmethod
    def of(cls, pipe: Pipeline, folder: str) -> "Blueprint":
        """Relative paths start from `folder`."""
        outputs, options = pipe.definition()
        calls = calls_behind(nodes_in(outputs))  # first, so that they are made again in order
        try:
            graph = cloudpickle.dumps((calls, outputs))
        except Exception as error:
            culprit = next((call for call in calls if not _survives(call.arguments, load=False)), calls[-1])
            raise PipelineError(
                f"This cannot be sent to Ray's workers: {error}.\n  in {culprit}\n  "
                "Open files, locks and connections inside the function that uses them."
            ) from None
        # The pipeline's default, all of a machine's cores, would be taken by each of its workers.
        threads = {"num_threads": options.num_threads or 1}
        return cls(graph, dataclasses.asdict(options) | threads, folder, feedline.__version__)

    def pipeline(self) -> Pipeline:
        if self.version != feedline.__version__:
            raise PipelineError(f"It has Feedline {feedline.__version__}, not {self.version}. Install the same on all.")
        with contextlib.chdir(self.folder if os.path.isdir(self.folder) else "."):
            _, outputs = cloudpickle.loads(self.graph)
        pipe = Pipeline(**self.options)
        pipe.set_outputs(*[outputs] if isinstance(outputs, dict) else outputs)
        return pipe


def _survives(value: Any, load: bool) -> bool:
    try:
        pickled = cloudpickle.dumps(value)
        if load:
            cloudpickle.loads(pickled)
    except Exception:
        return False
    return True


def packed_work(work: Work, assembly: Assembly) -> tuple[Any, ...]:
    """Without the sampler's order and the graph's operations, of which a worker has its own."""
    columns = [work.feed.columns[op] for op in assembly.feeder.supplies] if work.feed else None
    return work._replace(schedule=dataclasses.replace(work.schedule, order=None), feed=None), columns


def unpacked_work(packed: tuple[Any, ...], assembly: Assembly) -> Work:
    work, columns = packed
    feed = columns and Feed(work.samples, columns=dict(zip(assembly.feeder.supplies, columns, strict=True)))
    return work._replace(schedule=dataclasses.replace(work.schedule, order=assembly.order), feed=feed)


def sendable(error: Exception) -> Exception:
    """Pickling drops an error's cause and traceback, and some errors do not survive it."""
    story = "".join(traceback.format_exception(error))
    is_plain = isinstance(error, FeedlineError) and error.__cause__ is None
    if not _survives(error, load=True):
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not is_plain:
        error.add_note(f"On the Ray worker:\n{story}")
    return error


def owned(batch: Batch, pool: BufferPool) -> Batch:
    """Ray's arrays are read-only, and would fill its store for as long as the caller kept them."""
    if isinstance(batch, Ragged):
        return Ragged(owned(batch.values, pool), batch.shapes.copy())
    if batch.dtype.kind in "OSU":
        return batch.copy()
    copy = pool.take(batch.shape, batch.dtype)
    np.copyto(copy, batch)
    return copy
