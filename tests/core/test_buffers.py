import numpy as np
import pytest

from feedline.core.buffers import BufferPool

LARGE = (1 << 20,)


@pytest.mark.parametrize("shape", [(1,), (3, 5), (300, 301)])
def test_arrays_are_aligned_and_writable(shape):
    array = BufferPool().take(shape, np.float32)
    assert (array.shape, array.dtype, array.ctypes.data % 64, array.flags.writeable) == (shape, np.float32, 0, True)


@pytest.mark.parametrize("view_of", [lambda a: a[5:9][1:], lambda a: a.view(np.int32).T, memoryview, np.from_dlpack])
def test_memory_comes_back_only_when_its_last_view_dies(view_of):
    pool = BufferPool()
    array = pool.take(LARGE)
    address, view = array.ctypes.data, view_of(array)
    del array
    other = pool.take(LARGE)
    assert other.ctypes.data != address
    del view
    assert pool.take(LARGE).ctypes.data == address


def test_an_array_outlives_its_pool():
    array = BufferPool().take(LARGE)
    array[:] = 7
    BufferPool().take(LARGE)[:] = 9
    assert (array == 7).all()
