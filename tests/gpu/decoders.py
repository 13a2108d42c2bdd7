"""Decode the same windows of the same files through the device and through the CPU's pass."""

import numpy as np

from feedline import fn, types
from feedline.backends.cpu.picture_source import open_images
from feedline.backends.cuda.decoding import decode
from feedline.backends.cuda.host_decoding import decode_on_host
from feedline.backends.cuda.jpeg.route import start_jpegs
from feedline.caches.budget import Caches
from feedline.codecs.images import EncodedImages
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.tasks import run_here


def caches_of(mode="index", capacity=1 << 28):
    return Caches(mode, None, capacity, ".", 2000, False)


def source_of(contents, **options):
    op = fn.decoders.image(fn.readers.file(files=[__file__])[0], **options).op
    deep = options.get("dtype") is types.UINT16
    return open_images(op, EncodedImages(Blobs.of_bytes(contents), op.form, deep, op.upright))


def readable(contents):
    """Those whose headers are good."""
    try:
        source_of(contents)
    except BadSamples as bad:
        return [content for row, content in enumerate(contents) if row not in bad.reasons]
    return contents


def windows_of(contents, random=None, **options):
    """Whole pictures, unless there is a `random`."""
    sizes = source_of(contents, **options).sizes.astype(np.int64)
    starts = 0 * sizes if random is None else random.integers(0, sizes)
    ends = sizes if random is None else random.integers(starts, sizes) + 1
    return np.stack([starts[0], ends[0], starts[1], ends[1]], axis=1)


def on_cpu(contents, windows, caches=None, **options):
    rows, caches = np.arange(len(contents)), caches or caches_of("none")
    return run_here(decode_on_host(source_of(contents, **options), rows, windows, caches, BufferPool()))


def on_device(device, contents, windows, caches, balance=None, **options):
    """The values, the count of slow decodes, and the rows that the device finished by itself."""
    finished = []

    def watched(wanted, rows):
        started = yield from start_jpegs(wanted, rows)
        if len(started.rows):
            finished.extend(started.rows[device.download(started.failures) == 0].tolist())
        return started

    source = source_of(contents, **options)
    buffer, slow_decodes = run_here(decode(device, source, windows, caches, BufferPool(), balance, watched))
    return device.download(buffer), slow_decodes, finished


def check(device, contents, windows, caches, balance=None, **options):
    """Returns the rows that the device finished by itself."""
    expected, expected_slow = on_cpu(contents, windows, **options)
    values, slow_decodes, finished = on_device(device, contents, windows, caches, balance, **options)
    assert (values.dtype, values.shape, slow_decodes) == (expected.dtype, expected.shape, expected_slow)
    if not np.array_equal(values, expected):
        sizes = np.diff(windows)[:, 0] * np.diff(windows)[:, 2] * source_of(contents, **options).channels
        rows = np.unique(np.searchsorted(sizes.cumsum(), np.flatnonzero(values != expected), side="right"))
        raise AssertionError(f"rows {rows} differ, in windows {windows[rows].tolist()}")
    return finished
