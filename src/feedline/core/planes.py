"""Pixels as kernels hand them on: one plane for each channel, of which only a window need exist."""

from typing import NamedTuple


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded."""

    top: int
    bottom: int
    left: int
    right: int


class Planes(NamedTuple):
    """Strides are in bytes, and may be zero or negative. A whole vector may be read from any pixel of the window."""

    origin: int  # where pixel (0, 0) of channel 0 would be, even if the window starts elsewhere
    row: int
    plane: int


# What became of a sample in a kernel.
DONE, NEEDS_ROOM, DAMAGED, CUT_SHORT, PENDING = range(5)
TRUNCATED = "it is truncated: its data ends before its last rows"
