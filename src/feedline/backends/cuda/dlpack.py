"""DLPack capsules for memory that the host cannot read.

NumPy makes the capsule, and we correct its device and type. Its deleter is C code, which unlike a ctypes callback may
be called on any thread, while an exception is pending, and after Python has shut down.
"""

import ctypes
from typing import Any

import numpy as np

CPU, CUDA = 1, 2
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}  # bfloat16 is of NumPy's kind "V"


class _Tensor(ctypes.Structure):
    """The start of dlpack.h's `DLManagedTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


_contents = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Disguise:
    def __init__(self, owner: object, address: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.owner = owner
        typestr = "<u2" if dtype.kind == "V" else dtype.str
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": shape, "typestr": typestr}


def capsule(owner: object, address: int, shape: tuple[int, ...], dtype: np.dtype, place: tuple[int, int]) -> Any:
    """It keeps `owner` alive until its consumer is done, or until it is dropped unused."""
    made = np.asarray(_Disguise(owner, address, shape, dtype)).__dlpack__()  # to read this array would crash
    _contents(made, b"dltensor").contents.type_code = _TYPE_CODES[dtype.kind]
    return placed(made, place)


def placed(unused_capsule: Any, place: tuple[int, int]) -> Any:
    tensor = _contents(unused_capsule, b"dltensor").contents
    tensor.device_type, tensor.device_id = place
    return unused_capsule
