"""`fn.external_source`."""

import inspect
from typing import Any

from feedline.core.errors import PipelineError
from feedline.graph.arguments import one_of_these, whole_number
from feedline.graph.examples import for_each_output
from feedline.graph.inputs import ExternalOp, Stated
from feedline.graph.node import Node
from feedline.graph.tracing import operator_with_hints
from feedline.sources.supplies import is_one_pass, supply_for


@operator_with_hints(("parallel", "prefetch_queue_depth", "no_copy", "blocking", "use_copy_kernel"))
def external_source(
    source: Any = None,
    num_outputs: int | None = None,
    *,
    name: str | None = None,
    batch: bool = True,
    batch_info: bool = False,
    cycle: bool | str | None = None,
    layout: Any = None,
    dtype: Any = None,
    ndim: Any = None,
    shape: Any = None,
) -> Node | list[Node]:
    """Data from a callable or an iterable, a batch or a sample at a time; or fed by `name` to `Pipeline.run`.

    What is not stated of its type is learnt from the first sample.
    """
    one_of_these("cycle", cycle, None, False, True, "no", "quiet", "raise")
    if source is None and (name is None or num_outputs is not None or not batch):
        raise PipelineError("needs a `source`, or else a `name` by which to feed it batches for its one output.")
    if cycle in (True, "quiet", "raise") and is_one_pass(source):
        raise PipelineError("cannot cycle through an iterator. Pass the collection, or the generator function itself.")
    keys = range(1 if num_outputs is None else whole_number("num_outputs", num_outputs, 1))
    arguments = {"layout": layout, "shape": shape, "dtype": dtype, "ndim": ndim}
    stated = [Stated(*each) for each in zip(*(for_each_output(*pair, keys) for pair in arguments.items()), strict=True)]
    op = ExternalOp(lambda: supply_for(source, name, cycle in (True, "quiet"), batch_info or not batch), stated)
    op.name, op.batch, op.several = name, bool(batch), num_outputs is not None
    op.runs_on = cycle == "raise" or (callable(source) and not inspect.isgeneratorfunction(source))
    op.make_supply()  # so that a wrong source fails at the user's line
    return op.outputs if op.several else op.outputs[0]
