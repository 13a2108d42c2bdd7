"""What every route from files to the device is given, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline.backends.cpu.picture_source import PictureSource
from feedline.backends.cuda.device import Buffer, Device
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.core.tasks import Steps


@dataclass(frozen=True)
class Windows:
    """A window of each of a batch's files, and the buffer that they go to: end to end, upright, as planes."""

    device: Device
    source: PictureSource
    corners: np.ndarray
    """Top, bottom, left and right in the upright picture, for each sample."""
    caches: Caches
    pool: BufferPool
    pixels: Buffer
    offsets: np.ndarray
    """Where each sample starts in `pixels`, then where the last ends."""


class Started(NamedTuple):
    """The rows whose decoding a route has queued. The host takes the others, and any that then fail."""

    rows: np.ndarray
    failures: Buffer | None = None
    """Nonzero for each of `rows` that fails."""


Route = Callable[[Windows, np.ndarray], Steps[Started]]
"""It is offered some rows, all of them baseline JPEGs."""


def threads_for(items: np.ndarray) -> int:
    """For each sample, where a thread loops over its items. One huge picture then leaves few threads idle."""
    return -(-int(items.sum()) // len(items))
