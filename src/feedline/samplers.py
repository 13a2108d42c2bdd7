"""What a reader's `sampler` can be."""

from feedline.order.samplers import ClassBalanced, Identities, Repeated, Subset, Weighted

__all__ = ["ClassBalanced", "Identities", "Repeated", "Subset", "Weighted"]
