"""A pipeline as a `tf.data.Dataset`."""

import functools
import json
from collections.abc import Mapping
from typing import Any, NoReturn

import tensorflow as tf

from feedline.core.errors import PipelineError
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import checked_pipeline, external_sources, has_reader
from feedline.plugin.tf.calling import dataset_of
from feedline.plugin.tf.distributing import for_input_context
from feedline.plugin.tf.fitting import TrainedSteps
from feedline.plugin.tf.inputs import with_inputs
from feedline.plugin.tf.options import check_device, pipeline_options
from feedline.plugin.tf.passes import Passes
from feedline.plugin.tf.signature import Signature


class FeedlineDataset(tf.data.Dataset, tf.train.experimental.PythonState):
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
            self.pipeline, steps = with_inputs(for_input_context(pipeline), input_datasets)
        if has_reader(self.pipeline):
            steps = len(self.pipeline)
        self._passes = Passes(self.pipeline, Signature(self.pipeline, dtypes, shapes, ragged, sparse), steps)
        self._batches = dataset_of(self._passes, runs_ahead=True)  # what is made from it may prefetch
        self._trained = TrainedSteps(self._passes)
        super().__init__(self._batches._variant_tensor)

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._batches]

    @property
    def element_spec(self) -> Any:
        return self._batches.element_spec

    @functools.cached_property
    def _without_prefetch(self) -> tf.data.Dataset:
        return dataset_of(self._passes, runs_ahead=False)

    def __iter__(self) -> tf.data.Iterator:
        return iter(self._without_prefetch if tf.executing_eagerly() else self._batches)

    def ignore_errors(self, *_: Any, **__: Any) -> NoReturn:
        raise PipelineError(
            'A pipeline stays at a batch that failed, so this would cut epochs short. Give it on_error="skip".'
        )

    def prefetch(self, buffer_size: Any, name: str | None = None) -> tf.data.Dataset:
        """`AUTOTUNE` adds no queue where the pipeline does all its work ahead: it would only blur the position."""
        works_ahead = self.pipeline.definition().options.prefetch_queue_depth and not external_sources(self.pipeline)
        if works_ahead and isinstance(buffer_size, int) and buffer_size == tf.data.AUTOTUNE:
            return self
        return super().prefetch(buffer_size, name=name)

    def callback(self) -> TrainedSteps:
        """For `fit(callbacks=[...])`, ahead of any that saves the state. It counts the steps really trained."""
        if not self._trained.is_fitting:
            self._trained.steps = self.pipeline.steps_taken(count_peek=False)
        return self._trained

    def set_epoch(self, epoch: int) -> None:
        """Make the next iterator this epoch. A restored position within it is kept."""
        self._passes.cut_off()
        self.pipeline.set_epoch(epoch)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Behind a prefetch, give the `steps` trained since the pipeline was built or restored, or use `callback()`."""
        return self.pipeline.state_dict(self._trained.steps if steps is None and self._trained.is_fitting else steps)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._passes.cut_off()
        self.pipeline.load_state_dict(state)
        self._trained.steps = 0

    def serialize(self) -> str:
        """The state, for `tf.train.Checkpoint`."""
        return json.dumps(self.state_dict())

    def deserialize(self, string_value: str | bytes) -> None:
        self.load_state_dict(json.loads(string_value))

    def close(self) -> None:
        self.pipeline.close()


def _either(name: str, given: Any, alias: Any) -> Any:
    if given is not None and alias is not None:
        raise PipelineError(f"`{name}` is another name for `output_{name}`. Give only one.")
    return alias if given is None else given
