"""Policies, against torchvision's own code making the same choices."""

from tests.fn.cases.kinds import Change, drawing
from tests.fn.torch_references import auto_augmented, rand_augmented, trivially_augmented

ROUGHLY = {"tolerance": 1, "strays": 0.002, "needs": ("uint8",)}
CHANGES = {
    "auto_augment": Change(drawing(auto_augmented), constants={"policy": "cifar10"}, **ROUGHLY),
    "rand_augment": Change(drawing(rand_augmented), {"m": [14, 5], "fill_value": [99, 0]}, {"n": 2}, **ROUGHLY),
    "trivial_augment": Change(drawing(trivially_augmented), {"fill_value": [99, 0]}, **ROUGHLY),
}
