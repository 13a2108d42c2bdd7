"""What every contender is asked to do. Both environments import this, so it needs only the standard library."""

from dataclasses import dataclass
from typing import Literal

Recipe = Literal["train", "val", "randaugment", "simclr", "cifar", "ssd", "instances", "semantic"]
Container = Literal["files", "tfrecord", "lmdb", "recordio", "tar"]

SEED = 0
MEAN = (0.485 * 255, 0.456 * 255, 0.406 * 255)
STD = (0.229 * 255, 0.224 * 255, 0.225 * 255)
CROP_AREA = (0.08, 1.0)
CROP_ASPECT = (3 / 4, 4 / 3)
CROP_ATTEMPTS = 10
VAL_SHORTER_SIDE = 256
IMAGE_KEY, LABEL_KEY = "image/encoded", "image/class/label"
SHUFFLE_BUFFER = 1024  # Records, for the peers that read them in sequence. It is DALI's default.
CIFAR_RECORDS, CIFAR_CLASSES, CIFAR_PADDING = 50_000, 10, 4
SSD_THRESHOLDS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
SSD_SCALING = (0.3, 1.0)
SSD_ATTEMPTS = 1
JITTER_SCALES = (0.1, 2.0)
SEMANTIC_SHORTER_SIDES = (260, 1040)
IGNORED_LABEL = 255
RAND_AUGMENT = (2, 9)
SIMCLR_JITTER = {"brightness": 0.8, "contrast": 0.8, "saturation": 0.8, "hue": 0.2}
SIMCLR_CHANCES = {"jitter": 0.8, "grey": 0.2, "blur": 0.5}
SIMCLR_SIGMAS = (0.1, 2.0)


def index_of(records: str) -> str:
    return f"{records}.idx"


@dataclass(frozen=True)
class Job:
    """Turn `files` into shuffled batches of normalised float32 squares, without end.

    "train" is a random resized crop and a flip; "val" resizes the shorter side and crops the centre.
    "randaugment" adds RandAugment to "train". "simclr" makes two views of each file, each "train" with colour jitter,
    grey and blur; its rate counts files.
    "cifar" pads, crops, flips and standardises each picture in the binary batches `files`, with one-hot labels.
    "ssd" is MLPerf's SSD300; "instances" is large-scale jitter with boxes, labels and masks; and "semantic" is a random
    resize, flip and crop of pictures with label masks.
    """

    files: list[str]
    labels: list[int]
    recipe: Recipe
    size: int
    batch_size: int
    threads: int
    container: Container = "files"
    records: str = ""
    """The `container` that holds `files`, and is read in their place."""
    root: str = ""
    """The folder of COCO's pictures; or for "semantic", the one that holds `images/` and `masks/`."""
    annotations: str = ""

    @property
    def epoch_size(self) -> int:
        return CIFAR_RECORDS if self.recipe == "cifar" else len(self.files)

    @property
    def is_jpeg(self) -> bool:
        return all(file.lower().endswith((".jpg", ".jpeg")) for file in self.files)

    @property
    def is_tiny(self) -> bool:
        """Whether a sample costs more in overheads than in pixels, which changes some peers' best settings."""
        return self.size <= 32

    @property
    def centre_fraction(self) -> float:
        """How much of the shorter side "val" keeps. Peers cut this out first, to resize less."""
        return self.size / VAL_SHORTER_SIDE
