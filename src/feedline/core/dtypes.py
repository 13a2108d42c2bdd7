"""Conversion between number types, the same way everywhere: round to nearest, ties to even, and saturate."""

import numpy as np

PIXEL_TYPES = frozenset({"uint8", "int8", "uint16", "int16", "float16", "bfloat16", "float32"})
"""The types whose every value float32 holds, which are those that picture kernels compute with."""


def is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name  # bfloat16 is not of NumPy's kind "f"


def convert(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind not in "iu" or np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    if values.dtype.kind in "iu":
        own = np.iinfo(values.dtype)
        return np.clip(values, max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
    whole = np.rint(np.nan_to_num(values.astype(np.float64)))
    too_high = whole >= float(limits.max)  # float64 cannot hold the largest 64-bit integers, so clipping would miss
    return np.where(too_high, dtype.type(limits.max), np.where(too_high, 0, whole).clip(limits.min).astype(dtype))
