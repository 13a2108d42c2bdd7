"""Find a folder's pictures, and derive sets of other sizes and formats from them, the same every time."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks import store
from benchmarks.job import CIFAR_CLASSES, CIFAR_RECORDS, SEED

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
MOST_PICTURES = 4096  # Keeps warm-up epochs short and the files in the page cache, however large the folder.
DERIVED_PICTURES = 320

DerivedSet = Callable[[Iterator[Image.Image], Path], None]
"""Fills a folder from an endless supply of pictures."""


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in `folder`'s class folders, thinned evenly to at most `MOST_PICTURES`."""
    files = sorted(file for file in folder.resolve().glob("*/*") if file.suffix.lower() in SUFFIXES)
    if not files:
        raise FileNotFoundError(f"{folder} has no pictures in class folders, such as {folder / 'cat' / '1.jpg'}")
    return files[:: math.ceil(len(files) / MOST_PICTURES)]


def derive(derived_set: DerivedSet, folder: Path) -> Path:
    """The folder that holds this set, made from `folder`'s pictures on first use."""
    sources = list_pictures(folder)

    def fill(out: Path) -> None:
        (out / "pictures").mkdir()
        derived_set(map(_pixels_only, _reshuffled_for_ever(sources)), out / "pictures")

    return store.kept(derived_set.__name__, sources, fill)


def cifar(pictures: Iterator[Image.Image], out: Path) -> None:
    planes = np.array(_thumbnails(pictures)).transpose(0, 3, 1, 2).reshape(DERIVED_PICTURES, -1)
    draws = np.random.default_rng(SEED)
    labels = draws.integers(CIFAR_CLASSES, size=CIFAR_RECORDS, dtype=np.uint8)
    records = np.column_stack([labels, draws.choice(planes, CIFAR_RECORDS)])
    for number, batch in enumerate(np.split(records, 5), 1):
        batch.tofile(out / f"data_batch_{number}.bin")


def tiny(pictures: Iterator[Image.Image], out: Path) -> None:
    thumbnails = _thumbnails(pictures)
    qualities = random.Random(SEED)
    for number in range(MOST_PICTURES):
        thumbnails[number % len(thumbnails)].save(out / f"{number}.jpg", quality=qualities.randint(75, 90))


def web(pictures: Iterator[Image.Image], out: Path) -> None:
    shapes = itertools.cycle([(1024, 768), (1024, 683), (768, 1024), (1024, 576)])
    for number in range(DERIVED_PICTURES):
        _tiled(pictures, *next(shapes)).save(out / f"{number}.jpg", quality=80, subsampling="4:2:0")


def photos(pictures: Iterator[Image.Image], out: Path) -> None:
    for number in range(16):
        _tiled(pictures, 4000, 3000).save(out / f"{number}.jpg", quality=92, subsampling="4:2:0")


def progressive(pictures: Iterator[Image.Image], out: Path) -> None:
    _resave(pictures, out, "jpg", quality=85, progressive=True)


def png(pictures: Iterator[Image.Image], out: Path) -> None:
    _resave(pictures, out, "png")


def webp(pictures: Iterator[Image.Image], out: Path) -> None:
    _resave(pictures, out, "webp", quality=80)


def _reshuffled_for_ever(files: list[Path]) -> Iterator[Path]:
    """In one repeating order, tiled pictures would soon repeat too."""
    draws = random.Random(SEED)
    while True:
        yield from draws.sample(files, len(files))


def _thumbnails(pictures: Iterator[Image.Image]) -> list[Image.Image]:
    return [ImageOps.fit(picture, (32, 32)) for picture in itertools.islice(pictures, DERIVED_PICTURES)]


def _resave(pictures: Iterator[Image.Image], out: Path, suffix: str, **options: int) -> None:
    for number in range(DERIVED_PICTURES):
        next(pictures).save(out / f"{number}.{suffix}", **options)


def _pixels_only(file: Path) -> Image.Image:
    with Image.open(file) as picture:
        pixels = picture.convert("RGB")
    pixels.info.clear()  # Some encoders would carry a colour profile over.
    return pixels


def _tiled(pictures: Iterator[Image.Image], width: int, height: int) -> Image.Image:
    """Rows of pictures at their own scale: an enlarged picture has little detail, and decodes too easily."""
    canvas = Image.new("RGB", (width, height))
    top = 0
    while top < height:
        left, row_height = 0, height
        while left < width:
            tile = next(pictures)
            canvas.paste(tile, (left, top))
            left += tile.width
            row_height = min(row_height, tile.height)
        top += row_height
    return canvas
