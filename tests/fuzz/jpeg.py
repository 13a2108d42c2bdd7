"""Feed the JPEG decoders mutated files, between guard pages, and compare whatever they accept with Pillow.

    NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.fuzz.jpeg INPUTS [SEED]

The kernels are compiled differently here, so they need a cache folder of their own.
"""

import collections
import faulthandler
import io
import itertools
import os
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from feedline import fn, types
from feedline.caches.store import Store
from feedline.codecs.jpeg.decoder import SeekPoints, decode
from feedline.codecs.jpeg.header import HEADER, header_at, read_header
from feedline.codecs.jpeg.progressive import decode_progressive
from feedline.codecs.jpeg.seek import decode_with_index
from feedline.codecs.jpeg.stream import has_end_marker
from feedline.core.jit import kernel
from feedline.core.memory import address_of
from feedline.core.planes import DONE, Window
from feedline.core.scratch import Scratch, arena_at
from tests.fuzz import guards
from tests.fuzz.mutators import mutate
from tests.helpers import encode, picture, pipeline_of, write_files

MOST_PIXELS = 200_000
MARKERS = [bytes([0xFF, code]) for code in [*range(0xD0, 0xDA)] * 6 + [*range(0xC0, 0x100)] + [0xFF, 0xD9, 0] * 8]


@kernel
def parse(data, size, header):
    return read_header(data, size, header_at(header, 0)) and has_end_marker(data, data + size) >= 0


@kernel
def decode_window(data, size, header, window, reduction, store, points, interval, arena_address):
    arena, area = arena_at(arena_address, 0), Window(window[0], window[1], window[2], window[3])
    arena.used = 0
    if interval > 0:
        status, planes = decode(data, size, header_at(header, 0), area, reduction, SeekPoints(points, interval), arena)
    else:
        status, planes = decode_with_index(data, size, header_at(header, 0), area, reduction, store, 0.02, arena)
    return status, planes.origin + area.top * planes.row + area.left, planes.row, planes.plane


def mutant_of(files, chance):
    return mutate(chance.choice(files), chance, files, rb"\xff[\xc0-\xfe]", MARKERS)


def valid_files():
    """Every sampling and kind of scan, in sizes on both sides of the one from which scans are skimmed."""
    exif = Image.Exif()
    exif[0x0112] = 6
    kinds = [{}, {"optimize": True}, {"restart_marker_blocks": 3}, {"restart_marker_rows": 1}, {"progressive": True}]
    kinds += [{"exif": exif, "xmp": b'<x tiff:Orientation="3"/>'}]
    sizes = [(1, 1, 75), (9, 23, 50), (33, 40, 90), (47, 31, 100), (70, 90, 99)]
    for seed, ((height, width, quality), sampling, kind) in enumerate(itertools.product(sizes, (0, 1, 2, None), kinds)):
        pixels = picture(height, width, seed, 1 if sampling is None else 3)
        yield encode(pixels, quality=quality, subsampling=sampling or 0, **kind)


def pillows_pixels(contents):
    try:
        return np.atleast_3d(Image.open(io.BytesIO(contents)))
    except Exception:
        return None


def random_window(height, width, chance):
    (top, bottom), (left, right) = (sorted(chance.sample(range(side + 1), 2)) for side in (height, width))
    return top, bottom, left, right


