"""Naming the axes of a sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.graph.node import Node, checked_node


def require_node(data: object) -> None:
    if checked_node(data).spec.dtype.kind == "U":
        raise PipelineError("needs numbers, not text.")


def chosen_axes(data: Node, axes: int | Sequence[int] | None, axis_names: str | None) -> list[int]:
    """By number or by letter of the layout; all of them if neither is given."""
    require_node(data)
    rank, layout = len(data.spec.shape), data.spec.layout or data.spec.picture_layout
    if axes is not None and axis_names:
        raise PipelineError("`axes` and `axis_names` cannot be given together.")
    if axis_names and not set(axis_names) <= set(layout):
        raise PipelineError(f"`axis_names` is {axis_names!r}, but the input is {data.spec}.")
    given = [layout.index(name) for name in axis_names] if axis_names else () if axes is None else axes
    numbers = np.ravel(given).tolist() or list(range(rank))
    if not all(isinstance(axis, int) and -rank <= axis < rank for axis in numbers):
        raise PipelineError(f"the axes {numbers} are not constant axes of {data.spec}.")
    if len({axis % rank for axis in numbers}) < len(numbers):
        raise PipelineError(f"the axes {numbers} are not distinct axes of {data.spec}.")
    return [axis % rank for axis in numbers]


def names_only_space(given: dict[str, Any], by_default: str = "") -> bool:
    """Whether an operator's `axis_names` are among H and W."""
    names = given.get("axis_names") or by_default
    return given.get("axes") is None and bool(names) and set(names) <= set("HW")


def spatial_names(data: Node, axes: list[int]) -> str:
    """These axes as letters if each is an image's H or W, and otherwise an empty string."""
    is_picture = data.spec.layout and data.spec.picture_layout  # boxes have two axes too, and may have no rows
    names = "".join(data.spec.layout[axis] for axis in axes) if is_picture else ""
    return "" if "C" in names else names
