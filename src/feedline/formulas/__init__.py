"""Per-pixel maths, written once as NumPy-style Python and traced into a program that any back end can compile."""

from feedline.formulas import elementary

__all__ = ["elementary"]
