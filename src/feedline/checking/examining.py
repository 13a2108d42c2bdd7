"""Read and decode a run of samples as a pipeline would, and say what came of each."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline import fn
from feedline.backends.executor import Execution
from feedline.backends.resources import Resources
from feedline.checking.boxes import box_findings
from feedline.checking.datasets import Dataset
from feedline.checking.oddities import UNKNOWN, Description, describe_all, format_named
from feedline.checking.report import Fault, Kind, Note
from feedline.codecs.images import EncodedImages
from feedline.codecs.video.index import VideoIndex
from feedline.codecs.video.seeking import frames_at
from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples
from feedline.core.ragged import Ragged, packed
from feedline.core.tasks import Steps
from feedline.graph.node import Node, Op
from feedline.graph.params import lazily
from feedline.graph.spec import PLACEMENT
from feedline.order.schedule import Samples
from feedline.plan.planner import Plan
from feedline.sources.files import FileSource
from feedline.sources.source import Source
from feedline.sources.videos import VideoSource, for_each_video

_THUMBNAIL = 16
"""Shrinking to this takes every pixel through the decoder, yet keeps none of them."""
_USUAL_VIDEO_BYTES = 1 << 20
_TURNS = {
    2: "mirrored",
    3: "turned 180°",
    4: "upside down",
    5: "transposed",
    6: "turned 90° right",
    7: "transversed",
    8: "turned 90° left",
}


@dataclass
class Outcome:
    found: list[tuple[int, Kind, str]] = field(default_factory=list)
    """A sample's index, a kind and a detail."""
    formats: collections.Counter[str] = field(default_factory=collections.Counter)
    labels: collections.Counter[int] = field(default_factory=collections.Counter)
    sizes: np.ndarray | None = None
    bytes_read: int = 0


@dataclass
class _Headers:
    images: EncodedImages
    descriptions: list[Description]
    orientations: np.ndarray
    """As the files state them."""


def _read_headers(_: Any, files: Blobs) -> tuple[_Headers]:
    images = EncodedImages(files, "colour", deep=False, upright=True)
    return (_Headers(images, [*describe_all(images)], images.headers["orientation"].copy()),)


def _agreed(_: Any, headers: tuple[_Headers], stated: np.ndarray) -> tuple[_Headers]:
    headers[0].images.agree_with(stated)
    return headers


def _decode_videos(_: Any, places: Any) -> Steps[tuple[VideoIndex, ...]]:
    def decode(row: int) -> VideoIndex:
        video = places[row][0].video
        collections.deque(frames_at(video, np.arange(len(video.table))), maxlen=0)
        return video.table

    return for_each_video(len(places), decode)


def _count_bytes(_: Any, batch: Any) -> tuple[int]:
    return (int(batch.sizes.sum()) if isinstance(batch, Blobs) else packed(batch).values.nbytes,)


