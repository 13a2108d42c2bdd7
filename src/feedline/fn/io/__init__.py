"""Reading what a node names."""

from feedline.fn.io import file

__all__ = ["file"]
