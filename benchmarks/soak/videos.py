"""Short videos in several codecs, one in a hundred of them bad."""

import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.soak.pictures import CACHE_BYTES
from benchmarks.soak.scenario import Scenario
from feedline import fn

SIZE, BAD, FRAMES, LENGTH, SIDE = 100, {50}, 24, 4, 96
KINDS = [("libx264", "mp4"), ("libx264", "mkv"), ("mpeg4", "avi"), ("mpeg2video", "ts")]


def _write(source: Path, path: Path, codec: str) -> None:
    """A pan across the picture."""
    with Image.open(source) as image:
        scene = np.asarray(image.convert("RGB").resize((SIDE + FRAMES, SIDE)))
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25, {"g": "10", "threads": "1"})
        stream.codec_context.width = stream.codec_context.height = SIDE
        for left in range(FRAMES):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, left : left + SIDE].copy(), "rgb24")))
        file.mux(stream.encode(None))


def _clips_in(path: Path) -> set[int]:
    with av.open(path) as file:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    return {zlib.crc32(frames[start : start + LENGTH].tobytes()) for start in range(len(frames) - LENGTH + 1)}


def scenarios(data: Path, folder: Path) -> Iterator[Scenario]:
    files, clips = [], {}
    sources = zip(range(SIZE), itertools.cycle(datasets.list_pictures(data)), itertools.cycle(KINDS), strict=False)
    for index, source, (codec, suffix) in sources:
        files.append(path := folder / f"{index}.{suffix}")
        _write(source, path, codec)
        clips[index] = _clips_in(path)
        if index in BAD:
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    def graph() -> Any:
        return fn.readers.video(filenames=files, sequence_length=LENGTH, clips="random", random_shuffle=True)

    yield Scenario(
        "videos",
        graph,
        {"cache_bytes": CACHE_BYTES},
        SIZE,
        BAD,
        lambda index, clip: zlib.crc32(clip.tobytes()) in clips[index],
    )
