"""Every call to nvImageCodec.

Bounds: each picture is lent exactly its window's bytes, and the library refuses to write a larger one there.
"""

import contextlib
import io
import os
import threading
import weakref
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

from feedline.backends.cuda.device import Buffer, Device
from feedline.backends.cuda.gpu import Gpu
from feedline.core.errors import PipelineError

_OPTIONS = ":fancy_upsampling=0"  # with it, nvJPEG before 13.2 refuses to decode a window
_MOST_THREADS = 4  # they only parse and queue


class Decoder:
    """One thread uses it at a time. A device whose buffers are the host's gets nvImageCodec's CPU back end."""

    def __init__(self, device: Device) -> None:
        try:
            import nvidia.nvimgcodec as nvimgcodec
        except ImportError as error:
            raise PipelineError(
                f"`hardware=True` needs nvImageCodec ({error}): pip install 'feedline[hardware]'"
            ) from None
        self._library, self._lock = nvimgcodec, threading.Lock()
        self._as_stored = nvimgcodec.DecodeParams(apply_exif_orientation=False)
        place, kind, self._stream = nvimgcodec.NVIMGCODEC_DEVICE_CPU_ONLY, nvimgcodec.BackendKind.CPU_ONLY, 0
        if isinstance(device, Gpu):
            place, kind = device.driver.device_id, nvimgcodec.BackendKind.HW_GPU_ONLY
            self._stream = device.driver.computing
        threads = min(max((os.cpu_count() or 1) - 1, 1), _MOST_THREADS)
        try:
            # One back end with all the load, or a file's pixels would depend on the rest of its batch.
            with _current(device):
                self._decoder = nvimgcodec.Decoder(place, threads, [nvimgcodec.Backend(kind, 1.0)], _OPTIONS)
        except RuntimeError as error:
            raise _without_engines() from error
        if not self._takes_a_plain_file(device):
            raise _without_engines()

    def _takes_a_plain_file(self, device: Device) -> bool:
        Image.new("RGB", (256, 256)).save(file := io.BytesIO(), "JPEG")
        pixels = device.empty(3 * 128 * 128, np.uint8)
        return bool(self.decode(device, [file.getvalue()], np.array([[16, 144, 16, 144]]), pixels, [0])[0])

    def decode(
        self, device: Device, files: Sequence[bytes], windows: np.ndarray, pixels: Buffer, starts: Sequence[int]
    ) -> np.ndarray:
        """Each window as stored, to interleaved RGB, in turn with the device's other work. Returns which it took."""
        library, taken, wholes, parts, rooms = self._library, np.zeros(len(files), np.bool_), [], [], []
        with self._lock, _current(device):
            for number, (top, bottom, left, right) in enumerate(windows.tolist()):
                try:
                    wholes.append(library.CodeStream(files[number]))  # kept for as long as its part
                    parts.append(wholes[-1].get_sub_code_stream(region=library.Region(top, left, bottom, right)))
                except RuntimeError:  # its parser refuses the file
                    continue
                rooms.append(library.as_image(_part(pixels, starts[number], bottom - top, right - left), self._stream))
                taken[number] = True
            made = self._decoder.decode(parts, images=rooms, params=self._as_stored, cuda_stream=self._stream)
        taken[taken] = [picture is not None for picture in made]
        return taken


def _without_engines() -> PipelineError:
    return PipelineError(
        "`hardware=True` cannot be used: nvImageCodec finds no JPEG engine on this GPU, or cannot load nvJPEG. "
        "Leave `hardware` out, or pip install 'feedline[hardware]'."
    )


def _current(device: Device) -> contextlib.AbstractContextManager[Any]:
    return device.current() if isinstance(device, Gpu) else contextlib.nullcontext()


def _part(pixels: Buffer, start: int, height: int, width: int) -> Any:
    if isinstance(pixels, np.ndarray):
        return pixels[start : start + 3 * height * width].reshape(height, width, 3)
    interface = {"version": 3, "data": (pixels.address + start, False), "shape": (height, width, 3), "typestr": "|u1"}
    return SimpleNamespace(__cuda_array_interface__=interface)


_DECODERS: weakref.WeakKeyDictionary[Device, Decoder] = weakref.WeakKeyDictionary()
_OPENING = threading.Lock()


def decoder_of(device: Device) -> Decoder:
    """It lasts as long as the device. Raises `PipelineError` if there can be none."""
    with _OPENING:
        if device not in _DECODERS:
            _DECODERS[device] = Decoder(device)
        return _DECODERS[device]
