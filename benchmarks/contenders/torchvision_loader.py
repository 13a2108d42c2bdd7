"""torchvision's v2 transforms on uint8 tensors, which beat Pillow images, in a DataLoader's worker processes."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.io import decode_image
from torchvision.transforms import v2

from benchmarks.contenders import torchvision_segmentation as segmentation
from benchmarks.job import CROP_AREA, CROP_ASPECT, MEAN, SEED, STD, Job


class Pictures(Dataset):
    def __init__(self, job: Job) -> None:
        self.job = job
        if job.recipe == "train":
            steps = [v2.RandomResizedCrop(job.size, CROP_AREA, CROP_ASPECT), v2.RandomHorizontalFlip()]
        else:
            steps = [self.centre_crop, v2.Resize((job.size, job.size))]
        self.transform = v2.Compose(steps)

    def centre_crop(self, image: torch.Tensor) -> torch.Tensor:
        return v2.functional.center_crop(image, round(min(image.shape[1:]) * self.job.centre_fraction))

    def __len__(self) -> int:
        return len(self.job.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(decode_image(self.job.files[index], mode="RGB")), self.job.labels[index]


def batches(job: Job) -> Iterator[tuple[torch.Tensor, Any]]:
    torch.manual_seed(SEED)
    torch.set_num_threads(job.threads)
    dataset = {"instances": segmentation.instances, "semantic": segmentation.Semantic}.get(job.recipe, Pictures)(job)
    collate = segmentation.collate_instances if job.recipe == "instances" else None
    endless = RandomSampler(dataset, num_samples=sys.maxsize)
    loader = DataLoader(dataset, job.batch_size, sampler=endless, num_workers=job.threads, collate_fn=collate)
    normalise = v2.Normalize(MEAN, STD, inplace=True)
    # Batches leave the workers as uint8, a quarter of the bytes to pass through shared memory.
    for images, targets in loader:
        yield normalise(images.float()), targets
