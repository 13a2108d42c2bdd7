"""Decode some of a batch's files with the CPU's picture pass, into the layout that the device's decoders write."""

import dataclasses

import numpy as np

from feedline.backends.cpu.picture_pass import PicturePass
from feedline.backends.cpu.picture_source import PictureSource
from feedline.caches.budget import Caches
from feedline.codecs.images import EncodedImages
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.planes import Window
from feedline.core.ragged import Ragged
from feedline.core.tasks import Steps
from feedline.graph.pictures import Axis, Warp
from feedline.plan.composition import Composition


class _ChosenImages(EncodedImages):
    def __init__(self, images: EncodedImages, rows: np.ndarray) -> None:
        self._images, self._rows, self.headers = images, rows, images.headers[rows]

    def decode(self, row: int, window: Window) -> np.ndarray:
        return self._images.decode(int(self._rows[row]), window)


def decode_on_host(
    source: PictureSource, rows: np.ndarray, windows: np.ndarray, caches: Caches, pool: BufferPool
) -> Steps[tuple[np.ndarray, int]]:
    """The windows of these rows end to end, and the count of slow decodes. `windows` is the whole batch's."""
    assert source.images is not None and source.op is not None
    chosen = dataclasses.replace(
        source,
        jobs=source.jobs[rows],
        sizes=np.ascontiguousarray(source.sizes[:, rows]),
        channels=source.channels[rows] if isinstance(source.channels, np.ndarray) else source.channels,
        images=source.images if len(rows) == len(source.jobs) else _ChosenImages(source.images, rows),
    )
    top, bottom, left, right = windows[rows].T
    composition = Composition(chosen.sizes, chosen.channels, chosen.dtype)
    composition.apply([Warp(Axis(bottom - top, top), Axis(right - left, left))], None)
    spec = dataclasses.replace(source.op.outputs[0].spec, shape=(None, None, None), layout="CHW")
    made = PicturePass(len(rows), caches, pool)
    yield from made.decode(chosen, composition, spec, is_last=False)
    try:
        pictures = yield from made.finish(spec)
    except BadSamples as bad:
        raise BadSamples({int(rows[at]): reason for at, reason in bad.reasons.items()}, bad.remedy) from None
    assert isinstance(pictures, Ragged)
    return pictures.values, made.slow_decodes
