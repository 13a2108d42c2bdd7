"""The dataclasses that a serialised pipeline may hold, by name."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)
STORABLE: dict[str, type] = {}


def storable(dataclass: Class) -> Class:
    STORABLE[dataclass.__name__] = dataclass
    return dataclass
