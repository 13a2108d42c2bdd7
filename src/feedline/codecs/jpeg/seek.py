"""Decode through a store of seek points: use a file's if they are there, and record them if not.

They are keyed on a digest of the bytes in hand, so no change to a file can make them wrong.
Bounds: an entry is used only if its size is what its interval and this picture's MCUs call for.
"""

from feedline.caches.store import NO_STORE, OVERHEAD_BYTES, get, has_room, locate, put
from feedline.codecs.jpeg.decoder import ceil_div, count_mcus, decode
from feedline.codecs.jpeg.entropy import NEVER, POINT_BYTES, SeekPoints
from feedline.core.digest import digest
from feedline.core.jit import inline
from feedline.core.memory import Record, load_u32, store_32
from feedline.core.planes import DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import overflowed, reserve

LARGEST_SHARE = 0.02
"""Of a file's bytes, what its seek points may take."""

_INTERVAL_BYTES = 4  # an entry is its interval, then its points


@inline
def _entry_bytes(mcus: int, interval: int) -> int:
    return _INTERVAL_BYTES + POINT_BYTES * ((mcus - 1) // interval)


@inline
def decode_with_index(
    data: int, size: int, header: Record, window: Window, reduction: int, store: int, share: float, arena: Record
) -> tuple[int, Planes]:
    """As `decode`. New seek points take at most `share` of the file's size."""
    points, key, new_bytes, buffer = SeekPoints(0, NEVER, False), 0, 0, 0
    most = int(size * LARGEST_SHARE) - OVERHEAD_BYTES
    if store != NO_STORE and most >= _INTERVAL_BYTES + POINT_BYTES:
        buffer, (down, across) = reserve(arena, most), count_mcus(header)
        if overflowed(arena):
            return NEEDS_ROOM, Planes(0, 0, 0)
        key = digest(data, size, 0)
        entry = locate(store, key)
        found = get(store, key, entry, buffer, most)
        interval = load_u32(found) if found != 0 and entry.size >= _INTERVAL_BYTES else 0
        affordable = (min(int(size * share) - OVERHEAD_BYTES, most) - _INTERVAL_BYTES) // POINT_BYTES
        if interval > 0 and entry.size == _entry_bytes(down * across, interval):
            points = SeekPoints(found + _INTERVAL_BYTES, interval, True)
        elif affordable > 0 and has_room(store, POINT_BYTES * affordable):
            interval = ceil_div(down * across, affordable + 1)
            store_32(buffer, interval)
            points, new_bytes = SeekPoints(buffer + _INTERVAL_BYTES, interval, False), _entry_bytes(down * across, interval)
    status, planes = decode(data, size, header, window, reduction, points, arena)
    if status == DONE and new_bytes > 0:
        put(store, key, buffer, new_bytes)
    return status, planes
