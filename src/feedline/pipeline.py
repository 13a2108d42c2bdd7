"""The public object."""

import contextlib
import copy
import dataclasses
import functools
import os
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image

from feedline.core.errors import DataError, PipelineError
from feedline.graph.arguments import whole_number
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node, calls_behind, nodes_in, ops_behind
from feedline.order.progress import Progress
from feedline.order.schedule import Cursor, Schedule
from feedline.order.state import State
from feedline.previewing.notebook import as_html
from feedline.previewing.preview import preview, save_sheet
from feedline.runtime import options as pipeline_options
from feedline.runtime.assembly import Assembly
from feedline.runtime.engine import Request
from feedline.runtime.learning import learn_from_items
from feedline.runtime.outputs import Outputs, arranged, as_sequence, checked_outputs
from feedline.runtime.results import Results
from feedline.runtime.running import Runner
from feedline.runtime.saving import dump_pipeline, load_pipeline
from feedline.sources.supplies import NotFed, feeding


class Definition(NamedTuple):
    outputs: Outputs
    options: pipeline_options.Options


class Pipeline(Runner):
    """A graph of operators, and an iterable of its batches. `docs/pipeline.md` describes the options."""

    def __init__(
        self,
        batch_size: int | None = None,
        num_threads: int | None = None,
        device_id: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        first = {"batch_size": batch_size, "num_threads": num_threads, "device_id": device_id, "seed": seed}
        super().__init__(pipeline_options.checked(first | options))
        self._outputs: Outputs | None = None

    # Defining

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """`with pipe:` only marks where a graph is defined; the pipeline stays open."""

    def set_outputs(self, *outputs: Node | Mapping[str, Node]) -> None:
        if self._feeder is not None:
            raise PipelineError("A pipeline's outputs cannot change once it is built.")
        self._outputs = checked_outputs(outputs)

    def define_graph(self) -> Any:
        """A subclass returns its outputs from this."""
        raise PipelineError("This pipeline has no outputs. Call set_outputs(), or override define_graph().")

    def _graph(self) -> Outputs:
        if self._outputs is None:
            self.set_outputs(*as_sequence(self.define_graph()))
        assert self._outputs is not None
        return self._outputs

    def build(self) -> Self:
        """List the data and plan the passes now, rather than on first use."""
        with contextlib.suppress(NotFed):  # then it waits for the first input, to learn its type
            self._assembled()
        return self

    # Running

    def __iter__(self) -> Iterator[Any]:
        """One epoch: the next, or the rest of a restored one."""
        return self.start_loop()

    def start_loop(self, runs_ahead: bool = False) -> Generator[Any, None, None]:
        """For adapters. If the consumer `runs_ahead` of its own, any first loop that is not finished was a peek."""
        return self._epoch(runs_ahead)

    def feed_input(self, name: str, data: Any) -> None:
        """Queue a batch for the `fn.external_source` of this name: a list or an array of samples."""
        with self._lock:
            self._feeding().check(name, data, self.batch_size).feed(data)

    def run(self, /, **inputs: Any) -> Any:
        """The next batch, on through the epochs. At the end of an external source it raises `StopIteration`.

        Calls that bring all the inputs of their batch run side by side.
        """
        with self._lock:
            feeder, supplies = self._feeding(), self._checked(inputs)
            if not feeder.is_whole_batch(inputs) or feeder.has_queue():
                return self._run_in_turn(supplies)
            if self._assembly is None:
                with feeding(supplies):
                    self._assembled()
        return arranged(self._graph(), self._run_now(inputs, by_item=False).outputs)

    def run_each(self, /, **inputs: Any) -> Results:
        """Like `run` with every input given, but a bad item fails alone: each gets its outputs or its error."""
        with self._lock:
            feeder, supplies = self._feeding(), self._checked(inputs)
            if not feeder.is_whole_batch(inputs):
                raise PipelineError(
                    "run_each() takes equally many items for each fn.external_source(name=...), "
                    "and the pipeline can have no other source of data."
                )
            if self._assembly is None and (errors := learn_from_items(self._plan, supplies)):
                return Results(len(errors), None, errors)
        made = self._run_now(inputs, by_item=True)
        outputs = arranged(self._graph(), made.outputs) if made.outputs else None
        return Results(len(next(iter(inputs.values()))), outputs, {error.index: error for error in made.errors})  # type: ignore[misc]

    def close(self) -> None:
        """Stop the threads and free the buffers and caches. Using the pipeline again carries on where it was."""
        self._stop_engine()

    # Looking

    def __len__(self) -> int:
        """The steps of a whole epoch, on every shard."""
        if not any(isinstance(op, ReadOp) for op in ops_behind(nodes_in(self._graph()))):
            raise TypeError("A pipeline without a reader has no length.")
        return self._schedule().steps()

    def __bool__(self) -> bool:
        return True

    @property
    def batch_size(self) -> int:
        return self._options.batch_size

    @property
    def class_names(self) -> list[str] | None:
        """By label, where the reader knows them."""
        return next(
            (list(source.class_names) for source in self._assembled().sources.values() if source.class_names), None
        )

    @property
    def categories(self) -> dict[int, dict[str, Any]] | None:
        """By label, each category as a COCO file states it: its id, name, keypoints and so on."""
        tables = (source.categories for source in self._assembled().sources.values() if source.categories)
        return copy.deepcopy(next(tables, None))

    def epoch_size(self, name: str | None = None) -> int:
        """The samples in an epoch, over all shards. Readers share one order, so DALI's `name` is not needed."""
        return self._assembled().size

    @property
    def errors(self) -> list[DataError]:
        """One for each sample that has been skipped or replaced."""
        return self._bad_samples.errors

    def definition(self) -> Definition:
        """For adapters. It reads nothing, so outputs that depend on an external source may have no spec yet."""
        return Definition(self._graph(), self._options)

    def planned_order(self) -> Schedule:
        """For adapters. It builds the pipeline, so that every output has its spec."""
        return self._schedule()

    def assembly(self) -> Assembly:
        """For adapters: the plan and the open sources. It settles no shard."""
        return self._assembled()

    def explain(self) -> str:
        """The steps that make a batch, one a line, with the operators that each pass fuses."""
        return self._plan().explain()

    def preview(self, path: str | os.PathLike[str] | None = None, samples: int | None = None) -> Image.Image:
        """A sheet of the next batch's first samples at each stage, saved to any `path`. Nothing is used up."""
        with self._lock:
            assembly, schedule = self._assembled(), self._schedule()
            request = Request(schedule, schedule.settle(self._progress.cursor), self._seed)
            if assembly.feeder.supplies and assembly.feeder.move_to(schedule, request.cursor):
                self.close()  # the batches under way were made of inputs that have now been given back
            return save_sheet(preview(self._graph(), assembly, request, self._options, samples), path)

    def _repr_html_(self) -> str:
        def twin() -> Pipeline:  # so that being displayed does not build this one, or wait for its lock
            other = Pipeline(**dataclasses.asdict(self._options))
            other._go_on_from(self)
            other._sources, other._schedule_in_use = dict(self._sources), self._schedule_in_use
            return other

        shown = functools.cache(twin)
        return as_html(self._graph, lambda: shown().explain(), lambda: shown().preview())

    def stats(self) -> dict[str, Any]:
        """Counts and times since the threads were started."""
        engine = self._engine
        counts = {"batches": 0, "samples": 0} if engine is None else engine.stats()
        return counts | {"bad_samples": len(self.errors)}

    # Saving and restoring

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop this epoch. A restored position within it is kept."""
        with self._lock:
            self._loop = None
            self._progress.set_epoch(whole_number("epoch", epoch, 0))

    def steps_taken(self, count_peek: bool = True) -> int:
        """The batches handed out since building or restoring. What may yet be a peek can be left out."""
        with self._lock:
            return self._progress.steps if count_peek or self._progress.peek_from is None else 0

    def cursor(self) -> Cursor:
        """For adapters: the epoch and the position up to which batches have been handed out."""
        return self._progress.cursor

    def rewind(self, steps: int) -> None:
        """Take back all but the first `steps` of `steps_taken()`: the next loop goes on from there."""
        with self._lock:
            self._progress.rewind(whole_number("steps", steps, 0))
            self._loop = None

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """What has been handed out, or only its first `steps`, as JSON values. Any one shard's restores them all."""
        with self._lock:
            assembly, shuffle_seed = self._assembled(), self._schedule().shuffle_seed
            cursor = self._progress.cursor if steps is None else self._progress.after(whole_number("steps", steps, 0))
            return State(*cursor, self._seed, shuffle_seed, assembly.size, assembly.fingerprint).to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        saved = State.from_dict(state)
        with self._lock:
            assembly = self._assembled()
            saved.check_fits(assembly.size, assembly.fingerprint, assembly.plan.order.is_random)
            self._seed, self._restored_shuffle_seed = saved.seed, saved.shuffle_seed
            self._progress = Progress(Cursor(saved.epoch, saved.position))
            self._loop = self._schedule_in_use = None

    def variant(self, outputs: Outputs | None = None, **options: Any) -> "Pipeline":
        """For adapters: one that goes on from here with other outputs or options. It is this one, if none differs."""
        other = self._blank(dataclasses.asdict(self._options) | options)
        if outputs is None and other._options == self._options:
            return self
        other._go_on_from(self, outputs)
        return other

    def _blank(self, options: dict[str, Any]) -> "Pipeline":
        return Pipeline(**options)

    def _go_on_from(self, other: "Pipeline", outputs: Outputs | None = None) -> None:
        self._outputs, self._progress = outputs or other._graph(), Progress(other._progress.cursor)
        if self._options.seed == other._options.seed:
            self._seed, self._restored_shuffle_seed = other._seed, other._restored_shuffle_seed

    def serialize(self, filename: str | os.PathLike[str] | None = None) -> str:
        """The graph and options as JSON, without the position. It is also written to `filename`, if given."""
        text = dump_pipeline(self._graph(), self._options)
        if filename is not None:
            Path(filename).write_text(text, encoding="utf-8")
        return text

    @staticmethod
    def deserialize(
        serialized_pipeline: str | bytes | None = None, filename: str | os.PathLike[str] | None = None, **options: Any
    ) -> "Pipeline":
        """`options` replace the saved ones."""
        if (serialized_pipeline is None) == (filename is None):
            raise PipelineError("Give either a serialised pipeline or a `filename`.")
        outputs, saved = load_pipeline(serialized_pipeline if filename is None else Path(filename).read_bytes())  # type: ignore[arg-type]
        pipeline = Pipeline(**saved | options)
        pipeline._outputs = outputs
        return pipeline

    def __getstate__(self) -> tuple[Any, ...]:
        calls = calls_behind(nodes_in(self._graph()))  # first, so that they are made again in order
        blank = Pipeline.__new__(Pipeline)
        blank._forget_runtime()
        progress = Progress(self._progress.cursor)  # a copy carries on from here, like a restored pipeline
        started = self._schedule_in_use or self._restored_shuffle_seed is not None or progress.cursor.position
        fields = {name: value for name, value in vars(self).items() if name not in vars(blank)}
        return calls, fields | {"_progress": progress}, self.state_dict() if started else None

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        _, fields, state = pickled
        vars(self).update(fields)
        self._forget_runtime()
        if state is not None:
            self.load_state_dict(state)
