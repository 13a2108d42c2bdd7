"""nvImageCodec's decode rate: whole pictures, from bytes that are in memory already, and no transform."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nvidia import nvimgcodec

from benchmarks.gpu.checks import CHECKED_FILES, check_decoded
from benchmarks.gpu.lanes import Loader, in_lanes
from benchmarks.job import Job

_AS_STORED = nvimgcodec.DecodeParams(apply_exif_orientation=False)
_STREAMS: list[Any] = []  # a picture is freed on its stream, which must outlive it


@functools.cache
def _read(file: str) -> np.ndarray:
    return np.frombuffer(Path(file).read_bytes(), np.uint8)


def _decoder(threads: int, on_gpu: bool, hardware_share: float) -> Any:
    """What the JPEG engines do not take goes to nvJPEG's CUDA decoder, and what that refuses to the CPU."""
    host = [nvimgcodec.Backend(nvimgcodec.CPU_ONLY)]
    engines = nvimgcodec.Backend(nvimgcodec.HW_GPU_ONLY, hardware_share)
    device = [engines, *map(nvimgcodec.Backend, (nvimgcodec.GPU_ONLY, nvimgcodec.HYBRID_CPU_GPU))]
    place = 0 if on_gpu else nvimgcodec.NVIMGCODEC_DEVICE_CPU_ONLY
    return nvimgcodec.Decoder(place, threads, device + host if on_gpu else host, ":fancy_upsampling=0")


def _loader(job: Job, on_gpu: bool, lanes: int, hardware_share: float) -> Loader:
    decoder, stream, reused = _decoder(max(job.threads // lanes, 1), on_gpu, hardware_share), None, None
    if on_gpu:
        from cuda.core import Device

        device = Device(0)
        device.set_current()
        _STREAMS.append(stream := device.create_stream())

    def load(indices: list[int]) -> list[Any]:
        nonlocal reused
        files = [nvimgcodec.CodeStream(_read(job.files[index])) for index in indices]
        handle = int(stream.handle) if on_gpu else 0
        pictures = decoder.decode(files, images=reused, params=_AS_STORED, cuda_stream=handle)
        if any(picture is None for picture in pictures):
            raise ValueError("a file was not decoded")
        if on_gpu:
            stream.sync()
        reused = reused or pictures  # as its manual advises, to save allocations
        return pictures

    return load


def batches(job: Job, on_gpu: bool, **settings: Any) -> Iterator[tuple[Any, Any]]:
    return in_lanes(job, settings["lanes"], functools.partial(_loader, job, on_gpu, **settings))


def check(job: Job, on_gpu: bool, **settings: Any) -> None:
    load = _loader(job, on_gpu, **settings)
    check_decoded((np.array(picture.cpu()) for picture in load(list(range(CHECKED_FILES)))), job.files[:CHECKED_FILES])
