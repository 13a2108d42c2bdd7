"""Data sets for instance and semantic segmentation, with torchvision's v2 transforms on uint8 tensors."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.utils.data import Dataset, default_collate
from torchvision import tv_tensors
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.io import decode_image
from torchvision.transforms import v2

from benchmarks.job import IGNORED_LABEL, JITTER_SCALES, SEMANTIC_SHORTER_SIDES, Job


def read_image(file: Path) -> tv_tensors.Image:
    return tv_tensors.Image(decode_image(str(file), mode="RGB"))


class CocoTensors(CocoDetection):
    def _load_image(self, id: int) -> tv_tensors.Image:
        return read_image(Path(self.root, self.coco.imgs[id]["file_name"]))


def instances(job: Job) -> Dataset:
    steps = [
        v2.RandomHorizontalFlip(),
        v2.ScaleJitter((job.size, job.size), JITTER_SCALES),
        v2.RandomCrop(job.size, pad_if_needed=True),
        v2.SanitizeBoundingBoxes(),
    ]
    dataset = CocoTensors(job.root, job.annotations, transforms=v2.Compose(steps))
    return wrap_dataset_for_transforms_v2(dataset, target_keys=("boxes", "labels", "masks"))


def collate_instances(samples: list[tuple[torch.Tensor, dict[str, Any]]]) -> tuple[torch.Tensor, list[dict[str, Any]]]:
    return default_collate([image for image, _ in samples]), [target for _, target in samples]


class Semantic(Dataset):
    def __init__(self, job: Job) -> None:
        self.images = [Path(file) for file in job.files]
        self.masks = [Path(job.root, "masks", f"{image.stem}.png") for image in self.images]
        steps = [
            v2.RandomResize(*SEMANTIC_SHORTER_SIDES),
            v2.RandomHorizontalFlip(),
            v2.RandomCrop(job.size, pad_if_needed=True, fill={tv_tensors.Mask: IGNORED_LABEL, "others": 0}),
        ]
        self.transform = v2.Compose(steps)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        with Image.open(self.masks[index]) as mask:
            return self.transform(read_image(self.images[index]), tv_tensors.Mask(mask))
