"""How one output crosses into TensorFlow: as a few plain arrays, from which the graph makes a tensor."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.core.collate import Shape, fits
from feedline.core.errors import DataError
from feedline.core.ragged import Batch, Ragged, packed
from feedline.plugin.outputs import stacked
from feedline.plugin.tf.shapes import fitted_shape

FULL_BATCHES = 'State None for an axis that varies. For batches of one size, pass last_batch="drop" or "pad".'


class Form(abc.ABC):
    parts: list[tf.TensorSpec]

    def __init__(self, key: int | str, dtype: tf.DType, shape: Shape) -> None:
        """`shape` has the batch's axis."""
        self.key, self.dtype, self.shape = key, dtype, shape
        self._numpy_dtype = np.dtype(dtype.as_numpy_dtype)

    @abc.abstractmethod
    def split(self, batch: Batch) -> list[np.ndarray]: ...

    @abc.abstractmethod
    def join(self, parts: Sequence[tf.Tensor]) -> Any: ...

    def _typed(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == self._numpy_dtype:
            return values
        if values.dtype.kind == "U":  # a file's name need not be UTF-8
            encoded = [text.encode(errors="surrogateescape") for text in values.ravel().tolist()]
            return np.array(encoded, object).reshape(values.shape)
        converted = values.astype(self._numpy_dtype)
        if not np.array_equal(converted, values):
            raise DataError(f"Output {self.key!r} has values that {self.dtype.name} cannot hold. State a wider type.")
        return converted

    def _misfit(self, found: object) -> DataError:
        return DataError(f"Output {self.key!r} has the shape {found}, not {self.shape}. {FULL_BATCHES}")

    def _as_ragged(self, batch: Batch) -> Ragged:
        batch = packed(batch)
        if self.shape[0] not in (None, len(batch)) or any(
            length is not None and (batch.shapes[:, axis] != length).any() for axis, length in enumerate(self.shape[1:])
        ):
            raise self._misfit(batch)
        return batch


class Dense(Form):
    def __init__(self, key: int | str, dtype: tf.DType, shape: Shape) -> None:
        super().__init__(key, dtype, shape)
        self.parts = [tf.TensorSpec(shape, dtype)]
        self._checked: tuple[int, ...] | None = None

    def split(self, batch: Batch) -> list[np.ndarray]:
        if isinstance(batch, Ragged):
            batch = self._stacked(batch)
        if batch.shape != self._checked:
            if fits(batch.shape, self.shape):
                self._checked = batch.shape
            elif (shape := fitted_shape(batch.shape, self.shape)) is not None:
                batch = batch.reshape(shape)  # type: ignore[arg-type]
            else:
                raise self._misfit(batch.shape)
        return [self._typed(batch)]

    def _stacked(self, batch: Ragged) -> np.ndarray:
        if self.dtype == tf.string and batch.dtype == np.uint8:
            return np.array([sample.tobytes() for sample in batch], object)
        return stacked(self.key, batch, "ask for a ragged or a sparse tensor")

    def join(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return parts[0]


class RaggedRows(Form):
    """Every axis up to the last one that varies is ragged."""

    def __init__(self, key: int | str, dtype: tf.DType, shape: Shape) -> None:
        super().__init__(key, dtype, shape)
        self._rank = max((axis for axis, length in enumerate(shape) if axis and length is None), default=1)
        rows = [None if shape[0] is None else shape[0] + 1, *[None] * (self._rank - 1)]
        self.parts = [
            tf.TensorSpec((None, *shape[self._rank + 1 :]), dtype),
            *(tf.TensorSpec((count,), tf.int64) for count in rows),
        ]

    def split(self, batch: Batch) -> list[np.ndarray]:
        ragged = self._as_ragged(batch)
        lengths = (
            np.repeat(ragged.shapes[:, axis], ragged.shapes[:, :axis].prod(axis=1)) for axis in range(self._rank)
        )
        splits = [np.concatenate([[0], each.cumsum()]) for each in lengths]
        return [self._typed(ragged.values).reshape(splits[-1][-1], *self.shape[self._rank + 1 :]), *splits]

    def join(self, parts: Sequence[tf.Tensor]) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_nested_row_splits(parts[0], parts[1:], validate=False)


class Sparse(Form):
    """Every value of every sample is an entry, zeros too."""

    def __init__(self, key: int | str, dtype: tf.DType, shape: Shape) -> None:
        super().__init__(key, dtype, shape)
        self.parts = [
            tf.TensorSpec((None, len(shape)), tf.int64),
            tf.TensorSpec((None,), dtype),
            tf.TensorSpec((len(shape),), tf.int64),
        ]

    def split(self, batch: Batch) -> list[np.ndarray]:
        ragged = self._as_ragged(batch)
        indices = np.empty((len(ragged.values), len(self.shape)), np.int64)
        indices[:, 0] = rows = np.repeat(np.arange(len(ragged)), np.diff(ragged.offsets))
        within = np.arange(len(rows)) - ragged.offsets[rows]
        for axis in reversed(range(1, len(self.shape))):
            within, indices[:, axis] = np.divmod(within, ragged.shapes[rows, axis - 1])
        return [indices, self._typed(ragged.values), np.array([len(ragged), *ragged.shapes.max(axis=0)], np.int64)]

    def join(self, parts: Sequence[tf.Tensor]) -> tf.SparseTensor:
        indices, values, found = parts
        extents = [found[axis] if length is None else length for axis, length in enumerate(self.shape)]
        return tf.SparseTensor(indices, values, tf.stack([tf.cast(length, tf.int64) for length in extents]))
