"""The Python family: the user's callable, which gets values of its own and ends a pass."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core.collate import fits
from feedline.core.columns import Column, Example
from feedline.core.errors import PipelineError
from feedline.core.generators import Generators
from feedline.core.ragged import Batch
from feedline.core.random import CHANCE, Draws
from feedline.core.tasks import Steps, for_each
from feedline.graph.arguments import own_seed
from feedline.graph.inputs import Stated
from feedline.graph.node import Node
from feedline.graph.params import Context, ParamOp
from feedline.graph.pictures import chance_of
from feedline.graph.python_calls import Calls
from feedline.graph.spec import UNKNOWN, Spec
from feedline.types import numpy_dtype

_ALL_RESULTS = Spec(np.dtype(object))


class PythonOp(ParamOp):
    """Gives a tuple with a batch for each of `results`; until their `specs` are known, with an example for each."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Any],
        stated: list[Stated],
        takes_batches: bool,
        p: Any,
        seed: int | None,
    ) -> None:
        chance = chance_of(p)
        super().__init__(_ALL_RESULTS, self._run, (1.0 if chance is None else chance, *inputs), whole_batch=True)
        self._users_function, self._takes_rng, self._stated = function, _takes_rng(function), stated
        self._has_chance, self.mixes_samples = chance is not None, takes_batches
        self.is_random, self.seed = self._takes_rng or self._has_chance, own_seed(seed)
        self.specs = [
            _passing_spec(inputs[place] if place < len(inputs) else None, each) if self._has_chance else each.spec()
            for place, each in enumerate(stated)
        ]
        self.results = [ResultOp(self, place).outputs[0] for place in range(len(stated))]

    @property
    def is_learning(self) -> bool:
        return any(spec is UNKNOWN for spec in self.specs)

    def learn(self, examples: Sequence[Any]) -> None:
        self.specs = [stated.spec(example) for stated, example in zip(self._stated, examples, strict=True)]
        for node, spec in zip(self.results, self.specs, strict=True):
            node.spec = spec

    def _run(self, context: Context, chance: np.ndarray, *batches: Batch) -> Steps[tuple[Any, ...]]:
        count = len(context.samples.indices)
        columns = [
            Example() if self.is_learning else Column(spec.dtype, spec.shape, count, batches[place:], context.pool)
            for place, spec in enumerate(self.specs)
        ]
        calls = Calls(self._users_function, batches, Generators(context.draws) if self._takes_rng else None, columns)
        is_chosen = np.ones(count, np.bool_)
        if self._has_chance:
            source = context.draws.stream
            draws = Draws(source._replace(number=source.number ^ CHANCE), context.draws.positions)
            is_chosen = draws.uniform() < chance.reshape(-1)
        rows, others = np.flatnonzero(is_chosen).tolist(), np.flatnonzero(~is_chosen).tolist()
        if self.mixes_samples and rows:
            yield for_each(1, lambda _: calls.call_with_batch(rows))
        elif rows:
            yield for_each(len(rows), lambda number: calls.call_with_sample(rows[number]))
        for row in others:
            calls.keep(row, [batch[row] for batch in batches[: len(self.specs)]])
        return calls.finish()


class ResultOp(ParamOp):
    """One output of the function."""

    def __init__(self, caller: PythonOp, place: int) -> None:
        super().__init__(caller.specs[place], lambda _, batches: batches[place], (caller.outputs[0],), whole_batch=True)
        self.caller = caller


def _takes_rng(function: Callable[..., Any]) -> bool:
    with contextlib.suppress(ValueError):  # some built-ins have no signature
        return "rng" in inspect.signature(function).parameters
    return False


def _passing_spec(value: Any, stated: Stated) -> Spec:
    """Of an output that may be its input, unchanged. A stated shape can only free extents."""
    if not isinstance(value, Node):
        raise PipelineError("with `p`, each output needs a node among the inputs, at its own place, to pass through.")
    spec = value.spec
    shape = spec.shape if stated.shape is None else stated.shape
    own = Stated(stated.layout or spec.layout, shape, np.uint8, None).spec()
    dtype = spec.dtype if stated.dtype is None else numpy_dtype(stated.dtype)
    if dtype != spec.dtype or spec.layout not in ("", own.layout) or not fits(spec.shape, own.shape):
        raise PipelineError(f"with `p`, an input may pass through, but {spec} is not what is stated of its output.")
    return dataclasses.replace(spec, shape=own.shape, layout=own.layout)
