"""`python -m tests.fuzz.video COUNT SEED`: each mutated video must decode, or be reported as a bad sample."""

import sys

import numpy as np

from feedline import DataError, fn
from tests.helpers import pipeline_of
from tests.videos import encoded, moving


def mutated(contents, random):
    data = bytearray(contents)
    for _ in range(random.integers(1, 4)):
        at, size = random.integers(len(data)), random.integers(1, 9)
        data[at : at + size] = (random.bytes(size), b"\xff" * size, bytes(size), b"")[
            random.choice(4, p=[0.5, 0.2, 0.2, 0.1])
        ]
    return bytes(data)


def run(count, seed):
    """How many decoded, and how many were refused."""
    kinds = [
        ("libx264", "mp4"),
        ("libx264", "matroska"),
        ("libx264", "mpegts"),
        ("mpeg4", "avi"),
        ("libvpx-vp9", "webm"),
    ]
    seeds, random, refused = [encoded(moving(12, 32, 32), *kind, g=5) for kind in kinds], np.random.default_rng(seed), 0
    clips = fn.decoders.video(fn.external_source(name="files"), start_frame="random", sequence_length=4, fps=20)
    pipeline = pipeline_of(fn.resize(clips, size=8))
    for number in range(count):
        try:
            assert pipeline.run(files=[mutated(seeds[number % len(seeds)], random)])[0].shape == (1, 4, 8, 8, 3)
        except DataError:
            refused += 1
    return count - refused, refused


if __name__ == "__main__":
    print("{} decoded, {} refused".format(*run(*map(int, sys.argv[1:]))))
