"""Every call to CUDA, and the only file that imports it.

Kernels go through the part of numba-cuda that numba-cuda-mlir shares. Memory, streams and events go through the
driver's bindings, on which both are built: Numba's streams wait for the default stream, where PyTorch trains, and it
frees memory when it sees fit.
"""

import collections
import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from numba import cuda

from feedline.backends.cuda.device import Body, atomic_add
from feedline.backends.cuda.linking import Linker

_WARP, _BLOCK, _MOST_ROWS = 32, 128, 65535
_FEWEST_BLOCKS = 128  # Numba warns of a smaller grid


def _atomic_add(array: Any, index: int, value: int) -> None:
    cuda.atomic.add(array, index, value)


_device_function = cuda.jit(device=True)
_LINKER = Linker(_device_function, {atomic_add: _device_function(_atomic_add)})
_LAUNCHING = threading.Lock()  # a first launch links and compiles
_specialised: dict[Any, Any] = {}


@functools.cache
def kernel_of(body: Body) -> Any:
    linked = _LINKER.link(body)

    def kernel(first_sample: int, items: int, arguments: tuple[Any, ...]) -> None:
        item = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        if item < items:
            linked(first_sample + cuda.blockIdx.y, item, *arguments)

    kernel.__name__ = kernel.__qualname__ = body.__name__  # for profilers
    return cuda.jit(kernel)


def _kind(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    return (value.dtype, value.ndim) if hasattr(value, "ndim") else type(value)


def launch(stream: Any, body: Body, samples: int, items: int, arguments: tuple[Any, ...]) -> None:
    threads = min(_BLOCK, -(-items // _WARP) * _WARP)
    with _LAUNCHING:
        if (key := (stream, body, _kind(arguments))) not in _specialised:  # Numba's own typing is a third of a launch
            _specialised[key] = kernel_of(body).specialize(0, items, arguments)
        for first in range(0, samples, _MOST_ROWS):
            rows = min(samples - first, _MOST_ROWS)
            blocks = max(-(-items // threads), -(-_FEWEST_BLOCKS // rows))
            _specialised[key][(blocks, rows), threads, stream](first, items, arguments)


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *values = returned
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(status.name)
    if status != cu.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"The CUDA driver reports {status.name}.")
    return values[0] if len(values) == 1 else values


def device_count() -> int:
    _checked(cu.cuInit(0))
    return int(_checked(cu.cuDeviceGetCount()))


def _nothing(sample: int, item: int, unused: int) -> None:
    pass


class Event:
    def __init__(self, handle: Any, spare: collections.deque[Any]) -> None:
        self.handle, self._spare = handle, spare

    def __del__(self) -> None:
        self._spare.append(self.handle)  # to record it again does not disturb a stream that already waits for it


class Driver:
    """One GPU's primary context, which the frameworks use too. It lasts as long as the process.

    Streams and addresses are integers. All calls are made within `current()`.
    """

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id
        device = _checked(cu.cuDeviceGet(device_id))
        self.total_bytes = int(_checked(cu.cuDeviceTotalMem(device)))
        self.bus_id: str = _checked(cu.cuDeviceGetPCIBusId(32, device)).split(b"\0")[0].decode()
        self._context = _checked(cu.cuDevicePrimaryCtxRetain(device))
        self._spare_events: collections.deque[Any] = collections.deque()
        with self.current():
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.computing, self.uploading, self.downloading = (
                int(_checked(cu.cuStreamCreate(flags))) for _ in range(3)
            )
            self._numba_stream = cuda.external_stream(self.computing)
            self.launch(_nothing, 1, 1, (0,))  # so that a missing compiler or too old a driver shows now

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Leaves the thread as it was. In the relaxed mode our calls do not spoil a trainer's capture of a graph."""
        _checked(cu.cuCtxPushCurrent(self._context))
        relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = _checked(cu.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            yield
        finally:
            cu.cuThreadExchangeStreamCaptureMode(mode)
            cu.cuCtxPopCurrent()

    def allocate(self, size: int, pinned: bool) -> int:
        return int(_checked(cu.cuMemHostAlloc(size, 0) if pinned else cu.cuMemAlloc(size)))

    def free(self, address: int, pinned: bool) -> None:
        _checked(cu.cuMemFreeHost(address) if pinned else cu.cuMemFree(address))

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        """Addresses are unified, so the driver knows which side each is on."""
        _checked(cu.cuMemcpyAsync(target, source, size, stream))

    def record(self, stream: int) -> Event:
        try:
            handle = self._spare_events.pop()
        except IndexError:  # a thread that waits for one of these sleeps, rather than spins
            flags = cu.CUevent_flags.CU_EVENT_DISABLE_TIMING | cu.CUevent_flags.CU_EVENT_BLOCKING_SYNC
            handle = _checked(cu.cuEventCreate(flags))
        _checked(cu.cuEventRecord(handle, stream))
        return Event(handle, self._spare_events)

    def is_done(self, event: Event) -> bool:
        returned = cu.cuEventQuery(event.handle)
        if returned[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
            return False
        _checked(returned)
        return True

    def wait(self, event: Event, stream: int | None = None) -> None:
        """Without a stream, the calling thread waits."""
        _checked(
            cu.cuEventSynchronize(event.handle) if stream is None else cu.cuStreamWaitEvent(stream, event.handle, 0)
        )

    def array(self, address: int, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        """For a kernel. Numba passes `typestr` to `np.dtype`, and a record has no string."""
        interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": dtype}
        return cuda.from_cuda_array_interface(interface)

    def launch(self, body: Body, samples: int, items: int, arguments: tuple[Any, ...]) -> None:
        launch(self._numba_stream, body, samples, items, arguments)
