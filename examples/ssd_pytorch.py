"""A few training steps of SSD300, on a ResNet-18 backbone, on COCO in PyTorch."""

import argparse
import itertools

import torch
import torchvision
from torch import nn

from feedline import fn, recipes
from feedline.plugin.pytorch import FeedlineLoader


def halving(inputs, padding):
    return nn.Sequential(nn.Conv2d(inputs, 256, 3, 2, padding, bias=False), nn.BatchNorm2d(256), nn.ReLU())


class SSD(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        *stem, third, fourth = list(torchvision.models.resnet18().children())[:-2]
        # Grids of 38, 19, 10, 5, 3 and 1.
        self.levels = nn.ModuleList([nn.Sequential(*stem), third, fourth, halving(512, 1), halving(256, 1)])
        self.levels.append(nn.Sequential(nn.Conv2d(256, 256, 3), nn.ReLU()))
        self.per_anchor = 4 + num_classes
        widths_and_shapes = (128, 4), (256, 6), (512, 6), (256, 6), (256, 4), (256, 4)
        self.heads = nn.ModuleList(
            nn.Conv2d(width, self.per_anchor * shapes, 3, padding=1) for width, shapes in widths_and_shapes
        )

    def forward(self, features):
        """Offsets and scores, in the anchors' order: level, shape, row, column."""
        outputs = []
        for level, head in zip(self.levels, self.heads, strict=True):
            features = level(features)
            outputs.append(head(features).reshape(len(features), self.per_anchor, -1))
        return torch.cat(outputs, 2).transpose(1, 2).tensor_split([4], 2)


def multibox_loss(offsets, scores, boxes, labels, anchors):
    """Each matched anchor counts, and for each of them the three hardest of the background."""
    centres, sizes = (boxes[..., :2] - anchors[:, :2]) / anchors[:, 2:], (boxes[..., 2:] / anchors[:, 2:]).log()
    targets, matched = torch.cat([centres / 0.1, sizes / 0.2], 2), labels > 0
    misplaced = nn.functional.smooth_l1_loss(offsets[matched], targets[matched], reduction="sum")
    errors = nn.functional.cross_entropy(scores.transpose(1, 2), labels, reduction="none")
    hardest = errors.masked_fill(matched, 0).argsort(1, descending=True).argsort(1) < 3 * matched.sum(1, keepdim=True)
    return (misplaced + errors[matched | hardest].sum()) / matched.sum().clamp(min=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("annotations")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=16)
    arguments = parser.parse_args()

    loader = FeedlineLoader(
        recipes.ssd(arguments.images, arguments.annotations, batch_size=arguments.batch_size, seed=0)
    )

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = SSD(len(loader.dataset.classes)).to(device)  # the first is the background
    anchors = torchvision.ops.box_convert(torch.tensor(fn.ssd300_default_boxes(), device=device), "xyxy", "cxcywh")
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=5e-4)
    epochs = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, batch in enumerate(itertools.islice(epochs, arguments.steps)):
        images, boxes, labels = (tensor.to(device) for tensor in batch)
        loss = multibox_loss(*model(images), boxes, labels, anchors)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
