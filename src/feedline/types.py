"""The constants that operators take, under DALI's names. A NumPy dtype serves wherever a data type does."""

import enum
from typing import NamedTuple

import numpy as np


class DataType(enum.Enum):
    BOOL = "bool"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT = "float32"
    FLOAT64 = "float64"


class ImageType(enum.Enum):
    RGB = "rgb"
    BGR = "bgr"
    GRAY = "gray"
    ANY_DATA = "any_data"
    YCbCr = "ycbcr"


class InterpType(enum.Enum):
    INTERP_NN = "nearest"
    INTERP_LINEAR = "linear"
    INTERP_TRIANGULAR = "triangular"
    INTERP_CUBIC = "cubic"
    INTERP_LANCZOS3 = "lanczos"


class SampleInfo(NamedTuple):
    """What a per-sample external source is asked for."""

    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


class BatchInfo(NamedTuple):
    iteration: int
    epoch_idx: int


BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT, FLOAT64 = DataType
FLOAT32 = FLOAT
RGB, BGR, GRAY, ANY_DATA, YCbCr = ImageType
INTERP_NN, INTERP_LINEAR, INTERP_TRIANGULAR, INTERP_CUBIC, INTERP_LANCZOS3 = InterpType
NCHW, NHWC = "CHW", "HWC"
DALIDataType, DALIImageType, DALIInterpType = DataType, ImageType, InterpType

DTypeLike = DataType | np.dtype | type | str


def numpy_dtype(dtype: DTypeLike) -> np.dtype:
    name = dtype.value if isinstance(dtype, DataType) else dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if DataType(name) is not BFLOAT16:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)
