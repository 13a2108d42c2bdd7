"""Train a ResNet on CIFAR-10's binary batches in PyTorch."""

import argparse

import torch
from torch import nn

from feedline import recipes
from feedline.plugin.pytorch import FeedlineLoader


def convolution(inputs, outputs, side=3, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs))
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, features):
        return torch.relu(self.body(features) + self.shortcut(features))


def resnet(blocks):
    widths = [width for width in (16, 32, 64) for _ in range(blocks)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return nn.Sequential(convolution(3, 16), nn.ReLU(), *map(Block, [16, *widths], widths), *head)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--blocks", type=int, default=3, help="for each width: 3 makes ResNet-20")
    arguments = parser.parse_args()

    options = {"batch_size": arguments.batch_size, "seed": 0}
    training = FeedlineLoader(recipes.cifar10(arguments.data_dir, **options))
    testing = FeedlineLoader(recipes.cifar10(arguments.data_dir, train=False, **options))

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = resnet(arguments.blocks).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, arguments.epochs * len(training))
    for epoch in range(arguments.epochs):
        model.train()
        for images, labels in training:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
            optimiser.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            right = sum((model(images.to(device)).argmax(1).cpu() == labels).sum() for images, labels in testing)
        print(f"epoch {epoch}: test accuracy {right / len(testing.dataset):.3f}")


if __name__ == "__main__":
    main()
