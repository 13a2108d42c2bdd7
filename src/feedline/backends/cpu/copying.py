"""Ways to copy runs of bytes. Bounds: each writes exactly `size` bytes."""

from feedline.core.jit import inline
from feedline.core.lanes import load_u8x32, store_past_cache
from feedline.core.memory import copy_bytes

LINE = 64


@inline
def repeat_bytes(target: int, pattern: int, done: int, size: int) -> None:
    """Fill `size` bytes from a pattern of `done`, which is no longer."""
    copy_bytes(target, pattern, done)
    while done < size:
        copy_bytes(target + done, target, min(done, size - done))
        done *= 2


@inline
def stream_bytes(target: int, source: int, size: int) -> None:
    """Past the cache, which saves reading the target's lines before they are overwritten."""
    first = min(-target % LINE, size)
    last = size - (size - first) % LINE
    copy_bytes(target, source, first)
    for at in range(first, last, LINE):
        store_past_cache(target + at, load_u8x32(source + at))
        store_past_cache(target + at + 32, load_u8x32(source + at + 32))
    copy_bytes(target + last, source + last, size - last)
