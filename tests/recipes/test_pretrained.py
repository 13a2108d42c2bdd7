"""A published model sees the same pictures through our evaluation recipe as through torchvision's."""

import numpy as np
import pytest

from feedline import recipes


def test_resnet50_gives_the_same_top_1(data):
    torch, torchvision, timm = map(pytest.importorskip, ("torch", "torchvision", "timm"))
    model = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    model.to(memory_format=torch.channels_last)  # which is faster on a CPU
    # Only the preset's transform: short side 256, centre 224, ImageNet's mean and deviation.
    transform = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    folder = torchvision.datasets.ImageFolder(data / "imagenet", transform)
    pipeline = recipes.imagenet(data / "imagenet", file_list=data / "imagenet_list.txt", train=False, batch_size=10)

    @torch.inference_mode()
    def top_1(batches):
        pairs = [(model(torch.as_tensor(images)).argmax(1), labels) for images, labels in batches]
        return map(np.concatenate, zip(*pairs, strict=True))

    (ours, labels), (theirs, _) = top_1(pipeline), top_1(torch.utils.data.DataLoader(folder, 10))
    print(f"same: {np.sum(ours == theirs)}, right: {np.sum(ours == labels)} and {np.sum(theirs == labels)}")
    assert len(ours) == 300 and np.mean(ours == theirs) >= 0.99
    assert np.mean(ours == labels) > 0.75
