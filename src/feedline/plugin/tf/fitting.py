"""The steps that Keras has really trained on, which only a callback can see."""

from typing import Any

import keras

from feedline.core.errors import PipelineError
from feedline.plugin.tf.passes import Passes


class TrainedSteps(keras.callbacks.Callback):
    """It hands back to the pipeline whatever a peek or a prefetch took, before and after each `fit`."""

    def __init__(self, passes: Passes) -> None:
        super().__init__()
        self._passes, self._pipeline = passes, passes.pipeline
        self.is_fitting = self._is_first_epoch = False
        self.steps = self._before_epoch = 0

    def on_train_begin(self, logs: Any = None) -> None:
        self.is_fitting = self._is_first_epoch = True

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._is_first_epoch:  # other callbacks restore checkpoints as training begins
            self._is_first_epoch = False
            self._give_back()
            if epoch and self._pipeline.cursor() == (0, 0):
                self._pipeline.set_epoch(epoch)
            if self.params.get("steps") is None and self._pipeline.cursor().position:
                raise PipelineError(
                    "Keras would take the length of this part of an epoch for that of every epoch. "
                    "Give fit() the data set's repeat(), and `steps_per_epoch`."
                )
        self._before_epoch = self.steps

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # With steps_per_execution, an epoch's last `batch` may lie past its end.
        self.steps = min(self._before_epoch + batch + 1, self._pipeline.steps_taken())

    def on_train_end(self, logs: Any = None) -> None:
        self._give_back()
        self.is_fitting = False

    def _give_back(self) -> None:
        self._passes.cut_off()
        self._pipeline.rewind(self.steps)
