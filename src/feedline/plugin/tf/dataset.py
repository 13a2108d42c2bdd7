"""A pipeline as a `tf.data.Dataset`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from feedline.core.errors import PipelineError
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import checked_pipeline, external_sources, has_reader
from feedline.plugin.tf.fitting import TrainedSteps
from feedline.plugin.tf.inputs import with_inputs
from feedline.plugin.tf.options import check_device, pipeline_options
from feedline.plugin.tf.passes import NO_PASS, Passes
from feedline.plugin.tf.signature import Signature


class FeedlineDataset(tf.data.Dataset):
    """Each iterator is one epoch of batches. `docs/frameworks.md` describes the arguments.

    `options` replace the pipeline's. With them or with `input_datasets` it runs a copy, which is `self.pipeline`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        output_dtypes: Any = None,
        output_shapes: Any = None,
        fail_on_device_mismatch: bool = True,
        *,
        input_datasets: Mapping[str, Any] | None = None,
        ragged: Any = None,
        sparse: Any = None,
        dtypes: Any = None,
        shapes: Any = None,
        **options: Any,
    ) -> None:
        check_device(fail_on_device_mismatch)
        dtypes, shapes = _either("dtypes", output_dtypes, dtypes), _either("shapes", output_shapes, shapes)
        with tf.device("/CPU:0"):
            pipeline = checked_pipeline(pipeline).variant(**pipeline_options(**options))
            self.pipeline, steps = with_inputs(pipeline, input_datasets)
            if has_reader(self.pipeline):
                steps = len(self.pipeline)
            signature = Signature(self.pipeline, dtypes, shapes, ragged, sparse)
            self._passes = Passes(self.pipeline, signature, steps)
            batches = _with_cardinality(_batches(self._passes, signature), steps)
            self._batches = batches.with_options(_options_for(self.pipeline))
        self._trained = TrainedSteps(self.pipeline)
        super().__init__(self._batches._variant_tensor)

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._batches]

    @property
    def element_spec(self) -> Any:
        return self._batches.element_spec

    def prefetch(self, buffer_size: Any, name: str | None = None) -> tf.data.Dataset:
        """This very data set, if the pipeline does all its work ahead: a second queue would only blur its position."""
        if self.pipeline.definition().options.prefetch_queue_depth and not external_sources(self.pipeline):
            return self
        return super().prefetch(buffer_size, name=name)

    def callback(self) -> TrainedSteps:
        """For `fit(callbacks=[...])`, ahead of any that saves the state. It counts the steps really trained."""
        if not self._trained.is_fitting:
            self._trained.steps = self.pipeline.steps_taken(count_peek=False)
        return self._trained

    def set_epoch(self, epoch: int) -> None:
        """Make the next iterator this epoch. A restored position within it is kept."""
        self.pipeline.set_epoch(epoch)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Behind a prefetch, give the `steps` trained since the pipeline was built or restored, or use `callback()`."""
        return self.pipeline.state_dict(self._trained.steps if steps is None and self._trained.is_fitting else steps)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.pipeline.load_state_dict(state)
        self._trained.steps = 0

    def close(self) -> None:
        self.pipeline.close()


def _either(name: str, given: Any, alias: Any) -> Any:
    if given is not None and alias is not None:
        raise PipelineError(f"`{name}` is another name for `output_{name}`. Give only one.")
    return alias if given is None else given


def _batches(passes: Passes, signature: Signature) -> tf.data.Dataset:
    """Not `from_generator`, which costs more a batch and calls Python as its iterator dies, even during exit."""
    dtypes = [tf.int64, *(part.dtype for part in signature.parts)]
    fetch = passes.next

    @tf.autograph.experimental.do_not_convert
    def step(number: tf.Tensor, _: tf.Tensor) -> Any:
        number, *parts = tf.numpy_function(fetch, [number], dtypes)
        number.set_shape(())
        return number, (tf.not_equal(number, NO_PASS), tuple(parts))

    endless = tf.data.Dataset.from_tensors(0).repeat().scan(tf.constant(NO_PASS, tf.int64), step)
    as_is = tf.autograph.experimental.do_not_convert
    return endless.take_while(as_is(lambda is_batch, _: is_batch)).map(as_is(lambda _, parts: signature.join(parts)))


def _with_cardinality(batches: tf.data.Dataset, steps: int) -> tf.data.Dataset:
    """`assert_cardinality` would refuse a restored epoch, which is shorter.

    Nothing, repeated for ever, counts as infinite and yet ends at once; and `steps` of the infinite count as `steps`.
    """
    if steps == tf.data.UNKNOWN_CARDINALITY:
        return batches
    nothing = batches.take(0).take_while(tf.autograph.experimental.do_not_convert(lambda *_: False))
    return batches.concatenate(nothing.repeat()).take(steps)


def _options_for(pipeline: Pipeline) -> tf.data.Options:
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False  # unasked, it would run ahead of the state
    if pipeline.planned_order().num_shards > 1:  # a strategy would otherwise shard each shard again
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return options
