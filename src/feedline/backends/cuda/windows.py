"""What every route from files to the device is given, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline.backends.cpu.links import Link
from feedline.backends.cpu.paint_link import paint_link
from feedline.backends.cpu.picture_source import PictureSource
from feedline.backends.cuda.batches import Images
from feedline.backends.cuda.device import Buffer, Device
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.core.tasks import Steps
from feedline.plan.composition import Composition


@dataclass(frozen=True)
class Windows:
    """A window of each of a batch's files, and the planar `images` that they become."""

    device: Device
    source: PictureSource
    corners: np.ndarray
    """Top, bottom, left and right in the upright picture, for each sample."""
    caches: Caches
    pool: BufferPool
    images: Images

    def link(self) -> Link:
        """Its jobs say where each file, its header and the caches are, for as long as it lives."""
        source = self.source
        assert source.op is not None
        whole = Composition(source.sizes, source.channels, source.dtype)
        return paint_link(source, whole, source.op.outputs[0].spec, 0, self.caches)


class Started(NamedTuple):
    """The rows whose decoding a route has queued. The host takes the others, and any that then fail."""

    rows: np.ndarray
    failures: Buffer | None = None
    """Nonzero for each of `rows` that fails."""


Route = Callable[[Windows, np.ndarray], Steps[Started]]
"""It is offered some rows, all of them baseline JPEGs."""
