"""Get a window of each of a batch's files onto the device, by whichever route suits the file."""

import numpy as np

from feedline.backends.cpu.picture_source import PictureSource
from feedline.backends.cuda.balance import Balance
from feedline.backends.cuda.device import Buffer, Device
from feedline.backends.cuda.host_decoding import decode_on_host
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.core.tasks import Steps


def decode(
    device: Device, source: PictureSource, windows: np.ndarray, caches: Caches, pool: BufferPool, balance: Balance | None
) -> Steps[tuple[Buffer, int]]:
    """The windows (top, bottom, left, right) end to end, upright and as planes; and the count of slow decodes."""
    pixels, slow_decodes = yield from decode_on_host(source, np.arange(len(windows)), windows, caches, pool)
    return device.upload(pixels), slow_decodes
