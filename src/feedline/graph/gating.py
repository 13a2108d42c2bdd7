"""A choice between several treatments of one picture, as all of them in turn, each for its own samples only."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.graph.node import Node
from feedline.graph.params import each
from feedline.graph.pictures import PictureOp
from feedline.graph.spec import Spec, common_shape


def _can_be_gated(op: Any) -> bool:
    if not isinstance(op, PictureOp) or op.placement is not None or op.arguments.pictures:
        return False
    if op.device != op.inputs[0].op.device:
        return False
    before, after = op.inputs[0].spec, op.outputs[0].spec
    return (before.storage, before.white, before.is_normalised) == (after.storage, after.white, after.is_normalised)


def _lineage(node: Node) -> list[Node]:
    nodes = [node]
    while _can_be_gated(nodes[-1].op):
        nodes.append(nodes[-1].op.inputs[0])
    return nodes[::-1]


def gated(which: Node, options: Sequence[Any], spec: Spec) -> Node | None:
    """Or None, if the options are not all made from one picture by operations that a sample can pass by."""
    if not all(isinstance(option, Node) for option in options):
        return None
    lineages = [_lineage(option) for option in options]
    shared = sum(len({node.key for node in nodes}) == 1 for nodes in zip(*lineages, strict=False))
    if not shared or all(len(lineage) == shared for lineage in lineages):
        return None
    picture = lineages[0][shared - 1]
    for number, lineage in enumerate(lineages):
        gate = each(Spec(np.dtype(np.bool_)), lambda values, own: values.reshape(-1) == own, which, number)
        for node in lineage[shared:]:
            assert isinstance(node.op, PictureOp)
            either = dataclasses.replace(spec, shape=common_shape([picture.spec, node.spec]), layout=node.spec.layout)
            picture = node.op.gated(picture, gate, either)
    picture.spec = spec
    return picture
