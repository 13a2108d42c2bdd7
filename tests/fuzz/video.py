"""`python -m tests.fuzz.video COUNT SEED`: each mutated video must decode, or be reported as a bad sample."""

import random
import sys

from feedline import DataError, fn
from tests.fuzz.mutators import mutate
from tests.helpers import pipeline_of
from tests.videos import encoded, moving


def run(count, seed):
    """How many decoded, and how many were refused."""
    kinds = [
        ("libx264", "mp4"),
        ("libx264", "matroska"),
        ("libx264", "mpegts"),
        ("mpeg4", "avi"),
        ("libvpx-vp9", "webm"),
    ]
    seeds, chance, refused = [encoded(moving(12, 32, 32), *kind, g=5) for kind in kinds], random.Random(seed), 0
    clips = fn.decoders.video(fn.external_source(name="files"), start_frame="random", sequence_length=4, fps=20)
    pipeline = pipeline_of(fn.resize(clips, size=8))
    for number in range(count):
        try:
            assert pipeline.run(files=[mutate(seeds[number % len(seeds)], chance, seeds)])[0].shape == (1, 4, 8, 8, 3)
        except DataError:
            refused += 1
    return count - refused, refused


if __name__ == "__main__":
    print("{} decoded, {} refused".format(*run(*map(int, sys.argv[1:]))))
