"""What the soak needs to know of a data set."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Scenario(NamedTuple):
    name: str
    graph: Callable[[], Any]
    """Makes a shuffled reader and its operators, and returns one node."""
    options: dict[str, Any]
    """Of the pipeline."""
    size: int
    bad: set[int]
    """The indices that must be skipped and listed."""
    is_right: Callable[[int, np.ndarray], bool]
    """Whether this is the sample of that index, by a reference that is not Feedline."""
