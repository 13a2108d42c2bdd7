"""What every adapter needs to know of a pipeline's outputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.core.errors import DataError, PipelineError
from feedline.core.ragged import Batch, Packed
from feedline.graph.inputs import ExternalOp, ReadOp
from feedline.graph.node import Op, nodes_in, ops_behind
from feedline.graph.spec import Spec
from feedline.pipeline import Pipeline


def checked_pipeline(pipeline: Any) -> Pipeline:
    if not isinstance(pipeline, Pipeline):
        hint = " Call it first, as in train(batch_size=64)." if callable(pipeline) else ""
        raise TypeError(f"Expected a feedline.Pipeline, not {type(pipeline).__name__}.{hint}")
    return pipeline


def values_of(outputs: Any) -> Iterable[Any]:
    return outputs.values() if isinstance(outputs, dict) else outputs


def shaped_like(outputs: Any, values: Iterable[Any]) -> Any:
    return dict(zip(outputs, values, strict=True)) if isinstance(outputs, dict) else tuple(values)


def output_keys(pipeline: Pipeline) -> list[int | str]:
    outputs = pipeline.definition().outputs
    return list(outputs if isinstance(outputs, dict) else range(len(outputs)))


def output_specs(pipeline: Pipeline) -> dict[int | str, Spec]:
    """By name, or else by place."""
    pipeline.planned_order()
    nodes = values_of(pipeline.definition().outputs)
    return {key: node.spec for key, node in zip(output_keys(pipeline), nodes, strict=True)}


def per_output(name: str, given: Any, keys: list[int | str]) -> list[Any]:
    """An argument that is a dict by output, a sequence with an entry for each, or one value for all."""
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in keys]:
            raise PipelineError(f"`{name}` names {unknown[0]!r}, but the pipeline's outputs are {keys}.")
        return [given.get(key) for key in keys]
    if not isinstance(given, list | tuple):
        return [given] * len(keys)
    if len(given) != len(keys):
        raise PipelineError(f"`{name}` has {len(given)} entries, but the pipeline has {len(keys)} output(s).")
    return list(given)


def is_text(batch: np.ndarray | Packed[Any] | Spec) -> bool:
    """Whether it holds `str` or `bytes` objects, which are not numbers to any framework."""
    return batch.dtype.kind in "UO"


def stacked(key: int | str, batch: Packed, remedy: str) -> Any:
    if (batch.shapes != batch.shapes[0]).any():
        raise DataError(
            f"The samples of output {key!r} differ in shape, so they are not one tensor. "
            f"Resize them or use fn.pad; or {remedy}."
        )
    return batch.stack()


def as_lists(batch: Batch) -> list[Any]:
    return batch.tolist() if isinstance(batch, np.ndarray) else [sample.tolist() for sample in batch]


def _ops_of(pipeline: Pipeline) -> list[Op]:
    return ops_behind(nodes_in(pipeline.definition().outputs))


def readers_of(pipeline: Pipeline) -> list[ReadOp]:
    return [op for op in _ops_of(pipeline) if isinstance(op, ReadOp)]


def has_reader(pipeline: Pipeline) -> bool:
    return bool(readers_of(pipeline))


def external_sources(pipeline: Pipeline) -> list[ExternalOp]:
    return [op for op in _ops_of(pipeline) if isinstance(op, ExternalOp)]


def is_always_full(pipeline: Pipeline) -> bool:
    """Whether every batch has `batch_size` samples, even after a resume with another."""
    if pipeline.definition().options.on_error == "skip" or pipeline.planned_order().last_batch == "partial":
        return False
    return has_reader(pipeline) or not any(op.batch for op in external_sources(pipeline))


def known_batch_sizes(pipeline: Pipeline) -> set[int]:
    """Those that are sure to occur. A source without a length, or a skipped sample, may give others."""
    return pipeline.planned_order().batch_sizes() if has_reader(pipeline) else set()
