"""Look-up tables of bytes, and the table that equalises."""

from typing import Any

import numpy as np

from feedline.backends.cpu.tables import equalised_level
from feedline.backends.cuda.batches import Images, held_as, table_of
from feedline.backends.cuda.device import Buffer, Device, atomic_add
from feedline.backends.cuda.scalars import split

_HISTOGRAMS = 8
"""For each channel, so that neighbouring threads seldom count into one."""
_LENGTH, _TARGET, _SOURCE, _CHANNELS, _RUN = range(5)
"""`_RUN` is how many values in a row belong to one channel."""


def _channel_of(table: Any, sample: int, item: int) -> int:
    """Counted through the batch."""
    return sample * table[sample, _CHANNELS] + split(split(item, table[sample, _RUN])[0], table[sample, _CHANNELS])[1]


def _look_up(sample: int, item: int, table: Any, target: Any, source: Any, tables: Any) -> None:
    if item < table[sample, _LENGTH]:
        level = np.int64(source[table[sample, _SOURCE] + item])
        target[table[sample, _TARGET] + item] = tables[256 * _channel_of(table, sample, item) + level]


def _clear(channel: int, item: int, counts: Any) -> None:
    if item < 256 * _HISTOGRAMS:
        counts[256 * _HISTOGRAMS * channel + item] = 0


def _count(sample: int, item: int, table: Any, source: Any, counts: Any) -> None:
    if item < table[sample, _LENGTH]:
        histogram = _channel_of(table, sample, item) * _HISTOGRAMS + (item & _HISTOGRAMS - 1)
        atomic_add(counts, 256 * histogram + np.int64(source[table[sample, _SOURCE] + item]), np.int32(1))


def _equalising_table(channel: int, level: int, counts: Any, tables: Any) -> None:
    if level < 256:
        below, total, brightest = 0, 0, 0
        for other in range(256):
            count = 0
            for histogram in range(channel * _HISTOGRAMS, (channel + 1) * _HISTOGRAMS):
                count += counts[256 * histogram + other]
            below, total = below + (count if other < level else 0), total + count
            brightest = count if count > 0 else brightest
        tables[256 * channel + level] = equalised_level(level, below, total - brightest)


def _apply(device: Device, target: Images, source: Images, table: Buffer, tables: Buffer) -> Images:
    device.launch(_look_up, len(source.starts), int(source.lengths.max()), table, target.values, source.values, tables)
    return target


def looked_up(device: Device, source: Images, tables: np.ndarray) -> Images:
    """`tables` has a row for each sample."""
    target = source.alike(device, tables.dtype)
    table = table_of(device, source.lengths, target.starts, source.starts, 1, 1)
    return _apply(device, target, source, table, device.upload(tables.view(held_as(tables.dtype)).reshape(-1)))


def equalised(device: Device, source: Images) -> Images:
    target, channels = source.alike(device), int(source.channels.sum())
    table = table_of(device, source.lengths, target.starts, source.starts, source.channels, source.strides[2])
    counts, tables = device.empty(256 * _HISTOGRAMS * channels, np.int32), device.empty(256 * channels, np.uint8)
    device.launch(_clear, channels, 256 * _HISTOGRAMS, counts)
    device.launch(_count, len(source.starts), int(source.lengths.max()), table, source.values, counts)
    device.launch(_equalising_table, channels, 256, counts, tables)
    return _apply(device, target, source, table, tables)
