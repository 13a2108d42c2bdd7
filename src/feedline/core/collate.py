"""From the user's own values, a sample at a time, to a batch."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.dtypes import is_float
from feedline.core.errors import BadSamples
from feedline.core.ragged import Ragged, packed

Shape = tuple[int | None, ...]
BYTES = bytes | bytearray | memoryview


def _as_bytes(value: BYTES) -> bytes:
    if (size := value.nbytes if isinstance(value, memoryview) else len(value)) > MAX_RECORD_BYTES:
        raise ValueError(f"its {size:,} bytes are past the limit of {MAX_RECORD_BYTES:,}")
    return bytes(value)


def as_array(value: Any) -> np.ndarray:
    if isinstance(value, BYTES):
        return np.frombuffer(_as_bytes(value), np.uint8)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biufU" and not is_float(array.dtype):
        raise ValueError(f"{type(value).__name__} of {array.dtype} is not numbers, text or bytes")
    return array


def fits(found: Shape, shape: Shape) -> bool:
    return len(found) == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, found, strict=True)
    )


def fitted(value: Any, dtype: np.dtype, shape: Shape) -> np.ndarray:
    """Converted only where that loses nothing."""
    if type(value) is np.ndarray and value.dtype == dtype and (value.shape == shape or fits(value.shape, shape)):
        return value  # the usual case, in a fraction of the time
    array = as_array(value)
    if not fits(array.shape, shape):
        if array.shape == (0,) and shape[:1] == (None,):  # an empty list says nothing of its rows
            return np.empty([length or 0 for length in shape], dtype)
        raise ValueError(f"its shape is {array.shape}, not {shape}")
    if array.dtype == dtype or array.dtype.kind == dtype.kind == "U":
        return array
    if "U" not in (array.dtype.kind, dtype.kind):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        is_python_float = is_float(dtype) and not hasattr(value, "dtype")
        if is_python_float or np.array_equal(converted, array, equal_nan=True):
            return converted
    raise ValueError(f"its values are {array.dtype}, which {dtype} cannot hold")


def collate(samples: Sequence[Any] | np.ndarray, dtype: np.dtype, shape: Shape) -> np.ndarray | Ragged | Blobs:
    if dtype == np.uint8 and shape == (None,) and all(isinstance(sample, BYTES) for sample in samples):
        with contextlib.suppress(ValueError):  # the bad ones are named below
            return Blobs.of_bytes([_as_bytes(sample) for sample in samples])
    if isinstance(samples, np.ndarray) and samples.dtype == dtype and len(samples) and fits(samples.shape[1:], shape):
        samples = samples.copy()  # the caller may write to a batch that a peek then gives again
        return packed(samples) if None in shape else samples
    arrays, reasons = [], {}
    for row, sample in enumerate(samples):
        try:
            arrays.append(fitted(sample, dtype, shape))
        except Exception as error:  # a sample converts itself, so it may raise anything
            reasons[row] = str(error)
    if reasons:
        raise BadSamples(reasons, "Give every sample the type and rank of the first, or state them")
    return Ragged.from_arrays(arrays) if None in shape else np.array(arrays)
