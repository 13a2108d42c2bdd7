"""Train one small network on CIFAR-10 with `recipes.cifar10` and with torchvision's transforms, seed by seed.

python -m benchmarks.cifar_accuracy FOLDER, where FOLDER has train/ and test/, each with a folder of images a class.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

from feedline import recipes
from feedline.plugin.pytorch import FeedlineLoader

BATCH_SIZE = 100
Pictures = list[tuple[Image.Image, int]]
Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


class Transformed(Dataset):
    def __init__(self, pictures: Pictures, transform: Callable[[Image.Image], torch.Tensor]) -> None:
        self.pictures, self.transform = pictures, transform

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        picture, label = self.pictures[index]
        return self.transform(picture), label


def standardise(pixels: torch.Tensor) -> torch.Tensor:
    deviation, mean = torch.std_mean(pixels := pixels.float(), correction=0)
    return (pixels - mean) / deviation.clamp(min=pixels.numel() ** -0.5)


def torchvision_batches(pictures: Pictures, train: bool) -> DataLoader:
    augment = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()] if train else []
    transform = transforms.Compose([*augment, transforms.PILToTensor(), standardise])
    return DataLoader(Transformed(pictures, transform), BATCH_SIZE, shuffle=train)


def write_binary(pictures: Pictures, path: Path) -> None:
    records = [bytes([label]) + np.asarray(picture).transpose(2, 0, 1).tobytes() for picture, label in pictures]
    path.write_bytes(b"".join(records))


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in (3, 16), (16, 32), (32, 64):
        layers += nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(outputs)
        layers.append(nn.ReLU())
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, 10)).to(memory_format=torch.channels_last)


def accuracy(training: Batches, testing: Batches, epochs: int, seed: int) -> float:
    """In percent. The seed gives both sides the same first weights."""
    torch.manual_seed(seed)
    model = network()
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=epochs * len(training))
    for _ in range(epochs):
        for images, labels in training:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        return 100 * torch.cat([model(images).argmax(1) == labels for images, labels in testing]).float().mean().item()


def compare(training: Pictures, testing: Pictures, binary: Path, seeds: int, epochs: int) -> None:
    ours, theirs = [], []
    for seed in range(seeds):
        options = {"batch_size": BATCH_SIZE, "num_threads": 1, "seed": seed}
        loaders = [FeedlineLoader(recipes.cifar10(binary, train=train, **options)) for train in (True, False)]
        ours.append(accuracy(*loaders, epochs, seed))
        theirs.append(accuracy(torchvision_batches(training, True), torchvision_batches(testing, False), epochs, seed))
        print(f"seed {seed}: Feedline {ours[-1]:.1f}%, torchvision {theirs[-1]:.1f}%", flush=True)
    for name, scores in ("Feedline", ours), ("torchvision", theirs):
        print(f"{name}: mean {statistics.mean(scores):.2f}%, standard deviation {statistics.stdev(scores):.2f}")
    differences = np.subtract(ours, theirs)
    print(f"difference: {differences.mean():+.2f}, standard error {differences.std(ddof=1) / math.sqrt(seeds):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=15)
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("the noise can be measured only with two seeds or more")
    torch.set_num_threads(1)
    training, testing = (list(datasets.ImageFolder(arguments.folder / split)) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        write_binary(training, Path(folder, "data_batch_1.bin"))
        write_binary(testing, Path(folder, "test_batch.bin"))
        compare(training, testing, Path(folder), arguments.seeds, arguments.epochs)


if __name__ == "__main__":
    main()
