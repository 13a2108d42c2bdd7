"""The operators that read data sets."""

from feedline.fn.readers.files import file

__all__ = ["file"]
