"""Copy a window of planes of bytes into an image: `gather` in reverse.

Bounds: writes only the window's own pixels; the last vector of a row overlaps the one before.
"""

from feedline.backends.cpu.gather import Strided
from feedline.core.jit import inline, routine
from feedline.core.lanes import join_halves, load_u8x16, shuffler, store
from feedline.core.memory import copy_bytes, load_u8, store_8
from feedline.core.planes import Planes, Window

_weave_front, _weave_back = (
    shuffler(16 * (place % 3) + place // 3 for place in places) for places in (range(32), range(32, 48))
)


@inline
def _weave(source: int, plane: int, target: int, width: int) -> None:
    for start in range(0, width if width >= 16 else 0, 16):
        x = min(start, width - 16)
        blue = load_u8x16(source + 2 * plane + x)
        front, back = join_halves(load_u8x16(source + x), load_u8x16(source + plane + x)), join_halves(blue, blue)
        store(target + 3 * x, _weave_front(front, back))
        store(target + 3 * x + 32, _weave_back(front, back))
    for x in range(width if width < 16 else 0):
        for channel in range(3):
            store_8(target + 3 * x + channel, load_u8(source + channel * plane + x))


@routine
def scatter(planes: Planes, channels: int, window: Window, image: Strided) -> None:
    """The image is planar, or has three interleaved channels."""
    width = window.right - window.left
    for y in range(window.top, window.bottom):
        source = planes.origin + y * planes.row + window.left
        target = image.origin + y * image.row + window.left * image.column
        if image.column == 3:
            _weave(source, planes.plane, target, width)
            continue
        for channel in range(channels):
            copy_bytes(target + channel * image.channel, source + channel * planes.plane, width)
