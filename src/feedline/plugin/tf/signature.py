"""The types and shapes of a pipeline's outputs in TensorFlow: inferred, or stated and checked."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.backends.cuda.arrays import DeviceBatch
from feedline.core.errors import PipelineError
from feedline.graph.spec import Spec
from feedline.pipeline import Pipeline
from feedline.plugin.outputs import (
    is_always_full,
    is_text,
    known_batch_sizes,
    output_specs,
    per_output,
    shaped_like,
    values_of,
)
from feedline.plugin.tf.forms import FULL_BATCHES, Dense, Form, RaggedRows, Sparse
from feedline.plugin.tf.shapes import fitted_shape


class Signature:
    def __init__(self, pipeline: Pipeline, dtypes: Any, shapes: Any, ragged: Any, sparse: Any) -> None:
        specs = output_specs(pipeline)
        keys = list(specs)
        if len(keys) == 1 and _is_one_shape(shapes):
            shapes = [shapes]
        stated = {"output_dtypes": dtypes, "output_shapes": shapes, "ragged": ragged, "sparse": sparse}
        columns = [per_output(name, given, keys) for name, given in stated.items()]
        self._forms = [_form(pipeline, key, specs[key], *each) for key, *each in zip(keys, *columns, strict=True)]
        self._structure = dict.fromkeys(keys) if isinstance(keys[0], str) else ()
        self._is_bare = len(keys) == 1 and isinstance(dtypes, tf.DType)
        self.parts = [part for form in self._forms for part in form.parts]
        self._has_warned = False

    def split(self, batch: Any) -> list[np.ndarray]:
        outputs = map(self._on_host, values_of(batch))
        return [part for form, output in zip(self._forms, outputs, strict=True) for part in form.split(output)]

    def _on_host(self, output: Any) -> Any:
        if not isinstance(output, DeviceBatch):
            return output
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("feedline").warning(
                "Batches enter a TensorFlow graph on the CPU, so each is copied back from the GPU. "
                "feedline.plugin.tf.FeedlineLoader leaves them there."
            )
        return output.as_cpu()

    def join(self, parts: Sequence[tf.Tensor]) -> Any:
        for tensor, spec in zip(parts, self.parts, strict=True):
            tensor.set_shape(spec.shape)  # what comes from Python has none in the graph
        remaining = iter(parts)
        outputs = [form.join(list(itertools.islice(remaining, len(form.parts)))) for form in self._forms]
        return outputs[0] if self._is_bare else shaped_like(self._structure, outputs)


def _is_one_shape(shapes: Any) -> bool:
    """Rather than a list that has one. `[None]` is the list."""
    is_sequence = isinstance(shapes, list | tuple)
    return is_sequence and (len(shapes) != 1 or isinstance(shapes[0], int | np.integer))


def _dtype(key: int | str, spec: Spec, stated: Any) -> tf.DType:
    own = tf.string if is_text(spec) else tf.as_dtype(spec.dtype)
    wanted = own if stated is None else tf.as_dtype(stated)
    # Labels are int64 here, int32 in DALI and float32 in Habana's pipes. Each batch is checked to lose nothing.
    is_relabelled = own == tf.int64 and (wanted.is_integer or wanted.is_floating)
    if wanted != own and not is_relabelled and not (spec.encoded and wanted == tf.string):
        raise PipelineError(
            f"Output {key!r} is {own.name}, not {wanted.name}. State that, or convert it in the pipeline with fn.cast."
        )
    return wanted


def _form(pipeline: Pipeline, key: int | str, spec: Spec, dtype: Any, shape: Any, ragged: Any, sparse: Any) -> Form:
    dtype, stated = _dtype(key, spec, dtype), _stated_shape(key, shape)
    sample = () if spec.encoded and dtype == tf.string else spec.shape
    if ragged is None:
        ragged = None in sample and stated is None and not sparse
    if (ragged and sparse) or (ragged and not sample) or (sparse and sample != spec.shape):
        raise PipelineError(f"Output {key!r} is {spec}, which cannot be {'sparse' if sparse else 'ragged'} as stated.")
    own = (pipeline.batch_size if is_always_full(pipeline) or pipeline.batch_size == 1 else None, *sample)
    if stated is not None:
        for size in sorted(known_batch_sizes(pipeline)):
            if fitted_shape((size, *sample), stated) is None:
                is_short = fitted_shape((pipeline.batch_size, *sample), stated) is not None
                advice = f" That is the batch at the end of an epoch. {FULL_BATCHES}" if is_short else ""
                raise PipelineError(f"Output {key!r} has the shape {(size, *sample)}, not {stated}.{advice}")
        fitted = fitted_shape(own, stated)
        if fitted is None or ((ragged or sparse) and len(stated) != len(own)):
            raise PipelineError(f"Output {key!r} has the shape {own}, not {stated}.")
        own = fitted
    return (Sparse if sparse else RaggedRows if ragged else Dense)(key, dtype, own)


def _stated_shape(key: int | str, shape: Any) -> tuple[int | None, ...] | None:
    try:
        if isinstance(shape, list | tuple):
            shape = [None if length == -1 else length for length in shape]
        known = tf.TensorShape(shape)
    except (TypeError, ValueError):
        raise PipelineError(f"The shape of output {key!r} must be whole numbers and None, not {shape!r}.") from None
    return None if known.rank is None else tuple(known.as_list())
