"""Opening videos or folders of frames, and decoding one shuffled epoch of their clips."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.growth import Subject, Work
from benchmarks.growth.readers import epoch_of, linked
from feedline import fn
from tests import videos
from tests.helpers import encode

_SCENE = videos.moving(48)


def _videos(folder: Path, files: int = 1, clips: int = 4, length: int = 8) -> tuple[Work, float]:
    frames = np.resize(_SCENE, (clips * length, *_SCENE.shape[1:]))
    paths = [folder / f"{number}.mp4" for number in range(files)]
    linked(paths, videos.encoded(frames, g=30, preset="veryfast"))
    return epoch_of(partial(fn.readers.video, filenames=paths, sequence_length=length), 4), files * len(frames)


def _frame_folders(folder: Path, clips: int = 4, length: int = 8) -> tuple[Work, float]:
    linked([folder / f"set/one/{number:06}.jpg" for number in range(clips * length)], encode(_SCENE[0]))
    read = partial(fn.readers.sequence, file_root=folder / "set", sequence_length=length, step=length)
    return epoch_of(read, 4), clips * length


SUBJECTS = [
    Subject("video: files", "a frame", (2, 20, 200), lambda n, folder: _videos(folder, files=n, clips=1)),
    Subject("video: frames a clip", "a frame", (2, 16, 160), lambda n, folder: _videos(folder, length=n)),
    Subject("video: clips a video", "a frame", (3, 30, 300), lambda n, folder: _videos(folder, clips=n)),
    Subject("sequence: frames a clip", "a frame", (2, 16, 160), lambda n, folder: _frame_folders(folder, length=n)),
    Subject("sequence: clips a folder", "a frame", (3, 30, 300), lambda n, folder: _frame_folders(folder, clips=n)),
]
