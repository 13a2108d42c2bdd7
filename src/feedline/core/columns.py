"""Collect the user's values as threads make them. Each is copied at once, since its buffer may be used again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.buffers import BufferPool
from feedline.core.collate import Shape, as_array, fitted
from feedline.core.ragged import Batch, Ragged, shapes_of


class Column:
    """Samples go straight to their place in the batch if `shape` fixes it, or if they keep the shape of an input."""

    def __init__(self, dtype: np.dtype, shape: Shape, count: int, inputs: Sequence[Batch], pool: BufferPool) -> None:
        self._dtype, self._shape, self._count, self._pool = dtype, shape, count, pool
        self._elsewhere: dict[int, np.ndarray] = {}
        self._batch: Any = None
        if dtype.kind != "U" and None not in shape:
            self._batch = pool.take((count, *shape), dtype)  # type: ignore[arg-type]
        elif dtype.kind != "U" and inputs and (shapes := shapes_of(inputs[0])).shape == (count, len(shape)):
            self._batch = Ragged(pool.take((int(shapes.prod(axis=1).sum()),), dtype), shapes.copy())

    def put(self, row: int, value: Any) -> None:
        array = fitted(value, self._dtype, self._shape)
        if isinstance(self._batch, np.ndarray):
            self._batch[row] = array
        elif self._batch is not None and (place := self._batch[row]).shape == array.shape:
            place[...] = array
        else:
            self._elsewhere[row] = array.copy()

    def finish(self) -> Batch:
        if not self._elsewhere:
            return self._batch
        arrays = [self._elsewhere[row] if row in self._elsewhere else self._batch[row] for row in range(self._count)]
        size = sum(array.size for array in arrays)
        return Ragged.from_arrays(arrays, None if self._dtype.kind == "U" else self._pool.take((size,), self._dtype))


class Example:
    """Stands in for a `Column` whose type is yet to be learnt, and gives its first value."""

    def __init__(self) -> None:
        self._values: dict[int, Any] = {}

    def put(self, row: int, value: Any) -> None:
        as_array(value)  # which refuses what no batch could hold
        self._values[row] = value

    def finish(self) -> Any:
        return self._values[0]
