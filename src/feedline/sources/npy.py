"""NumPy's .npy files, one a sample. Nothing in them is ever unpickled."""

import functools
import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy

from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.collate import Shape, collate
from feedline.core.errors import BadSamples
from feedline.core.urls import StorageOptions
from feedline.sources.files import FileSource
from feedline.sources.listing import Listing


@functools.lru_cache(maxsize=4096)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    stream = io.BytesIO(header)
    return (npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0)(stream)


def array_in(data: bytes) -> np.ndarray:
    """Raises `ValueError`."""
    length_ends = 10 if data[6:7] == b"\1" else 12
    start = length_ends + int.from_bytes(data[8:length_ends], "little")
    try:
        shape, is_fortran, dtype = _parse_header(data[: min(start, 1 << 14)])
    except Exception as error:
        raise ValueError(f"it is not a .npy file ({error})") from None
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds {dtype}, not numbers")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > len(data) - start:
        raise ValueError(f"it is cut short at offset {len(data)}, with a shape of {shape}")
    return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape, order="F" if is_fortran else "C")


class NpySource(FileSource):
    def __init__(
        self, root: str, listing: Listing, dtype: np.dtype, shape: Shape, options: StorageOptions | None
    ) -> None:
        super().__init__(root, listing, options)
        self._form = dtype, shape

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        arrays, reasons = [], {}
        for row in range(len(records)):
            try:
                arrays.append(array_in(records[row]))
            except ValueError as error:
                reasons[row] = str(error)
        if reasons:
            raise BadSamples(reasons)
        return (collate(arrays, *self._form),)
