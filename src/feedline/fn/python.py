"""`fn.python_function`."""

import functools
from collections.abc import Callable
from typing import Any

from feedline.core.collate import as_array
from feedline.core.errors import PipelineError
from feedline.graph.arguments import PerSample, whole_number
from feedline.graph.examples import for_each_output
from feedline.graph.inputs import Stated
from feedline.graph.node import Node, nodes_in
from feedline.graph.python import PythonOp
from feedline.graph.tracing import operator


def _count(arguments: dict[str, Any]) -> int:
    return whole_number("num_outputs", arguments.get("num_outputs", 1), 1)


@functools.partial(operator, outputs=_count, takes_samples=True)
def python_function(
    *inputs: Any,
    function: Callable[..., Any],
    num_outputs: int = 1,
    batch_processing: bool = False,
    output_layouts: Any = None,
    dtype: Any = None,
    shape: Any = None,
    p: PerSample[float] | None = None,
    seed: int | None = None,
) -> Any:
    """Call `function` on each sample's inputs, as NumPy arrays of its own. Several threads call it at once.

    If it has a parameter `rng`, that gets the sample's own `numpy.random.Generator`. What is not stated of its
    outputs' types is learnt from a first sample; with `p`, they are those of the inputs.
    """
    if not callable(function):
        raise PipelineError(f"`function` must be callable, not {function!r:.80}.")
    if any(nodes_in(value) and not isinstance(value, Node) for value in inputs):
        raise PipelineError("takes each node as an input of its own, not a dict or a list of them.")
    keys = range(whole_number("num_outputs", num_outputs, 1))
    arguments = {"output_layouts": output_layouts, "shape": shape, "dtype": dtype}
    columns = (for_each_output(name, value, keys) for name, value in arguments.items())
    stated = [Stated(layout, extents, kind, None) for layout, extents, kind in zip(*columns, strict=True)]
    operands = [value if isinstance(value, Node) else as_array(value) for value in inputs]
    results = PythonOp(function, operands, stated, bool(batch_processing), p, seed).results
    return results[0] if num_outputs == 1 else tuple(results)
