"""The pipeline options and the device that DALI's TensorFlow plugin takes."""

import logging
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from feedline.core.errors import PipelineError


def pipeline_options(
    exec_separated: bool = False,
    cpu_prefetch_queue_depth: int | None = None,
    gpu_prefetch_queue_depth: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Those that replace the pipeline's own. None and DALI's -1 replace nothing. There is no GPU queue."""
    if exec_separated and options.get("exec_dynamic"):
        raise PipelineError("`exec_separated` and `exec_dynamic` exclude each other.")
    if exec_separated:
        options["prefetch_queue_depth"] = cpu_prefetch_queue_depth
    return {name: value for name, value in options.items() if value is not None and not _is_unset(value)}


def _is_unset(value: Any) -> bool:
    return isinstance(value, int) and value == -1


def check_device(fail_on_device_mismatch: bool) -> None:
    device = context.context().device_name if tf.executing_eagerly() else tf.no_op().device
    if tf.DeviceSpec.from_string(device).device_type in (None, "CPU"):
        return
    message = f"This data set is placed on {device}, but its batches come on the CPU."
    if fail_on_device_mismatch:
        raise PipelineError(
            f"{message} Make it outside tf.device() and apply tf.data.experimental.prefetch_to_device, "
            "or pass fail_on_device_mismatch=False. For a pipeline that runs on a GPU, use FeedlineLoader."
        )
    logging.getLogger("feedline").warning("%s It stays on the CPU, and TensorFlow copies each batch.", message)
