"""A pipeline's next samples as a sheet, with a row for each stage."""

import itertools
import os
from typing import Any

import numpy as np
from PIL import Image

from feedline.core.errors import PipelineError
from feedline.graph.arguments import whole_number
from feedline.graph.node import Node, nodes_in
from feedline.previewing.levels import MOST_FRAMES, Levels, frames_of, some_of
from feedline.previewing.sampling import Sampled, sample
from feedline.previewing.sheet import Cell, Row, lettering, sheet
from feedline.previewing.stages import Stage, is_readers_label, layout_of, stages_of
from feedline.previewing.tiles import tile
from feedline.runtime.assembly import Assembly
from feedline.runtime.engine import Request
from feedline.runtime.options import Options
from feedline.runtime.outputs import Outputs
from feedline.sources.source import Source

SAMPLES = 6
_MOST_SAMPLES = 64
_SOFTENING = ("mixup", "cutmix", "ricap", "one_hot")


def _name(label: int, names: list[str]) -> str:
    return (names[label] if 0 <= label < len(names) else "") or str(label)


def _label_output(outputs: Outputs, source: Source | None) -> Node | None:
    """The one that has a class number, or a share for each class."""
    if source is not None and source.categories is not None:  # its only single number is an id
        return None
    named = (
        [node for key, node in outputs.items() if key in ("label", "labels")] if isinstance(outputs, dict) else outputs
    )
    return next((node for node in named if _is_class(node) or _is_soft(node)), None)


def _is_class(node: Node) -> bool:
    return node.spec.dtype.kind in "iu" and node.spec.shape in ((), (1,)) and not node.call.name.startswith("sample.")


def _is_soft(node: Node) -> bool:
    return node.call.name in _SOFTENING and len(node.spec.shape) == 1


def _label_text(node: Node, value: np.ndarray, names: list[str]) -> str:
    if _is_class(node):
        return _name(int(np.asarray(value).item()), names)
    most = [label for label in np.argsort(-value, kind="stable")[:2].tolist() if value[label] >= 0.005]
    return ", ".join(f"{_name(label, names)} {value[label]:.0%}" for label in most)


def _names_for(labels: Node, names: list[str]) -> list[str]:
    return names if is_readers_label(labels) else []


def _tiles(stage: Stage, frames: list[np.ndarray], values: dict[str, Any], names: list[str]) -> list[Image.Image]:
    """Of one sample, whose annotations are `values`."""
    marks = {
        kind: (node.spec, values[kind] if node.frames is None else values[kind][0])
        for kind, node in stage.marks.items()
    }
    labels = []
    if "labels" in marks:
        known = _names_for(stage.marks["labels"], names)
        labels = [(label, lettering(_name(label, known))) for label in marks["labels"][1].tolist()]
    if "mask" not in marks:
        return [tile(frame, marks, labels) for frame in frames]
    spec = stage.marks["mask"].spec
    masks = itertools.cycle(some_of(frames_of(values["mask"], spec.layout or "HWC"[: len(spec.shape)])))
    return [tile(frame, marks | {"mask": (spec, next(masks)[..., 0])}, labels) for frame in frames]


def _is_sequence(node: Node) -> bool:
    return node.frames is not None or "F" in node.spec.layout


def _row(stage: Stage, sampled: Sampled, names: list[str], label: Node | None) -> Row:
    spec, layout, is_sequence = stage.picture.spec, layout_of(stage.picture.spec), _is_sequence(stage.picture)
    samples = [frames_of(picture, layout) for picture in sampled.values[stage.picture.key]]
    levels, cells = Levels(stage.picture, [frame for frames in samples for frame in some_of(frames)]), []
    for column, frames in enumerate(samples):
        sizes = [f"{frame.shape[1]}×{frame.shape[0]}" for frame in frames[:1]]
        captions = [", ".join(sizes + [f"{len(frames)} frames"] * is_sequence)]
        if stage.is_output and label is not None:
            captions.append(_label_text(label, sampled.values[label.key][column], _names_for(label, names)))
        values = {kind: sampled.values[node.key][column] for kind, node in stage.marks.items()}
        cells.append(Cell(_tiles(stage, [*map(levels.shown, some_of(frames))], values, names), captions))
    layout = layout if stage.picture.frames is None else "F" + layout
    call = stage.picture.op.call
    remarks = [f"{os.path.basename(call.file)}:{call.line}", f"{spec.dtype.name} {layout}", levels.remark]
    return Row(stage.title, [*filter(None, remarks)], cells, stage.is_output)


def _heading(index: int, source: Source | None) -> list[str]:
    if source is None:
        return [f"sample {index}"]
    labels = source.all_labels() if source.class_names else None
    return [
        os.path.basename(source.name(index)),
        *([] if labels is None else [_name(labels[index], source.class_names or [])]),
    ]


def preview(outputs: Outputs, assembly: Assembly, request: Request, options: Options, count: int | None) -> Image.Image:
    """It must be the request that the pipeline's feeder is at."""
    if not (stages := stages_of(outputs)):
        raise PipelineError("This pipeline makes no pictures to show. Decode its images, or give its arrays a layout.")
    if count is None:
        count = SAMPLES // MOST_FRAMES if any(_is_sequence(stage.picture) for stage in stages) else SAMPLES
    elif whole_number("samples", count, 1) > _MOST_SAMPLES:
        raise PipelineError(f"A sheet has room for {_MOST_SAMPLES} samples, not {count}.")
    sampled = sample(assembly, request, options, nodes_in([[stage.picture, stage.marks] for stage in stages]), count)
    source = next(iter(assembly.sources.values()), None)
    names = next((each.class_names for each in assembly.sources.values() if each.class_names), [])
    label = _label_output(outputs, source)
    headings = [_heading(index, source) for index in sampled.samples.indices.tolist()]
    return sheet(headings, [_row(stage, sampled, names, label) for stage in stages])


def save_sheet(picture: Image.Image, path: str | os.PathLike[str] | None) -> Image.Image:
    """In the format that the extension names."""
    if path is not None:
        if Image.registered_extensions().get(os.path.splitext(path)[1].lower()) not in Image.SAVE:
            raise PipelineError(f"{path} does not end as a picture's name does. Try .png or .jpg.")
        picture.save(path)
    return picture
