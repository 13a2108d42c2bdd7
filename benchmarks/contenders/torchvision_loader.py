"""torchvision's v2 transforms on uint8 tensors, which beat Pillow images, in a DataLoader's worker processes."""

import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
from PIL import ImageFilter
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.io import decode_image
from torchvision.transforms import v2

from benchmarks.contenders import torchvision_segmentation as segmentation
from benchmarks.job import (
    CROP_AREA,
    CROP_ASPECT,
    MEAN,
    RAND_AUGMENT,
    SEED,
    SIMCLR_CHANCES,
    SIMCLR_JITTER,
    SIMCLR_SIGMAS,
    STD,
    Job,
)


def blur(image: Any) -> Any:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(*SIMCLR_SIGMAS)))


class Pictures(Dataset):
    def __init__(self, job: Job) -> None:
        self.job = job
        steps = [v2.RandomResizedCrop(job.size, CROP_AREA, CROP_ASPECT), v2.RandomHorizontalFlip()]
        if job.recipe == "val":
            steps = [self.centre_crop, v2.Resize((job.size, job.size))]
        # These are faster on Pillow images, even with the conversions.
        elif job.recipe == "randaugment":
            steps += [v2.ToPILImage(), v2.RandAugment(*RAND_AUGMENT), v2.PILToTensor()]
        elif job.recipe == "simclr":
            jitter = v2.RandomApply([v2.ColorJitter(**SIMCLR_JITTER)], SIMCLR_CHANCES["jitter"])
            grey, blurs = v2.RandomGrayscale(SIMCLR_CHANCES["grey"]), v2.RandomApply([blur], SIMCLR_CHANCES["blur"])
            steps += [v2.ToPILImage(), jitter, grey, blurs, v2.PILToTensor()]
        self.transform = v2.Compose(steps)

    def centre_crop(self, image: torch.Tensor) -> torch.Tensor:
        return v2.functional.center_crop(image, round(min(image.shape[1:]) * self.job.centre_fraction))

    def __len__(self) -> int:
        return len(self.job.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Any]:
        image = decode_image(self.job.files[index], mode="RGB")
        return self.transform(image), self.transform(image) if self.job.recipe == "simclr" else self.job.labels[index]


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
        yield normalise(images.float()), normalise(targets.float()) if job.recipe == "simclr" else targets
