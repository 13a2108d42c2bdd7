"""The tf.data operations that call a pipeline's `Passes`."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.core.buffers import BufferPool
from feedline.pipeline import Pipeline
from feedline.plugin.tf.passes import NO_PASS, Passes

_as_is = tf.autograph.experimental.do_not_convert


def dataset_of(passes: Passes, runs_ahead: bool) -> tf.data.Dataset:
    """Not `from_generator`, which costs more a batch and calls Python as its iterator dies, even during exit."""
    signature = passes.signature
    dtypes = [tf.int64, *(part.dtype for part in signature.parts)]
    with tf.device("/CPU:0"):
        anchor, find = _anchored(passes)
        fetch = functools.partial(_fetch, find, runs_ahead)

        def step(number: tf.Tensor, _: tf.Tensor) -> Any:
            number, *parts = tf.numpy_function(fetch, [number], dtypes)
            number.set_shape(())
            return number, (tf.not_equal(number, NO_PASS), tuple(parts))

        batches = (
            tf.data.Dataset.from_tensors(anchor)
            .repeat()
            .scan(tf.constant(NO_PASS, tf.int64), _as_is(step))
            .take_while(_as_is(lambda is_batch, _: is_batch))
            .map(_as_is(lambda _, parts: signature.join(parts)))
        )
        return _with_cardinality(batches, passes.steps).with_options(_options_for(passes.pipeline))


def _fetch(find: Callable[[], Any], runs_ahead: bool, number: np.int64) -> list[np.ndarray]:
    return find().next(int(number), runs_ahead)


def _anchored(passes: Passes) -> tuple[Any, Callable[[], Passes | None]]:
    """A tensor that keeps `passes` alive, and a way to find them that does not.

    TensorFlow never frees a function that it has traced a call to. It does free a data set's tensors, with the last
    data set or iterator made from it. In a graph, the passes live as long as the graph.
    """
    if not tf.executing_eagerly():
        return 0, lambda: passes
    memory = BufferPool().take((1,))
    weakref.finalize(memory, id, passes).atexit = False
    return tf.experimental.dlpack.from_dlpack(memory.__dlpack__()), weakref.ref(passes)


def _with_cardinality(batches: tf.data.Dataset, steps: int) -> tf.data.Dataset:
    """`assert_cardinality` would refuse a restored epoch, which is shorter.

    Nothing, repeated for ever, counts as infinite and yet ends at once; and `steps` of the infinite count as `steps`.
    """
    if steps == tf.data.UNKNOWN_CARDINALITY:
        return batches
    nothing = batches.take(0).take_while(_as_is(lambda *_: False))
    return batches.concatenate(nothing.repeat()).take(steps)


def _options_for(pipeline: Pipeline) -> tf.data.Options:
    options = tf.data.Options()
    # Unasked, each of these would run ahead of the state.
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    options.experimental_warm_start = False
    if pipeline.planned_order().num_shards > 1:  # a strategy would otherwise shard each shard again
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options