def try_file(contents, chance, memory, scratch, store, noise):
    """Returns what became of it."""
    data, header = guards.place(memory, contents, chance.random() < 0.8), np.zeros(1, HEADER)
    guards.lean(chance.random() < 0.5)
    if not parse(data, len(contents), address_of(header)):
        return "declined"
    height, width, channels = (int(header[name][0]) for name in ("height", "width", "channels"))
    if height * width > MOST_PIXELS or max(height, width) > 4000:
        return "too large for the guards"

    results = []
    if header["progressive"][0]:
        top, bottom, left, right = window = random_window(height, width, chance)
        try:
            pixels = decode_progressive(data, len(contents), header, Window(*window))
        except ValueError:
            return "cut short"
        results.append((window, None if pixels is None else pixels[top:bottom, left:right]))
    else:
        common = data, len(contents), address_of(header)
        reduction = chance.choice([1, 2, 4, 8])
        window = random_window(-(-height // reduction), -(-width // reduction), chance)
        decode_window(*common, window, reduction, 0, address_of(noise), chance.randrange(1, 9), scratch.address)
        for _ in range(2):  # the second visit has the first's seek points
            top, bottom, left, right = window = random_window(height, width, chance)
            status, start, row, plane = decode_window(*common, window, 1, store.address, 0, 0, scratch.address)
            shape = bottom - top, right - left, channels
            results.append((window, scratch.view(start, shape, (row, 1, plane)).copy() if status == DONE else None))
    decoded = [(window, pixels) for window, pixels in results if pixels is not None]
    if not decoded:
        return "damaged"
    if (expected := pillows_pixels(contents)) is None:
        return "decoded, though Pillow refuses it"
    for (top, bottom, left, right), pixels in decoded:
        assert np.array_equal(pixels, expected[top:bottom, left:right]), f"wrong pixels from {contents.hex()}"
    return "decoded"


def fuzz_bytes(count, chance):
    files, outcomes = list(valid_files()), collections.Counter()
    memory, scratch, store = guards.guarded(1), Scratch(), Store(1 << 28, count)
    noise = np.random.default_rng(0).integers(0, 1 << 15, 5 * MOST_PIXELS, np.uint32)  # as seek points gone bad
    for _ in range(count):
        faulthandler.dump_traceback_later(300, exit=True)
        contents = mutant_of(files, chance)
        outcomes[try_file(contents, chance, memory, scratch, store, noise)] += 1
    faulthandler.cancel_dump_traceback_later()
    return dict(outcomes) | {"seek point hits": store.stats()["hits"]}


def fuzz_geometry(count, chance):
    """Whole pipelines over valid files, for the bounds of everything after the decoder."""
    others = [encode(picture(height, width), "PNG") for height, width in ((1, 700), (300, 2), (15, 17))]
    with tempfile.TemporaryDirectory() as folder:
        paths = write_files(Path(folder), [*valid_files(), encode(picture(300, 900)), *others])
        sides = np.array([1, 2, 3, 7, 8, 9, 31, 64, 150, 333])
        for kind, dtype in itertools.product(types.InterpType, (types.UINT8, types.FLOAT)):
            colour = chance.choice([types.RGB, types.BGR, types.GRAY])
            images = fn.decoders.image(fn.readers.file(files=paths)[0], output_type=colour, draft=chance.random() < 0.5)
            images = fn.flip(fn.cast(images, dtype=dtype) if dtype is types.FLOAT else images, p=0.5, vertical=True)
            images = fn.random_resized_crop(images, size=fn.random.choice(sides, shape=2), interp_type=kind)
            window = {"crop": fn.random.choice(sides, shape=2), "out_of_bounds_policy": "pad"}
            layout = chance.choice(["CHW", "HWC"])
            images = fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), output_layout=layout, **window)
            cache = chance.choice(["index", "decoded"])
            pipeline = pipeline_of(images, batch_size=32, num_threads=1, seed=chance.randrange(1 << 30), cache=cache)
            for _ in range(count // 320 + 1):
                guards.lean(chance.random() < 0.5)
                values = pipeline.run()[0].values
                assert -200 < values.min() <= values.max() < 455  # floats keep their overshoot
            pipeline.close()
            guards.forget()


if __name__ == "__main__":
    assert os.environ.get("NUMBA_CACHE_DIR"), __doc__
    warnings.simplefilter("ignore")
    faulthandler.enable()
    guards.install()
    inputs, chance = int(sys.argv[1]), random.Random(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    print(fuzz_bytes(inputs, chance), flush=True)
    fuzz_geometry(inputs // 5, chance)
