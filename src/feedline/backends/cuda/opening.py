"""Find a GPU, or say what is missing."""

import functools
import os
from typing import TYPE_CHECKING

from feedline.backends.cuda.device import Device
from feedline.backends.cuda.gpu import FORKED, Gpu
from feedline.core.errors import PipelineError

if TYPE_CHECKING:
    from feedline.backends.cuda.driver import Driver

_INSTALL = "pip install 'feedline[cuda]', or 'feedline[cuda12]' for a driver older than 580"


def open_device(device_id: int) -> Device:
    """Each has pools of its own. Those of one GPU share its streams and kernels."""
    driver, process = _driver(device_id)
    if process != os.getpid():
        raise PipelineError(FORKED)
    return Gpu(driver)


@functools.cache
def _driver(device_id: int) -> tuple["Driver", int]:
    try:
        from feedline.backends.cuda import driver
    except ImportError as error:
        raise PipelineError(f"The GPU back end is not installed ({error}): {_INSTALL}.") from None
    try:
        count = driver.device_count()
    except Exception as error:  # the bindings have no one type for a library that is not there
        raise PipelineError(_without_devices(error)) from None
    if device_id >= count:
        raise PipelineError(f"There is no GPU {device_id}: this process sees {count}.{_visible()}")
    try:
        opened = driver.Driver(device_id)
    except Exception as error:
        raise PipelineError(f"GPU {device_id} cannot be used: {error}\nIf a library is missing: {_INSTALL}.") from error
    return opened, os.getpid()


def _without_devices(error: Exception) -> str:
    if "NO_DEVICE" in str(error):
        return f"The NVIDIA driver finds no GPU.{_visible()}"
    if "NOT_INITIALIZED" in str(error):
        return FORKED
    detail = str(error).partition("\n")[0]
    return f"There is no working NVIDIA driver. Install one; in a container, pass the GPU in.\n  {detail}"


def _visible() -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
