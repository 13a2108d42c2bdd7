"""Ask about the GPU in a process of its own, so that the one which runs the race holds none of it."""

from feedline import PipelineError
from feedline.backends.cuda.opening import open_device


def obstacle() -> str | None:
    try:
        open_device(0)
    except PipelineError as error:
        return str(error)
    return None


def gpu_name() -> str:
    from cuda.core import Device

    return Device(0).name
