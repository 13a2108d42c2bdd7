"""What `fn.readers.tfrecord` is to take out of each `tf.train.Example`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from feedline.core.storable import storable

int64, float32, string = "int64", "float32", "string"


@storable
@dataclasses.dataclass(frozen=True)
class Feature:
    shape: tuple[int, ...]
    dtype: str
    default: Any
    is_list: bool

    def __post_init__(self) -> None:
        if self.dtype not in (int64, float32, string):
            raise ValueError(f"A feature's type is tfrecord.int64, float32 or string, not {self.dtype!r}.")
        if any(length < 1 for length in self.shape):
            raise ValueError(f"A feature's shape is positive numbers, not {self.shape}. For a list, use VarLenFeature.")


def FixedLenFeature(shape: Sequence[int], dtype: str, default_value: Any = None) -> Feature:
    """Values of one shape, or for a string its bytes. Without a default, a record that lacks it is an error."""
    return Feature(tuple(map(int, shape)), dtype, default_value, False)


def VarLenFeature(*arguments: Any) -> Feature:
    """`(dtype)`, `(dtype, default)` or `(partial_shape, dtype, default)`: any number of values, or of such rows.

    As in DALI and TensorFlow, a record that lacks it gives an empty list.
    """
    shape, dtype = ((), arguments[0]) if isinstance(arguments[0], str) else arguments[:2]
    return Feature(tuple(map(int, shape)), dtype, None, True)
