"""Which of a graph's values are worth a row, and which annotations lie on each.

Only nodes that the plan already computes are chosen, so that looking at them changes no draw and fails no sample.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node, Op, nodes_in, ops_behind
from feedline.graph.params import RandomOp
from feedline.graph.pictures import LayoutOp, PictureOp
from feedline.graph.spec import Spec
from feedline.runtime.outputs import Outputs

Marks = dict[str, Node]
"""By kind: "boxes", "keypoints", "masks", "mask", and the instances' "labels"."""

_RENUMBERING = ("arithmetic", "lookup_table", "python_function")


@dataclasses.dataclass(frozen=True)
class Stage:
    title: str
    picture: Node
    marks: Marks
    is_output: bool = False


def layout_of(spec: Spec) -> str:
    """Of a picture or a sequence of them; otherwise empty. A table of numbers is not taken for a picture."""
    if spec.dtype.kind in "OUS" or spec.boxes or spec.keypoints or spec.instance_masks:
        return ""
    if spec.layout:
        return spec.layout if {*"HW"} <= {*spec.layout} <= {*"FHWC"} else ""
    if len(spec.shape) == 3 and spec.shape[2] in (1, 3, 4):
        return "HWC" if spec.levels or spec.span or spec.shape[2] != 4 else ""
    return "HW" if len(spec.shape) == 2 and spec.levels else ""


def is_mask(node: Node) -> bool:
    """Also after indexing or renumbering, which its spec does not follow."""
    extents = dict(zip(node.spec.layout or "HWC", node.spec.shape, strict=False))
    is_flat = len(node.spec.shape) > 1 and {*"HW"} <= {*extents} and extents.get("C", 1) == 1
    return node.spec.is_mask or (
        is_flat and node.spec.dtype.kind in "iub" and any(each.spec.is_mask for each in _lineage(node))
    )


def _kind(node: Node) -> str | None:
    spec = node.spec
    kinds = {"boxes": spec.boxes, "keypoints": spec.keypoints, "masks": spec.instance_masks, "mask": is_mask(node)}
    return next((kind for kind, holds in kinds.items() if holds), None)


def _is_image(node: Node) -> bool:
    return bool(layout_of(node.spec)) and not is_mask(node)


def _lineage(node: Node) -> Iterator[Node]:
    """It, and each first input behind it."""
    yield node
    while node.op.inputs:
        yield (node := node.op.inputs[0])


def is_readers_label(node: Node) -> bool:
    """Whether the reader's class names still hold for it."""
    *_, first = lineage = list(_lineage(node))
    return isinstance(first.op, ReadOp) and not any(each.call.name in _RENUMBERING for each in lineage)


def _keeps_places(op: Op) -> bool:
    return isinstance(op, LayoutOp) or (isinstance(op, PictureOp) and not op.moves)


def _frame(picture: Node) -> Node:
    """The picture that was last moved: all that are recoloured from it share its annotations."""
    return next(node for node in _lineage(picture) if not _keeps_places(node.op))


def _draws_behind(nodes: Iterable[Node]) -> set[float]:
    return {op.serial for op in ops_behind(nodes) if isinstance(op, RandomOp) and op.is_random}


def _moving_draws(picture: Node) -> set[float]:
    movers = [node.op for node in _lineage(picture) if isinstance(node.op, PictureOp) and node.op.moves]
    own = {op.serial for op in movers if op.is_random}
    return own | _draws_behind(node for op in movers for node in op.inputs[1:])


def _are_labels(node: Node) -> bool:
    return node.spec.dtype.kind in "iu" and node.spec.shape == (None,) and not node.spec.encoded


class _Graph:
    def __init__(self, outputs: Outputs) -> None:
        self._ops = ops_behind(nodes_in(outputs))
        self._computed = set(self._ops)
        handed_on = [node for op in self._ops for node in op.inputs if node.op.call is not op.call]
        places = {op: place for place, op in enumerate(self._ops)}
        self.results = sorted(
            {node.key: node for node in [*handed_on, *nodes_in(outputs)]}.values(), key=lambda node: places[node.op]
        )
        """Of whole calls, in order."""
        self._declared: dict[int, Marks] = {}
        for call in dict.fromkeys(op.call for op in self._ops):
            samples: list[Any] = [
                value for value in call.arguments.values() if isinstance(value, Mapping) and "image" in value
            ]
            if samples and len(samples[0]) == len(call.outputs):
                samples.append(dict(zip(samples[0], call.outputs, strict=True)))
            for sample in samples or [call.outputs]:
                self._declare(sample)

    def marks_in(self, group: Any) -> Marks:
        nodes = [node for node in nodes_in(group) if node.op in self._computed]
        marks = {kind: node for node in reversed(nodes) if (kind := _kind(node))}
        named = [group["labels"]] if isinstance(group, Mapping) and "labels" in group else []
        labels = [node for node in [*named, *nodes] if node.op in self._computed and _are_labels(node)]
        return marks | ({"labels": labels[0]} if labels and marks else {})

    def _declare(self, sample: Any) -> None:
        """What the user has put beside an image lies on it."""
        for image in filter(_is_image, nodes_in(sample)):
            if marks := self.marks_in(sample):
                self._declared.setdefault(_frame(image).key, marks)

    def _loose(self, frame: Node) -> Marks:
        """DALI's way: annotations that have taken the same draws as the picture. Pixels hold only until it moves."""
        has_moved, draws = (
            any(isinstance(node.op, PictureOp) and node.op.moves for node in _lineage(frame)),
            _moving_draws(frame),
        )
        marks: Marks = {}
        for node in self.results:
            form, kind = node.spec.boxes or node.spec.keypoints, _kind(node)
            if (
                kind
                and kind not in marks
                and (not has_moved or (form and form.relative))
                and _draws_behind([node]) == draws
            ):
                beside = (self.marks_in(earlier.call.outputs) for earlier in _lineage(node))
                marks = (
                    next(({"labels": each["labels"]} for each in beside if "labels" in each), {}) | marks | {kind: node}
                )
        return marks

    def marks_on(self, picture: Node) -> Marks:
        frame = _frame(picture)
        if frame.key in self._declared:
            return self._declared[frame.key]
        is_traceable = isinstance(frame.op, PictureOp) or not any(map(_is_image, list(_lineage(frame))[1:]))
        return self._loose(frame) if is_traceable and not is_mask(frame) else {}


def _only_rearranges(node: Node) -> bool:
    own = [each for each in _lineage(node) if each.op.call is node.op.call]
    return all(isinstance(each.op, LayoutOp) for each in own)


def stages_of(outputs: Outputs) -> list[Stage]:
    """A row for each call that makes a picture. Those of the outputs come last."""
    graph = _Graph(outputs)
    pictures = [*filter(_is_image, graph.results)] or [node for node in graph.results if layout_of(node.spec)]
    frames = {node.pictures.key for node in pictures if node.pictures is not None}
    pictures = [node for node in pictures if node.key not in frames]  # their sequences have rows
    named = outputs if isinstance(outputs, dict) else dict(enumerate(outputs))
    last = {name: node for name, node in named.items() if any(node.key == each.key for each in pictures)}
    earlier = [
        node for node in pictures if all(node.key != each.key for each in last.values()) and not _only_rearranges(node)
    ]
    yielded = graph.marks_in(outputs)
    return [
        *(Stage(node.op.call.name, node, graph.marks_on(node)) for node in earlier),
        *(
            Stage(
                f"{node.call.name}\noutput {name!r}",
                node,
                graph.marks_on(node) | (yielded if len(last) == 1 else {}),
                True,
            )
            for name, node in last.items()
        ),
    ]
