"""An operation that gives a pipeline's next batch each time that its graph runs."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from feedline.core.errors import PipelineError
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import checked_pipeline, values_of
from feedline.plugin.tf.errors import raise_printable
from feedline.plugin.tf.options import pipeline_options
from feedline.plugin.tf.signature import Signature


def iterator_op(
    pipeline: Pipeline | None = None,
    serialized_pipeline: str | bytes | None = None,
    sparse: Sequence[bool] = (),
    shapes: Sequence[Any] = (),
    dtypes: Sequence[Any] = (),
    *,
    ragged: Sequence[bool | None] = (),
    name: str | None = None,
    **options: Any,
) -> list[Any]:
    """A tensor for each output, on through the epochs. `options` replace the pipeline's.

    At the end of an external source, running it raises `tf.errors.OutOfRangeError`.
    """
    if (pipeline is None) == (serialized_pipeline is None):
        raise PipelineError("Give either a `pipeline` or a `serialized_pipeline`.")
    options = pipeline_options(**options)
    if pipeline is None:
        running = Pipeline.deserialize(serialized_pipeline, **options)
    else:
        running = checked_pipeline(pipeline).variant(**options)
    if running is not pipeline and tf.executing_eagerly():
        raise PipelineError(
            "Outside a graph, each call would make a new pipeline and give its first batch. "
            "Call it in a tf.function, or use FeedlineDataset."
        )
    missing = len(running.definition().outputs) - len(sparse)  # DALI lets this list stop short
    signature = Signature(running, dtypes or None, shapes or None, ragged or None, [*sparse, *[False] * missing])

    def fetch() -> list[Any]:
        try:
            return signature.split(running.run())
        except Exception as error:
            raise_printable(error)

    with tf.device("/CPU:0"):
        parts = tf.numpy_function(fetch, [], [part.dtype for part in signature.parts], name=name)
        outputs = signature.join(tf.nest.flatten(parts))
    return list(values_of(outputs)) if isinstance(outputs, tuple | dict) else [outputs]


def FeedlineIterator() -> Callable[..., list[Any]]:
    """`iterator_op`, as `DALIIterator()` gives DALI's."""
    return iterator_op
