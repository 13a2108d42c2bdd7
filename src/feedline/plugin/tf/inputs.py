"""Data sets of TensorFlow's as a pipeline's external sources."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from feedline.core.errors import PipelineError
from feedline.graph.inputs import ExternalOp
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import external_sources
from feedline.plugin.rebuilding import rebuilt


@dataclasses.dataclass(frozen=True)
class Input:
    """A data set of samples, or of batches. For None, the `fn.external_source` says which, and gives the layout."""

    dataset: tf.data.Dataset
    _: dataclasses.KW_ONLY
    layout: str | None = None
    batch: bool | None = False


def with_inputs(pipeline: Pipeline, input_datasets: Mapping[str, Any] | None) -> tuple[Pipeline, int]:
    """A pipeline that reads them; and the steps that they make, or TensorFlow's number for infinite or unknown."""
    if input_datasets is not None and not isinstance(input_datasets, Mapping):
        raise TypeError("`input_datasets` is a dict from the names of external sources to data sets.")
    given, sources = dict(input_datasets or {}), external_sources(pipeline)
    fed = [op for op in sources if op.call.arguments.get("source") is None]
    if (names := {str(op.name) for op in fed}) != set(given):
        raise PipelineError(
            f"`input_datasets` has {sorted(map(str, given))}, but the external sources that have a name and no "
            f"`source` are {sorted(names)}. Give one data set for each."
        )
    if not fed:
        return pipeline, tf.data.UNKNOWN_CARDINALITY
    outputs, options = pipeline.definition()
    changes, counts, endless = {}, [], set()
    for op in fed:
        each = _completed(op, given[str(op.name)])
        changes[op.call] = _arguments(op, each, options.batch_size)
        batches = each.dataset if each.batch else each.dataset.batch(options.batch_size, options.last_batch == "drop")
        counts.append(int(_value_of(batches.cardinality())))
        if counts[-1] == tf.data.INFINITE_CARDINALITY and not each.batch:
            endless.add(op.name)
    if tf.data.UNKNOWN_CARDINALITY in counts or len(fed) < len(sources):
        steps = tf.data.UNKNOWN_CARDINALITY
    else:
        steps = min((count for count in counts if count >= 0), default=tf.data.INFINITE_CARDINALITY)
    if steps == 0:
        raise PipelineError("The `input_datasets` do not make one batch.")
    reading = pipeline.variant(rebuilt(outputs, changes))
    for op in external_sources(reading):
        op.follows_others = op.name in endless
    return reading, steps


def _value_of(tensor: tf.Tensor) -> Any:
    if tf.executing_eagerly():
        return tensor.numpy()
    with tf.compat.v1.Session() as session:
        return session.run(tensor)


def _completed(op: ExternalOp, given: Any) -> Input:
    each, layout = given if isinstance(given, Input) else Input(given), op.stated[0].layout
    if not isinstance(each.dataset, tf.data.Dataset):
        raise TypeError(f"The input {op.name!r} must be a tf.data.Dataset or an Input, not {each.dataset!r}.")
    if layout and each.layout and layout != each.layout:
        raise PipelineError(f"The input {op.name!r} has the layout {each.layout!r}, not {layout!r}.\n  in {op.call}")
    return Input(each.dataset, layout=each.layout or layout, batch=op.batch if each.batch is None else each.batch)


def _arguments(op: ExternalOp, each: Input, batch_size: int) -> dict[str, Any]:
    """Of an `fn.external_source` that reads it. Shapes that the data set fixes give dense outputs."""
    spec, stated = each.dataset.element_spec, op.stated[0]
    if not isinstance(spec, (tf.TensorSpec, tf.RaggedTensorSpec) if each.batch else tf.TensorSpec):
        raise PipelineError(f"Each element of the input {op.name!r} must be one tensor, not {spec}.")
    if each.batch and spec.shape.rank == 0:
        raise PipelineError(f"The input {op.name!r} has batch=True, but its elements are scalars.")
    arguments = {"source": _source(each, batch_size), "batch": each.batch, "layout": each.layout}
    shape = spec.shape[1:] if each.batch else spec.shape
    if spec.dtype == tf.string:
        if shape.rank:
            raise PipelineError(f"A sample of the input {op.name!r} must be one string, not {shape} of them.")
        return arguments
    if stated.ndim is not None and shape.rank not in (None, stated.ndim):
        raise PipelineError(
            f"A sample of the input {op.name!r} has the shape {shape}, but `ndim` is {stated.ndim}. "
            f"For a data set of batches, pass Input(dataset, batch=True).\n  in {op.call}"
        )
    if stated.shape is None and shape.is_fully_defined():
        arguments["shape"] = shape.as_list()
    return arguments


def _source(each: Input, batch_size: int) -> Callable[[], Iterator[Any]]:
    # Each call into TensorFlow costs more than a small sample does.
    is_grouped = not each.batch and each.dataset.element_spec.shape.is_fully_defined()
    options = tf.data.Options()
    options.threading.private_threadpool_size = 0  # one a core: the caller may be holding the shared pool's last thread
    dataset = each.dataset.batch(batch_size) if is_grouped else each.dataset
    elements = _reading(dataset.with_options(options))

    def source() -> Iterator[Any]:
        for element in elements():
            if is_grouped:
                yield from element
            else:
                yield _samples(element) if each.batch else element

    return source


def _reading(dataset: tf.data.Dataset) -> Callable[[], Iterator[Any]]:
    if tf.executing_eagerly():
        return lambda: (element.numpy() for element in dataset)
    if tf.inside_function():
        raise PipelineError("A FeedlineDataset with `input_datasets` must be made outside tf.function.")
    iterator = tf.compat.v1.data.make_initializable_iterator(dataset)
    element = iterator.get_next()
    session = tf.compat.v1.Session()

    def elements() -> Iterator[Any]:
        session.run(iterator.initializer)
        while True:
            try:
                value = session.run(element)
            except tf.errors.OutOfRangeError:
                return
            yield value.to_list() if isinstance(element, tf.RaggedTensor) else value

    return elements


def _samples(batch: Any) -> Any:
    """NumPy holds strings, and the rows of a ragged tensor, as objects."""
    return [_samples(sample) for sample in batch] if getattr(batch, "dtype", None) == "O" else batch
