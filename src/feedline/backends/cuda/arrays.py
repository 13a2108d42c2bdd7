"""The outputs of a pipeline that are on a GPU."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from feedline.backends.cuda import dlpack
from feedline.core.ragged import Packed, Ragged

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
"""The default streams, as both DLPack and the driver number them."""
_NO_STREAM = -1
_ALIGNMENT = 256


class Memory(Protocol):
    """The bytes of a batch, which may yet be being written. They are the caller's for as long as this lives."""

    address: int
    place: tuple[int, int]
    """DLPack's type and number of the device."""

    def hand_to(self, stream: int | None) -> None:
        """Make this stream, or else the calling thread, wait for the bytes. Their reuse will wait for the stream."""

    def read(self, start: int, size: int) -> np.ndarray: ...

    def copy(self, start: int, size: int) -> "Memory": ...


class DeviceArray:
    """A contiguous array on a GPU. `torch.from_dlpack` and its like take it without a copy."""

    def __init__(self, memory: Memory, start: int, shape: Sequence[int], dtype: np.dtype) -> None:
        self._memory, self._start = memory, start
        self.shape, self.dtype = tuple(map(int, shape)), dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array without axes has no length.")
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> "DeviceArray":
        """A row, or consecutive rows, without a copy."""
        if not isinstance(index, int | np.integer | slice) or getattr(index, "step", None) not in (None, 1):
            raise TypeError(f"A DeviceArray gives a row or consecutive rows, not {index!r}. Use from_dlpack() first.")
        rows = range(len(self))[index]
        first, count = (rows.start, (len(rows),)) if isinstance(rows, range) else (rows, ())
        start = self._start + first * math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(self._memory, start, (*count, *self.shape[1:]), self.dtype)

    def reshape(self, shape: Sequence[int]) -> "DeviceArray":
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise ValueError(f"An array of shape {self.shape} cannot take the shape {tuple(shape)}.")
        return DeviceArray(self._memory, self._start, shape, self.dtype)

    def copy(self) -> "DeviceArray":
        return DeviceArray(self._memory.copy(self._start, self.nbytes), 0, self.shape, self.dtype)

    def aligned(self) -> "DeviceArray":
        """Itself, or a copy if it starts where JAX and TensorFlow would not take it."""
        return self.copy() if self._address % _ALIGNMENT else self

    def as_cpu(self) -> np.ndarray:
        """A copy on the host. It waits for the batch."""
        return self._memory.read(self._start, self.nbytes).view(self.dtype).reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("An array on a GPU cannot become NumPy's without a copy.")
        return np.asarray(self.as_cpu(), dtype)

    @property
    def _address(self) -> int:
        return self._memory.address + self._start

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._memory.place

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Always a capsule of the unversioned kind, which every consumer takes. With stream -1 the host waits."""
        if dl_device is not None and tuple(dl_device) != self._memory.place:
            raise BufferError(f"This array is on GPU {self._memory.place[1]}. Use as_cpu(), or move it afterwards.")
        if copy:
            return self.copy().__dlpack__(stream=stream)
        stream = LEGACY_STREAM if stream is None else operator.index(stream)
        if stream < _NO_STREAM:
            raise ValueError(f"{stream} is not a CUDA stream.")
        self._memory.hand_to(None if stream == _NO_STREAM else stream or LEGACY_STREAM)
        return dlpack.capsule(self, self._address, self.shape, self.dtype, self._memory.place)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """The host waits for the batch, since some consumers ignore this protocol's stream."""
        if self.dtype.kind == "V" or self._memory.place[0] != dlpack.CUDA:
            raise AttributeError("Only DLPack can describe this array.")
        self._memory.hand_to(None)
        data = (self._address if self.size else 0, False)
        return {"version": 3, "data": data, "shape": self.shape, "typestr": self.dtype.str, "strides": None}

    def __reduce__(self) -> Any:
        raise TypeError("An array on a GPU cannot be pickled. Use as_cpu().")

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype}, on GPU {self._memory.place[1]})"


class DeviceRagged(Packed[DeviceArray]):
    """Like a `Ragged`, with its `values` on a GPU. Its `shapes` and `offsets` are on the host."""

    def as_cpu(self) -> Ragged:
        return Ragged(self.values.as_cpu(), self.shapes)


DeviceBatch = DeviceArray | DeviceRagged


def exported(memory: Memory, shapes: np.ndarray, dtype: Any, is_fixed: bool) -> DeviceBatch:
    batch = DeviceRagged(DeviceArray(memory, 0, [shapes.prod(axis=1).sum()], np.dtype(dtype)), shapes)
    return batch.stack() if is_fixed else batch
