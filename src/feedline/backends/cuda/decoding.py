"""Get a window of each of a batch's files onto the device, by whichever route suits the file."""

import time

import numpy as np

from feedline.backends.cpu.jobs import JPEG
from feedline.backends.cpu.picture_source import PictureSource
from feedline.backends.cuda.balance import Balance, Timing
from feedline.backends.cuda.batches import Images
from feedline.backends.cuda.copying import copy
from feedline.backends.cuda.device import Buffer, Device
from feedline.backends.cuda.host_decoding import decode_on_host
from feedline.backends.cuda.jpeg.route import start_jpegs
from feedline.backends.cuda.windows import Route, Started, Windows
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.ragged import starts_of
from feedline.core.tasks import Steps
from feedline.graph.stages import Size


def decode(
    device: Device,
    source: PictureSource,
    windows: np.ndarray,
    caches: Caches,
    pool: BufferPool,
    balance: Balance | None,
    route: Route = start_jpegs,
) -> Steps[tuple[Buffer, int]]:
    """The windows (top, bottom, left, right) end to end, upright and as planes; and the count of slow decodes."""
    everything, is_baseline = np.arange(len(windows)), source.jobs["source"] == JPEG
    if not is_baseline.any():
        values, slow_decodes = yield from decode_on_host(source, everything, windows, caches, pool)
        return device.upload(values), slow_decodes
    size = Size(windows[:, 1] - windows[:, 0], windows[:, 3] - windows[:, 2])
    images = Images.empty(device, size, source.channels, source.dtype, planar=True)
    wanted, areas = Windows(device, source, windows, caches, pool, images), images.pixels
    clock, reasons = time.perf_counter if balance is None else balance.clock, dict[int, str]()

    began = clock()
    started = yield from route(
        wanted, np.flatnonzero(is_baseline) if balance is None else balance.choose(areas, is_baseline)
    )
    queued, others = clock(), np.delete(everything, started.rows)
    slow_decodes = yield from _through_host(wanted, others, reasons)  # while the device works
    idle = clock()
    failed = _wait(device, started)
    if balance is not None:
        work = int(areas[started.rows].sum()), int(areas[others].sum())
        balance.record(Timing(*work, staging=queued - began, host=idle - queued, waiting=clock() - idle))
    slow_decodes += yield from _through_host(wanted, failed, reasons)
    if reasons:
        raise BadSamples(reasons)
    return images.values, slow_decodes


def _wait(device: Device, started: Started) -> np.ndarray:
    """Returns the rows that failed."""
    return started.rows[:0] if started.failures is None else started.rows[device.download(started.failures) != 0]


def _through_host(wanted: Windows, rows: np.ndarray, reasons: dict[int, str]) -> Steps[int]:
    """Bad files are added to `reasons`, so that a batch reports them all at once."""
    if len(rows) == 0:
        return 0
    try:
        values, slow_decodes = yield from decode_on_host(
            wanted.source, rows, wanted.corners, wanted.caches, wanted.pool
        )
    except BadSamples as bad:
        reasons |= bad.reasons
        return 0
    target = wanted.images.only(rows)
    copy(wanted.device, target, target._replace(values=wanted.device.upload(values), starts=starts_of(target.lengths)))
    return slow_decodes
