"""What a reader's `sampler` can be."""

from feedline.order.grouping import Grouped
from feedline.order.samplers import ClassBalanced, Identities, Repeated, Subset, Weighted

__all__ = ["ClassBalanced", "Grouped", "Identities", "Repeated", "Subset", "Weighted"]
