"""The `Device` that is a real GPU.

Every kernel goes on one stream, whichever thread launches it, so order holds as a job moves between workers. Copies
have streams of their own, and so overlap the kernels queued before them. Events join the streams.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.backends.cuda import dlpack
from feedline.backends.cuda.arrays import LEGACY_STREAM, PER_THREAD_STREAM, DeviceBatch, exported
from feedline.backends.cuda.device import Body
from feedline.backends.cuda.pool import Lease, Pool
from feedline.core.errors import PipelineError

if TYPE_CHECKING:
    from feedline.backends.cuda.driver import Driver, Event

FORKED = (
    "CUDA cannot be used in a process that was forked after its parent had used it. Start processes with the "
    '"spawn" method, or fork before the first batch. A pipeline has its own threads, and needs no DataLoader workers.'
)
_SPARE_PART_OF_GPU, _SPARE_PINNED_BYTES = 16, 512 << 20


class GpuBuffer:
    def __init__(self, lease: Lease, shape: tuple[int, ...], dtype: Any) -> None:
        self.lease, self.address = lease, lease.block.address
        self.shape, self.dtype, self.size = shape, np.dtype(dtype), math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.for_kernels: Any = None

    def __len__(self) -> int:
        return self.shape[0]


class Gpu:
    def __init__(self, driver: "Driver") -> None:
        self.driver, self._process = driver, os.getpid()
        self.bus_id: str | None = driver.bus_id
        self.memory = Pool(driver, driver.total_bytes // _SPARE_PART_OF_GPU, pinned=False)
        self.staging = Pool(driver, _SPARE_PINNED_BYTES, pinned=True)

    @contextlib.contextmanager
    def current(self) -> Iterator["Driver"]:
        if os.getpid() != self._process:
            raise PipelineError(FORKED)
        with self.driver.current():
            yield self.driver

    def _take(self, shape: tuple[int, ...], dtype: Any, stream: int) -> GpuBuffer:
        lease = self.memory.take(math.prod(shape) * np.dtype(dtype).itemsize, stream)
        lease.block.streams.add(self.driver.computing)
        return GpuBuffer(lease, shape, dtype)

    def empty(self, count: int, dtype: Any) -> GpuBuffer:
        with self.current() as driver:
            return self._take((int(count),), dtype, driver.computing)

    def upload(self, array: np.ndarray) -> GpuBuffer:
        with self.current() as driver:
            buffer = self._take(array.shape, array.dtype, driver.uploading)
            if array.nbytes:
                staged = self.staging.take(array.nbytes, None)
                _bytes_of(staged, array.nbytes).view(array.dtype).reshape(array.shape)[...] = array
                driver.copy(buffer.address, staged.block.address, array.nbytes, driver.uploading)
                staged.block.fences[driver.uploading] = copied = driver.record(driver.uploading)
                driver.wait(copied, driver.computing)
        return buffer

    def download(self, buffer: GpuBuffer) -> np.ndarray:
        with self.current() as driver:
            values = self.read(buffer.address, buffer.nbytes, driver.record(driver.computing))
        return values.view(buffer.dtype).reshape(buffer.shape)

    def read(self, address: int, size: int, written: "Event") -> np.ndarray:
        if size == 0:
            return np.empty(0, np.uint8)
        with self.current() as driver:
            staged = self.staging.take(size, driver.downloading)
            staged.block.streams.add(driver.downloading)  # in case Ctrl-C cuts the wait short
            driver.wait(written, driver.downloading)
            driver.copy(staged.block.address, address, size, driver.downloading)
            driver.wait(driver.record(driver.downloading))
            return _bytes_of(staged, size).copy()

    def view(self, buffer: GpuBuffer, dtype: Any) -> GpuBuffer:
        return GpuBuffer(buffer.lease, (buffer.nbytes // np.dtype(dtype).itemsize,), dtype)

    def launch(self, body: Body, samples: int, items: int, *arguments: Any) -> None:
        if samples > 0 and items > 0:
            with self.current() as driver:
                driver.launch(body, int(samples), int(items), self._for_kernels(arguments))

    def _for_kernels(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self._for_kernels, value))
        if not isinstance(value, GpuBuffer):
            return value
        if value.for_kernels is None:
            value.for_kernels = self.driver.array(value.address, value.shape, value.dtype)
        return value.for_kernels

    def export(self, buffer: GpuBuffer, shapes: np.ndarray, dtype: Any, is_fixed: bool) -> DeviceBatch:
        return exported(_Output(self, buffer.lease), shapes, dtype, is_fixed)

    def close(self) -> None:
        self.memory.close()
        self.staging.close()


class _Output:
    """The `Memory` of a batch. Who takes it waits for the kernels queued so far, not for those of later batches."""

    def __init__(self, gpu: Gpu, lease: Lease) -> None:
        self._gpu, self._lease = gpu, lease
        self.address, self.place = lease.block.address, (dlpack.CUDA, gpu.driver.device_id)
        with gpu.current() as driver:
            self._written = driver.record(driver.computing)

    def hand_to(self, stream: int | None) -> None:
        with self._gpu.current() as driver:
            driver.wait(self._written, stream)
        # A worker will fence it, and cannot name another thread's default stream. The legacy stream waits for all.
        self._lease.block.streams.add(LEGACY_STREAM if stream is None or stream == PER_THREAD_STREAM else stream)

    def read(self, start: int, size: int) -> np.ndarray:
        return self._gpu.read(self.address + start, size, self._written)

    def copy(self, start: int, size: int) -> "_Output":
        target = self._gpu.empty(size, np.uint8)
        with self._gpu.current() as driver:
            driver.copy(target.address, self.address + start, size, driver.computing)
        return _Output(self._gpu, target.lease)


def _bytes_of(pinned: Lease, size: int) -> np.ndarray:
    """Valid for as long as the lease."""
    interface = {"version": 3, "data": (pinned.block.address, False), "shape": (size,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
