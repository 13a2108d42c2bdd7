"""Pictures of every kind, one in a hundred of them bad, as a folder, tar files and TFRecord files."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from benchmarks import containers, datasets
from benchmarks.job import IMAGE_KEY
from benchmarks.soak.scenario import Scenario
from feedline import fn, tfrecord

SIZE, BAD_EVERY, SHARDS = 300, 100, 3
CROP, RESIZED = 64, 32
CACHE_BYTES = 12 << 20
"""Too few for all the pixels, so that a cache is full for most of the run."""


def _turned() -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


KINDS: list[tuple[str, str, dict[str, Any]]] = [  # an odd number, so that the bad files are of several
    ("JPEG", "RGB", {"quality": 90}),
    ("JPEG", "RGB", {"subsampling": "4:4:4", "optimize": True}),
    ("JPEG", "RGB", {"subsampling": "4:2:2", "restart_marker_rows": 1}),
    ("JPEG", "RGB", {"progressive": True}),
    ("JPEG", "RGB", {"exif": _turned()}),
    ("JPEG", "L", {}),
    ("JPEG", "CMYK", {}),
    ("PNG", "RGB", {"compress_level": 1}),
    ("PNG", "P", {"compress_level": 1}),
    ("WEBP", "RGB", {"method": 0}),
    ("WEBP", "RGB", {"lossless": True, "method": 0, "quality": 0}),
]
DAMAGE = [lambda whole: whole[: len(whole) // 2], lambda _: b"", lambda _: b"<html>Not found</html>"]


def _encoded(source: Path, number: int) -> bytes:
    form, mode, options = KINDS[number % len(KINDS)]
    with Image.open(source) as image:
        pixels = Image.fromarray(np.asarray(image.convert("RGB")))  # without its metadata
    pixels = pixels.resize([min(max(side, CROP), 640) for side in pixels.size])
    pixels.convert(mode).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def _digest(pixels: np.ndarray) -> tuple[tuple[int, ...], int]:
    return pixels.shape, zlib.crc32(np.ascontiguousarray(pixels).data)


class _References:
    """What Pillow makes of each file."""

    def __init__(self, files: list[Path], bad: set[int]) -> None:
        self._whole, self._corners, self._resized = {}, {}, {}
        for index in set(range(len(files))) - bad:
            with Image.open(files[index]) as stored:
                image = ImageOps.exif_transpose(stored).convert("RGB")
            pixels, ends = np.asarray(image), (slice(CROP), slice(-CROP, None))
            self._whole[index] = _digest(pixels)
            self._corners[index] = {_digest(pixels[rows, columns]) for rows in ends for columns in ends}
            self._resized[index] = np.asarray(image.resize((RESIZED, RESIZED), Image.Resampling.BILINEAR), np.int16)

    def is_whole(self, index: int, sample: np.ndarray) -> bool:
        return _digest(sample) == self._whole[index]

    def is_corner(self, index: int, sample: np.ndarray) -> bool:
        return _digest(sample) in self._corners[index]

    def is_resized(self, index: int, sample: np.ndarray) -> bool:
        return bool(np.abs(sample - self._resized[index]).max() <= 1)


def _corner(files: Any) -> Any:
    x, y = (fn.random.choice(np.float32([0, 1])) for _ in range(2))
    return fn.crop(fn.decoders.image(files), crop=(CROP, CROP), crop_pos_x=x, crop_pos_y=y)


def _resized(files: Any) -> Any:
    return fn.resize(fn.decoders.image(files), size=(RESIZED, RESIZED))


def _write(data: Path, folder: Path, bad: set[int]) -> list[Path]:
    (folder / "files").mkdir()
    files = [folder / "files" / f"{number:06}.jpg" for number in range(SIZE)]  # as on the web, whatever they hold
    for number, (file, source) in enumerate(zip(files, itertools.cycle(datasets.list_pictures(data)), strict=False)):
        whole = _encoded(source, number)
        file.write_bytes(DAMAGE[number // BAD_EVERY % len(DAMAGE)](whole) if number in bad else whole)
    for shard, numbers in enumerate(np.array_split(range(SIZE), SHARDS)):
        for container in ("tar", "tfrecord"):
            write = containers.write_tar if container == "tar" else containers.write_tfrecord
            write(((files[number].read_bytes(), 0) for number in numbers), folder / f"{shard}.{container}")
    (folder / "0.tfrecord").write_bytes(gzip.compress((folder / "0.tfrecord").read_bytes(), 1))
    return files


def scenarios(data: Path, folder: Path) -> Iterator[Scenario]:
    bad = set(range(BAD_EVERY // 2, SIZE, BAD_EVERY))
    references = _References(_write(data, folder, bad), bad)
    features = {IMAGE_KEY: tfrecord.FixedLenFeature((), tfrecord.string)}
    readers = {
        "folder": lambda: fn.readers.file(file_root=folder / "files", random_shuffle=True)[0],
        "tar": lambda: fn.readers.webdataset(folder / "*.tar", ["jpg", "cls"], random_shuffle=True)[0],
        "TFRecord": lambda: fn.readers.tfrecord(folder / "*.tfrecord", features, random_shuffle=True)[IMAGE_KEY],
    }
    treatments = {
        "cropped": (_corner, references.is_corner),
        "resized": (_resized, references.is_resized),
        "whole": (fn.decoders.image, references.is_whole),
    }

    def scenario(reader: str, treatment: str, cache: str, on_disk: bool = False) -> Scenario:
        treat, is_right = treatments[treatment]
        options = {"cache": cache, "cache_bytes": CACHE_BYTES, "cache_dir": folder / "cache" if on_disk else None}
        name = f"{reader}, {treatment}, cache={cache}{' on disk' * on_disk}"
        return Scenario(name, lambda: treat(readers[reader]()), options, SIZE, bad, is_right)

    yield scenario("folder", "cropped", "index")
    yield scenario("folder", "resized", "decoded", on_disk=True)
    yield scenario("tar", "cropped", "encoded", on_disk=True)
    yield scenario("tar", "whole", "none")
    yield scenario("TFRecord", "cropped", "index", on_disk=True)
    yield scenario("TFRecord", "resized", "decoded")
