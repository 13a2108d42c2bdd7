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


def _lineages(options: Sequence[Node]) -> list[list[Node]] | None:
    """From the last picture that all are made from, to each. A node's key is above those of its inputs."""
    lineages = [[option] for option in options]
    while len(keys := {lineage[-1].key for lineage in lineages}) > 1:
        oldest = min(keys)
        for lineage in lineages:
            while lineage[-1].key > oldest:
                if not _can_be_gated(lineage[-1].op):
                    return None
                lineage.append(lineage[-1].op.inputs[0])
    return [lineage[::-1] for lineage in lineages]


def gated(which: Node, options: Sequence[Any], spec: Spec) -> Node | None:
    """Or None, if the options are not all made from one picture by operations that a sample can pass by."""
    if not all(isinstance(option, Node) for option in options):
        return None
    lineages = _lineages(options)
    if lineages is None or all(len(lineage) == 1 for lineage in lineages):
        return None
    picture = lineages[0][0]
    for number, lineage in enumerate(lineages):
        gate = each(Spec(np.dtype(np.bool_)), lambda values, own: values.reshape(-1) == own, which, number)
        for node in lineage[1:]:
            assert isinstance(node.op, PictureOp)
            either = dataclasses.replace(spec, shape=common_shape([picture.spec, node.spec]), layout=node.spec.layout)
            picture = node.op.gated(picture, gate, either)
    picture.spec = spec
    return picture
