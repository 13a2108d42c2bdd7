"""Shards under `distribute_datasets_from_function`."""

import inspect
import traceback

import tensorflow as tf

from feedline.graph.inputs import OrderOptions
from feedline.order.launcher import Ranks, choose_shard, launched_ranks
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import readers_of
from feedline.plugin.rebuilding import rebuilt


def for_input_context(pipeline: Pipeline) -> Pipeline:
    """A strategy may have input pipelines that no launcher tells of: by a cluster resolver, or one for each replica."""
    context = _input_context()
    if context is None or context.num_input_pipelines == 1:
        return pipeline
    ranks, outputs = Ranks(context.input_pipeline_id, context.num_input_pipelines), pipeline.definition().outputs
    readers, order = readers_of(pipeline), OrderOptions()
    for reader in readers:
        order |= reader.order
    if not readers or isinstance(order.num_shards, int) or ranks[:2] == launched_ranks()[:2]:
        return pipeline
    shard_id, num_shards = choose_shard(order.shard_id, order.num_shards, ranks)
    shard = {"shard_id": shard_id, "num_shards": num_shards}
    return pipeline.variant(rebuilt(outputs, {op.call: shard for op in readers if op.order.num_shards == "auto"}))


def _input_context() -> tf.distribute.InputContext | None:
    """A strategy tells it only to the function that makes the data set, so it is looked for among our callers."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if ".distribute." in frame.f_globals.get("__name__", ""):  # to read the user's locals would keep them alive
            for value in frame.f_locals.values():
                if issubclass(type(value), tf.distribute.InputContext):
                    return value
    return None
