"""torchcodec and plain PyAV in a DataLoader's workers. Each resizes with torchvision, or else with FFmpeg's scaler."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms import v2

from benchmarks.job import CROP_AREA, CROP_ASPECT, MEAN, SEED, STD, Job
from benchmarks.video import FRAMES


def resized(clip: torch.Tensor, job: Job) -> torch.Tensor:
    if job.recipe == "train":
        return v2.RandomResizedCrop(job.size, CROP_AREA, CROP_ASPECT)(clip)
    return v2.functional.resize(clip, [job.size, job.size])


def by_torchcodec(path: str, job: Job, scales: bool) -> torch.Tensor:
    """Approximate seeking, which spares it a scan of the file. Its scaler has no random resized crop."""
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    transforms = [Resize((job.size, job.size))] if scales else None
    decoder = VideoDecoder(path, stream_index=0, seek_mode="approximate", transforms=transforms)
    start = random.randint(0, len(decoder) - FRAMES)
    clip = decoder.get_frames_in_range(start, start + FRAMES).data
    return clip if scales else resized(clip, job)


def by_pyav(path: str, job: Job, scales: bool) -> torch.Tensor:
    import av

    with av.open(path) as file:
        stream, converter = file.streams.video[0], av.video.reformatter.VideoReformatter()
        stream.codec_context.thread_count = 1
        seconds = float(stream.duration * stream.time_base) if stream.duration else file.duration / av.time_base
        start = int(random.uniform(0, max(seconds - (FRAMES + 1) / stream.average_rate, 0)) / stream.time_base)
        file.seek(start, stream=stream)
        frames = list(itertools.islice((frame for frame in file.decode(stream) if frame.pts >= start), FRAMES))
        frames += frames[-1:] * (FRAMES - len(frames))  # at a variable rate the estimate may fall short
        if scales and job.recipe == "train":
            whole = torch.empty(0, frames[0].height, frames[0].width)
            top, left, height, width = v2.RandomResizedCrop.get_params(whole, CROP_AREA, CROP_ASPECT)
            for frame in {id(frame): frame for frame in frames}.values():
                frame.crop_top, frame.crop_bottom = top, frame.height - top - height
                frame.crop_left, frame.crop_right = left, frame.width - left - width
                frame.apply_cropping()
        size = (job.size, job.size) if scales else ()
        clip = np.stack([converter.reformat(frame, *size, format="rgb24", threads=1).to_ndarray() for frame in frames])
    pixels = torch.from_numpy(clip).permute(0, 3, 1, 2)
    return pixels if scales else resized(pixels, job)


class Clips(Dataset):
    def __init__(self, job: Job, read: Callable[[str, Job, bool], torch.Tensor], scales: bool) -> None:
        self.job, self.read, self.scales = job, read, scales

    def __len__(self) -> int:
        return len(self.job.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        clip = self.read(self.job.files[index], self.job, self.scales)
        return clip.flip(-1) if self.job.recipe == "train" and random.random() < 0.5 else clip, self.job.labels[index]


def batches(job: Job, library: str, scales: bool) -> Iterator[tuple[torch.Tensor, Any]]:
    torch.manual_seed(SEED)
    torch.set_num_threads(job.threads)
    dataset = Clips(job, {"torchcodec": by_torchcodec, "pyav": by_pyav}[library], scales)
    endless = RandomSampler(dataset, num_samples=sys.maxsize)
    normalise = v2.Normalize(MEAN, STD, inplace=True)
    # Batches leave the workers as uint8, a quarter of the bytes to pass through shared memory.
    for clips, labels in DataLoader(dataset, job.batch_size, sampler=endless, num_workers=job.threads):
        yield normalise(clips.float()), labels
