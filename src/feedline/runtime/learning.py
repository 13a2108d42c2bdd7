"""Finish the parts of a graph that waited for a first sample: of an external input, or of a Python function."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline.backends.resources import Resources
from feedline.core.errors import DataError, ItemError
from feedline.graph.examples import MOST_TRIED
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node, ops_behind
from feedline.graph.python import PythonOp, ResultOp
from feedline.graph.tracing import DeferredOp, making
from feedline.order.launcher import Ranks
from feedline.order.schedule import Cursor, Samples, Schedule
from feedline.plan.planner import Plan
from feedline.runtime.assembly import Assembly
from feedline.runtime.batches import BatchMaker
from feedline.runtime.feeding import Feed, Feeder
from feedline.runtime.options import Options
from feedline.sources.source import Source
from feedline.sources.supplies import Fed, feeding

_SEED = 0
"""Not the pipeline's, so that every run and every restored state learns the same types."""


def learn_types(outputs: list[Node], options: Options, feeder: Feeder, opened: dict[ReadOp, Source]) -> None:
    """Raises `NotFed`. After any error it can be called again."""
    with _all_or_nothing(outputs):
        _learn_types(outputs, options, feeder, opened)


def learn_from_items(learn: Callable[[], Any], inputs: Mapping[Fed, Any]) -> dict[int, ItemError]:
    """From the first item that suits the graph. If none does, it returns their errors."""
    errors = {}
    for index, item in enumerate(zip(*inputs.values(), strict=True)):
        try:
            with feeding({supply: [value] for supply, value in zip(inputs, item, strict=True)}):
                learn()
            return {}
        except Exception as error:
            reason, mark, advice = str(error).partition("\n  in fn.")
            errors[index] = ItemError(index, reason.removeprefix("sample 0: ").rstrip("."), mark + advice)
    return errors


@contextlib.contextmanager
def _all_or_nothing(outputs: list[Node]) -> Iterator[None]:
    """A first sample that the graph cannot take must not fix the type of those that follow."""
    ops = ops_behind(outputs)
    parts = [*outputs, *ops, *(node for op in ops for node in (*op.inputs, *op.outputs))]
    saved = [vars(part).copy() for part in parts]
    try:
        yield
    except BaseException:
        for part, fields in zip(parts, saved, strict=True):
            vars(part).update(fields)
        raise


def _learn_types(outputs: list[Node], options: Options, feeder: Feeder, opened: dict[ReadOp, Source]) -> None:
    feeder.learn_types()
    ops = ops_behind(outputs)
    readers = [op.outputs[0] for op in ops if isinstance(op, ReadOp)]  # any of them may set the order
    options = dataclasses.replace(options, shuffle_seed=_SEED)

    def settle(nodes: list[Node]) -> None:
        for node in nodes:
            if not isinstance(node.op, ResultOp):
                continue
            if (caller := node.op.caller).is_learning:
                plan = Plan((caller.outputs[0], *readers), options.fuse)
                examples = _examples(caller, Assembly(plan, options, feeder, opened), feeder)
                with making(caller.call):
                    caller.learn(examples)
            node.spec = node.op.outputs[0].spec  # a deferred call's node is a copy

    for op in ops:
        settle(op.inputs)
        if isinstance(op, DeferredOp):
            op.resolve()
    settle(outputs)


def _examples(caller: PythonOp, assembly: Assembly, feeder: Feeder) -> Any:
    """The function's results for the first sample that it can be run on. A bad one is left for `on_error`."""
    plan, sources, schedule = assembly.plan, assembly.sources, assembly.schedule(Ranks(), _SEED, None)
    resources = Resources.bare(plan, sources)
    failures: list[Exception] = []
    for samples, feed in _first_batches(schedule, feeder):
        first = samples if plan.mixes_samples else samples.take(slice(1))
        for rows, on_error in ((first, "raise"), (samples, "skip")):
            made = BatchMaker(resources, _SEED, schedule, on_error, feed).make_here(rows)  # type: ignore[arg-type]
            if made.failure is None:
                return made.outputs[0]
            if not isinstance(made.failure, DataError):
                raise made.failure
            failures.append(made.failure)
    if not failures:
        raise DataError(f"The source is empty, so the function has no sample to run on.\n  in {caller.call}")
    failures[0].add_note("Every other sample that was tried, to learn the function's output types, failed too.")
    raise failures[0]


def _first_batches(schedule: Schedule, feeder: Feeder) -> Iterator[tuple[Samples, Feed | None]]:
    if not feeder.supplies:  # one is enough, since skipping all its samples brings in others
        yield schedule.samples([Cursor(0, 0)])[0], None
        return
    for steps in range(MOST_TRIED):
        feed = feeder.peek(schedule, steps)
        if feed.failure and steps == 0:
            raise feed.failure
        if feed.failure or feed.is_end:
            return
        yield feed.samples, feed
