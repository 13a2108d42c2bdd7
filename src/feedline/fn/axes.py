"""Naming the axes of a sample."""

from collections.abc import Sequence

from feedline.core.errors import PipelineError
from feedline.graph.node import Node


def require_node(data: object) -> None:
    if not isinstance(data, Node):
        raise PipelineError(f"needs a node as its input, not {type(data).__name__}.")


def chosen_axes(data: Node, axes: int | Sequence[int] | None, axis_names: str | None) -> list[int]:
    """By number or by letter of the layout; all of them if neither is given."""
    require_node(data)
    rank, layout = len(data.spec.shape), data.spec.layout or data.spec.picture_layout
    if axes is not None and axis_names:
        raise PipelineError("`axes` and `axis_names` cannot be given together.")
    if axis_names and not set(axis_names) <= set(layout):
        raise PipelineError(f"`axis_names` is {axis_names!r}, but the input is {data.spec}.")
    numbers = [layout.index(name) for name in axis_names] if axis_names else [axes] if isinstance(axes, int) else axes
    numbers = list(range(rank) if numbers is None or not len(numbers) else numbers)
    if not all(-rank <= axis < rank for axis in numbers) or len({axis % rank for axis in numbers}) < len(numbers):
        raise PipelineError(f"the axes {numbers} are not distinct axes of {data.spec}.")
    return [int(axis) % rank for axis in numbers]


def spatial_names(data: Node, axes: list[int]) -> str:
    """These axes as letters if each is an image's H or W, and otherwise an empty string."""
    names = "".join(data.spec.picture_layout[axis] for axis in axes) if data.spec.picture_layout else ""
    return "" if "C" in names else names
