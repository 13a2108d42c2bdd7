"""A graph made again with other arguments for some of its calls, so that the user's own stays as it was."""

from collections.abc import Mapping
from typing import Any

from feedline.graph.node import Call, Node, calls_behind, nodes_in, replay


def rebuilt(outputs: Any, changes: Mapping[Call, Mapping[str, Any]]) -> Any:
    made: dict[Call, Call] = {}

    def swapped(value: Any) -> Any:
        if isinstance(value, Node):
            return made[value.call].outputs[value.place]
        if not nodes_in(value):
            return value
        if isinstance(value, dict):
            return {key: swapped(part) for key, part in value.items()}
        return (list if isinstance(value, list) else tuple)(map(swapped, value))

    for call in calls_behind(nodes_in(outputs)):
        made[call] = replay(call.name, {**swapped(call.arguments), **changes.get(call, {})}, call.file, call.line)
    return swapped(outputs)
