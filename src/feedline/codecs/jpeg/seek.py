"""Decode through a store of seek points: use a file's if they are there, and keep a share of them if not.

They are keyed on a digest of the bytes in hand, so no change to a file can make them wrong.
Bounds: an entry is used only if its size is what its interval and this picture's MCUs call for.
"""

from typing import NamedTuple

from feedline.caches.store import NO_STORE, OVERHEAD_BYTES, get, locate, put
from feedline.codecs.jpeg.decoder import SeekPoints, decode
from feedline.codecs.jpeg.header import ceil_div, count_mcus
from feedline.codecs.jpeg.survey import POINT_BYTES
from feedline.core.digest import digest
from feedline.core.jit import inline
from feedline.core.memory import Record, copy_bytes, load_u32, store_32
from feedline.core.planes import DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import overflowed, reserve

LARGEST_SHARE = 0.02
"""Of a file's bytes, what its seek points may take."""

_INTERVAL_BYTES = 4  # an entry is its interval, then its points


class Lookup(NamedTuple):
    points: SeekPoints
    key: int
    is_wanted: bool  # whether the store should be given the points once they are found


@inline
def _entry_bytes(mcus: int, interval: int) -> int:
    return _INTERVAL_BYTES + POINT_BYTES * ceil_div(mcus, interval)


@inline
def _affordable(size: int, share: float) -> int:
    return (int(size * min(share, LARGEST_SHARE)) - OVERHEAD_BYTES - _INTERVAL_BYTES) // POINT_BYTES


@inline
def _fewest(header: Record) -> int:
    """With fewer points than this, reaching a window would cost more than a survey."""
    return max(count_mcus(header)[0] // 2, 2)


@inline
def look_up_points(data: int, size: int, header: Record, store: int, arena: Record) -> Lookup:
    """The stored points, or room for a survey's. The caller must ask whether the arena has overflowed."""
    down, across = count_mcus(header)
    mcus, most = down * across, _entry_bytes(down * across, 1)
    buffer = reserve(arena, most)
    unknown = SeekPoints(buffer + _INTERVAL_BYTES, 0)
    if overflowed(arena) or store == NO_STORE or _affordable(size, LARGEST_SHARE) < _fewest(header):
        return Lookup(unknown, 0, False)
    key = digest(data, size, 0)
    entry = locate(store, key)
    found = get(store, key, entry, buffer, most)
    interval = load_u32(found) if found != 0 and entry.size >= _INTERVAL_BYTES else 0
    if interval > 0 and entry.size == _entry_bytes(mcus, interval):
        return Lookup(SeekPoints(found + _INTERVAL_BYTES, interval), key, False)
    return Lookup(unknown, key, True)


@inline
def keep_points(lookup: Lookup, size: int, header: Record, store: int, share: float) -> int:
    """Thin a survey's points, where they lie, to `share` of the file's size, and store them. Returns their interval."""
    (down, across), points = count_mcus(header), lookup.points.address
    # If the store is too small for all files to have enough, the first ones get them.
    interval = ceil_div(down * across, max(_affordable(size, share), _fewest(header)))
    store_32(points - _INTERVAL_BYTES, interval)
    for number in range(1, ceil_div(down * across, interval) if interval > 1 else 0):
        copy_bytes(points + POINT_BYTES * number, points + POINT_BYTES * number * interval, POINT_BYTES)
    put(store, lookup.key, points - _INTERVAL_BYTES, _entry_bytes(down * across, interval))
    return interval


@inline
def decode_with_index(
    data: int, size: int, header: Record, window: Window, reduction: int, store: int, share: float, arena: Record
) -> tuple[int, Planes]:
    """As `decode`. New seek points take at most `share` of the file's size."""
    lookup = look_up_points(data, size, header, store, arena)
    if overflowed(arena):
        return NEEDS_ROOM, Planes(0, 0, 0)
    status, planes = decode(data, size, header, window, reduction, lookup.points, arena)
    if status == DONE and lookup.is_wanted:
        keep_points(lookup, size, header, store, share)
    return status, planes
