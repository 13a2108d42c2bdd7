import ctypes
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

from feedline.backends.cuda import dlpack
from feedline.backends.cuda.arrays import DeviceArray
from feedline.backends.cuda.batches import OnDevice
from feedline.core.ragged import Ragged
from feedline.runtime.batches import _rows


class ManagedTensor(ctypes.Structure):
    """Field for field from dlpack.h."""

    _fields_ = (
        *(("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32)),
        *(("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
        *(("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64))),
        *(("byte_offset", ctypes.c_uint64), ("context", ctypes.c_void_p)),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
    )


def capsule_call(name, result, capsule, text):
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))(capsule, text)


class Unreadable:
    """As with a GPU's memory, a read from the host would crash."""

    address, place = 0x100, (dlpack.CUDA, 3)

    def __init__(self):
        self.streams = []

    def hand_to(self, stream):
        self.streams.append(stream)


def exported(device, batch):
    there = OnDevice.of(device, batch)
    return device.export(there.values, there.shapes, there.dtype, not isinstance(batch, Ragged))


@pytest.mark.parametrize(
    ("dtype", "code"),
    [("uint8", 1), ("int64", 0), ("float16", 2), ("float32", 2), (ml_dtypes.bfloat16, 4), ("bool", 6)],
)
def test_a_capsules_fields(dtype, code):
    dtype = np.dtype(dtype)
    capsule = DeviceArray(Unreadable(), 0, (5, 2, 3), dtype)[1:].__dlpack__(max_version=(1, 0))
    tensor = ManagedTensor.from_address(capsule_call("PyCapsule_GetPointer", ctypes.c_void_p, capsule, b"dltensor"))
    assert (tensor.data, tensor.byte_offset) == (0x100 + 6 * dtype.itemsize, 0)
    assert (tensor.device_type, tensor.device_id) == (2, 3)
    assert (tensor.code, tensor.bits, tensor.lanes) == (code, 8 * dtype.itemsize, 1)
    assert tensor.shape[: tensor.ndim] == [4, 2, 3]
    assert not tensor.strides or tensor.strides[:3] == [6, 3, 1]


@pytest.mark.parametrize("is_consumed", [False, True])
def test_a_capsule_holds_the_memory_until_its_deleter_runs(is_consumed):
    memory = Unreadable()
    capsule, alive = DeviceArray(memory, 0, (4,), np.dtype("uint8")).__dlpack__(), weakref.ref(memory)
    del memory
    assert alive()
    if is_consumed:
        address = capsule_call("PyCapsule_GetPointer", ctypes.c_void_p, capsule, b"dltensor")
        capsule_call("PyCapsule_SetName", ctypes.c_int, capsule, b"used_dltensor")
        del capsule
        assert alive()
        ManagedTensor.from_address(address).deleter(address)  # without the GIL, as a framework's thread would
    else:
        del capsule
    assert not alive()


def test_streams_and_the_cuda_array_interface():
    array = DeviceArray(memory := Unreadable(), 8, (2, 3), np.dtype("float32"))
    for stream in (None, 1, 2, 1234, -1):
        array.__dlpack__(stream=stream, dl_device=(2, 3), copy=False)
    interface = array.__cuda_array_interface__
    assert memory.streams == [1, 1, 2, 1234, None, None]
    assert interface == {"version": 3, "data": (0x108, False), "shape": (2, 3), "typestr": "<f4", "strides": None}
    with pytest.raises(BufferError, match="as_cpu"):
        array.__dlpack__(dl_device=(1, 0))
    with pytest.raises(ValueError, match="not a CUDA stream"):
        array.__dlpack__(stream=-2)


def test_a_dense_batch(device):
    values = np.arange(60, dtype=np.float32).reshape(5, 4, 3)
    batch = exported(device, values)
    assert (batch.shape, batch.dtype, len(batch), batch.nbytes) == (values.shape, values.dtype, 5, values.nbytes)
    for index in (slice(None), slice(1, 3), slice(-2, 99), slice(3, 1), 0, -1, np.int64(2)):
        np.testing.assert_array_equal(batch[index].as_cpu(), values[index], strict=True)
        np.testing.assert_array_equal(np.asarray(batch[index].aligned()), values[index], strict=True)
    assert batch[1][2][0].as_cpu() == values[1, 2, 0] and len(list(batch)) == 5
    for index in (slice(None, None, 2), (0, 1), [0]):
        with pytest.raises(TypeError, match="consecutive rows"):
            batch[index]
    with pytest.raises(TypeError, match="as_cpu"):
        pickle.dumps(batch)


def test_a_ragged_batch(device):
    samples = [np.full(shape, number, np.int16) for number, shape in enumerate([(2, 3), (0, 3), (1, 5), (1, 5)])]
    batch = exported(device, Ragged.from_arrays(samples))
    for found in (batch, batch.as_cpu()):
        for sample, expected in zip(found, samples, strict=True):
            np.testing.assert_array_equal(np.asarray(sample), expected, strict=True)
    np.testing.assert_array_equal(_rows(batch, slice(2, 4)).stack().as_cpu(), np.stack(samples[2:]), strict=True)
    with pytest.raises(ValueError, match="cannot be stacked"):
        batch.stack()
