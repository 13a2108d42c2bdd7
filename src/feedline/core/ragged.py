"""A batch whose samples may differ in shape."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

import numpy as np

Array = TypeVar("Array")


class Packed(Sequence[Array], Generic[Array]):
    """Samples that lie end to end, on the host or on a GPU."""

    def __init__(self, values: Any, shapes: np.ndarray) -> None:
        self.values = values
        self.shapes = shapes
        """int64, a row for each sample."""
        self.offsets = np.zeros(len(shapes) + 1, np.int64)
        """Where each sample starts in `values`, and where the last ends."""
        np.cumsum(shapes.prod(axis=1), out=self.offsets[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.shapes)

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...
    def __getitem__(self, index: int | slice) -> Array | list[Array]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = range(len(self))[index]
        return self.values[self.offsets[row] : self.offsets[row + 1]].reshape(self.shapes[row])

    def __iter__(self) -> Iterator[Array]:
        bounds = self.offsets.tolist()
        for start, end, shape in zip(bounds, bounds[1:], self.shapes.tolist(), strict=False):
            yield self.values[start:end].reshape(shape)

    def stack(self) -> Array:
        """One array, without a copy. The samples must have one shape."""
        if (self.shapes != self.shapes[0]).any():
            shapes = sorted({tuple(shape) for shape in self.shapes.tolist()})
            raise ValueError(f"Samples of shapes {shapes[0]} and {shapes[-1]} cannot be stacked. Resize or pad them.")
        return self.values.reshape((len(self), *self.shapes[0]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.stack(), dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        largest = tuple(self.shapes.max(axis=0).tolist())
        return f"{type(self).__name__}({len(self)} samples of {self.dtype}, up to {largest})"


class Ragged(Packed[np.ndarray]):
    """A sequence of NumPy arrays of one dtype and rank, which lie end to end in `values`."""

    values: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray], values: np.ndarray | None = None) -> "Ragged":
        """`values` is the memory to use, if not new."""
        shapes = np.array([array.shape for array in arrays], np.int64)
        return cls(np.concatenate([array.reshape(-1) for array in arrays], out=values), shapes)

    def pad(self, fill_value: float = 0) -> np.ndarray:
        """One array, with each sample filled out at the end of each axis to the size of the largest."""
        padded = np.full((len(self), *self.shapes.max(axis=0)), fill_value, self.dtype)
        for row, sample in enumerate(self):
            padded[row, ...][tuple(map(slice, sample.shape))] = sample
        return padded


Batch = np.ndarray | Ragged


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Of runs that lie end to end."""
    return lengths.cumsum() - lengths


def shapes_of(batch: Batch) -> np.ndarray:
    """int64, a row for each sample."""
    if isinstance(batch, Ragged):
        return batch.shapes
    return np.tile(np.array(batch.shape[1:], np.int64), (len(batch), 1))


def packed(batch: Batch) -> Ragged:
    """Without a copy, unless it is not contiguous."""
    if isinstance(batch, Ragged):
        return batch
    return Ragged(np.ascontiguousarray(batch).reshape(-1), shapes_of(batch))
