"""torchvision's batched nvJPEG, then its transforms on the GPU, in threads with a stream each."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms import v2

from benchmarks.contenders import CONTENDERS
from benchmarks.gpu.checks import CHECKED_FILES, check_decoded
from benchmarks.gpu.lanes import Loader, in_lanes
from benchmarks.job import CROP_AREA, CROP_ASPECT, CROP_ATTEMPTS, MEAN, STD, Job
from benchmarks.measure import check_output


def decode(files: list[str], on_gpu: bool) -> list[torch.Tensor]:
    return decode_jpeg([read_file(file) for file in files], mode="RGB", device="cuda" if on_gpu else "cpu")


def random_windows(sizes: np.ndarray) -> list[list[int]]:
    """Top, left, bottom and right. `RandomResizedCrop` takes longer to draw one than the GPU does to resize it."""
    draws, shape = np.random.default_rng(), (len(sizes), CROP_ATTEMPTS, 1)
    areas = sizes.prod(axis=1)[:, None, None] * draws.uniform(*CROP_AREA, shape)
    tries = np.rint(np.sqrt(areas * np.exp(draws.uniform(*np.log(CROP_ASPECT), shape) * [-1, 1]))).clip(1)
    tries = np.concatenate([tries.astype(int), sizes[:, None]], axis=1)  # the whole picture, if none fits
    extents = tries[np.arange(len(sizes)), (tries <= sizes[:, None]).all(axis=2).argmax(axis=1)]
    corners = draws.integers(sizes - extents + 1)
    return np.hstack([corners, corners + extents]).tolist()


def transform(pictures: list[torch.Tensor], size: int) -> torch.Tensor:
    """Launches are the cost. Only the crops, which differ in size, are taken one by one, and they stay floats."""
    windows = random_windows(np.array([picture.shape[1:] for picture in pictures]))
    crops = (
        picture[None, :, top:bottom, left:right].float()
        for picture, (top, left, bottom, right) in zip(pictures, windows, strict=True)
    )
    images = torch.cat([interpolate(crop, (size, size), mode="bilinear", antialias=True) for crop in crops])
    mirrored = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return v2.functional.normalize(torch.where(mirrored, images.flip(3), images), MEAN, STD, inplace=True)


def batches(job: Job, on_gpu: bool, lanes: int) -> Iterator[tuple[torch.Tensor, Any]]:
    def make_loader() -> Loader:
        stream = torch.cuda.Stream() if on_gpu else None

        @torch.inference_mode()
        def load(indices: list[int]) -> torch.Tensor:
            with torch.cuda.stream(stream) if on_gpu else contextlib.nullcontext():
                images = transform(decode([job.files[index] for index in indices], on_gpu), job.size)
            if on_gpu:
                stream.synchronize()
            return images

        return load

    return in_lanes(job, lanes, make_loader)


def check(job: Job, on_gpu: bool, lanes: int) -> None:
    files = job.files[:CHECKED_FILES]
    check_decoded((picture.permute(1, 2, 0).cpu().numpy() for picture in decode(files, on_gpu)), files)
    with contextlib.closing(batches(job, on_gpu, lanes)) as stream:
        check_output(next(stream)[0].cpu().numpy(), CONTENDERS["torchvision"], job)
