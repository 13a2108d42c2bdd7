"""The files that every contender is given."""

import itertools
from pathlib import Path

from PIL import Image

from benchmarks import datasets
from benchmarks.job import Job
from feedline.cli.demo import make_samples

_SIZE, _BATCHES_AN_EPOCH = 224, 16


def _is_plain_jpeg(file: Path) -> bool:
    """torchvision's nvJPEG refuses a batch that has anything else, such as ImageNet's few CMYK files."""
    try:
        with Image.open(file) as image:
            return image.format == "JPEG" and image.mode in ("RGB", "L")
    except OSError:
        return False


def make_job(folder: Path | None, scratch: Path, batch_size: int, threads: int) -> Job:
    """Without a folder, the pictures of `feedline demo` are drawn in `scratch`. A small set is repeated."""
    if folder is None:
        make_samples(scratch)
    files = list(filter(_is_plain_jpeg, datasets.list_pictures(folder or scratch)))
    if not files:
        raise FileNotFoundError(f"{folder} has no RGB or grey JPEGs")
    labels = {name: label for label, name in enumerate(sorted({file.parent for file in files}))}
    files = list(itertools.islice(itertools.cycle(files), _BATCHES_AN_EPOCH * batch_size))
    return Job(list(map(str, files)), [labels[file.parent] for file in files], "train", _SIZE, batch_size, threads)
