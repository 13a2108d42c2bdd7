"""Class labels that a format stores as floats."""

import numpy as np


def is_not_whole(values: np.ndarray) -> np.ndarray:
    """Where int64 cannot hold them."""
    return ~(np.abs(values) < 2**62) | (values != np.rint(values))