class Examiner:
    def __init__(self, dataset: Dataset, source: Source) -> None:
        """Within a call, as operations are made."""
        self._dataset, self._source, images = dataset, source, dataset.images
        self._faults: dict[Op, Fault] = {dataset.read_op: Fault.UNREADABLE}
        """By the operation that finds them. Any other's is a failure to decode."""
        nodes: dict[str, Node | None] = {"bytes": lazily(PLACEMENT, _count_bytes, images)}
        if isinstance(source, VideoSource):
            nodes = {"videos": lazily(PLACEMENT, _decode_videos, images)}
        elif dataset.has_images and images.spec.encoded:
            nodes["headers"] = headers = lazily(PLACEMENT, _read_headers, images)
            if images.stated_size is not None:
                nodes["headers"] = self._blamed(
                    lazily(PLACEMENT, _agreed, headers, images.stated_size), Fault.WRONG_SIZE
                )
            sample = {"image": fn.decoders.image(images)} | (
                {"masks": dataset.masks} if dataset.masks is not None else {}
            )
            small: Any = fn.resize(sample, size=_THUMBNAIL)
            nodes["pixels"] = small["image"]
            if dataset.masks is not None:
                drawn = lazily(PLACEMENT, lambda context, masks: (masks.to_ragged(context.pool),), small["masks"])
                nodes["masks"] = self._blamed(drawn, Fault.BAD_MASK)
        elif dataset.has_images:
            nodes["pixels"] = images
        if dataset.boxes is not None:
            self._faults.setdefault(dataset.boxes.op, Fault.BAD_BOX)
        nodes |= {"labels": dataset.labels, "boxes": dataset.boxes} | dict(
            zip(("height", "width"), dataset.recorded_size, strict=False)
        )
        self._outputs = {name: node for name, node in nodes.items() if node is not None}
        self.plan, sources = Plan(self._outputs, fuse=True), {dataset.read_op: source}
        self._resources = Resources.bare(self.plan, sources)

    def _blamed(self, node: Node, fault: Fault) -> Node:
        self._faults[node.op] = fault
        return node

    def _fault(self, op: Op, reason: str) -> Fault:
        is_refused_box = op is self._dataset.read_op and reason.startswith("one of its boxes")
        return Fault.BAD_BOX if is_refused_box else self._faults.get(op, Fault.UNDECODABLE)

    def examine(self, indices: np.ndarray) -> Steps[Outcome]:
        outcome = Outcome()
        while len(indices):
            execution = Execution(
                self._resources, Samples(0, indices, indices, np.zeros(len(indices), np.bool_)), 0, {}
            )
            try:
                batch = dict(zip(self._outputs, (yield from execution.run()), strict=True))
            except BadSamples as bad:
                outcome.found += [
                    (int(indices[row]), self._fault(execution.op, reason), reason)
                    for row, reason in bad.reasons.items()
                ]
                indices = np.delete(indices, list(bad.reasons))
            else:
                outcome.found += [(int(indices[row]), *rest) for row, *rest in self._look_at(batch, indices, outcome)]  # type: ignore[misc]
                break
        outcome.found.sort(key=lambda found: found[0])
        return outcome

    def _look_at(self, batch: dict[str, Any], indices: np.ndarray, outcome: Outcome) -> Iterator[tuple[int, Kind, str]]:
        (outcome.bytes_read,) = batch.get("bytes", [_USUAL_VIDEO_BYTES * len(indices)])
        if "videos" in batch:
            outcome.sizes = np.array([(table.width, table.height) for table in batch["videos"]])
            outcome.formats["video"] = len(indices)
            turns = (table.orientation for table in batch["videos"])
            yield from ((row, Note.ROTATED, _TURNS[turn]) for row, turn in enumerate(turns) if turn > 1)
        elif "headers" in batch:
            (headers,) = batch["headers"]
            outcome.sizes = sizes = headers.images.upright_sizes()[::-1].T.astype(np.int64)
            outcome.formats.update(each.format for each in headers.descriptions)
            yield from self._oddities(headers, indices)
        elif "pixels" in batch:
            outcome.sizes = sizes = packed(batch["pixels"]).shapes[:, 1::-1]
            outcome.formats["raw"] = len(indices)
        if "height" in batch:
            for row, (*size, width, height) in enumerate(
                zip(*sizes.T.tolist(), batch["width"], batch["height"], strict=True)
            ):
                if len(stated := [*width[:1], *height[:1]]) == 2 and stated != size:
                    yield row, Note.SIZE_MISSTATED, "it is {}×{}, not {}×{}".format(*size, *stated)
        labels = batch.get("labels")
        if labels is not None:
            values = packed(labels).values
            outcome.labels.update(
                values[(values >= 0) & (values < 2**62) & (values == np.rint(values))].astype(np.int64).tolist()
            )
            is_bare = labels.shapes[:, 0] == 0 if isinstance(labels, Ragged) else labels < 0
            yield from ((row, Note.NO_LABEL, "") for row in np.flatnonzero(is_bare).tolist() if "boxes" not in batch)
        if "boxes" in batch:
            yield from box_findings(batch["boxes"], labels, self._dataset.box_layout, sizes)

    def _oddities(self, headers: _Headers, indices: np.ndarray) -> Iterator[tuple[int, Kind, str]]:
        are_files, applied = isinstance(self._source, FileSource), headers.images.headers["orientation"]
        for row in np.flatnonzero(headers.orientations > 1).tolist():
            yield row, Note.ROTATED if applied[row] > 1 else Note.ANNOTATED_AS_STORED, _TURNS[headers.orientations[row]]
        for row, (index, (found, notes)) in enumerate(zip(indices.tolist(), headers.descriptions, strict=True)):
            yield from ((row, note, "") for note in notes)
            if are_files and format_named(self._source.name(index)) not in (None, found) and found != UNKNOWN.format:
                yield row, Note.WRONG_EXTENSION, f"it is {found}"
