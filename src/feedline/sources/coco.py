"""COCO: image files, with their annotations."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.annotations.instances import Rows, runs
from feedline.annotations.masks import Masks
from feedline.annotations.motion import BoxFormat, from_corners, to_corners
from feedline.annotations.rasterizing import rasterize
from feedline.codecs.pillow import MAX_PIXELS
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, DataError, refuse
from feedline.core.ragged import Ragged, starts_of
from feedline.core.urls import StorageOptions
from feedline.sources.files import FileSource
from feedline.sources.formats.coco_json import Annotations
from feedline.sources.listing import list_files, refuse_local_names
from feedline.sources.source import fingerprint_of

_MOST_CLASS_NAMES = 1 << 20


@dataclasses.dataclass(frozen=True)
class Choices:
    """Which samples there are, and what is given of each."""

    outputs: tuple[str, ...]
    box_format: BoxFormat
    skip_empty: bool
    size_threshold: float
    include_iscrowd: bool
    avoid_class_remapping: bool
    images: Sequence[str] | None
    per_instance: bool


class CocoSource(FileSource):
    def __init__(self, root: str, annotations: Annotations, choices: Choices, options: StorageOptions | None) -> None:
        self._annotations, self._choices = annotations, choices
        self.keypoint_names = annotations.keypoint_names
        self._instances = self._kept_instances()
        self._images, self._firsts, self._counts = self._samples()
        if not len(self._images):
            raise DataError(f"{annotations.path} leaves no samples.")
        images = self._images.tolist()
        try:
            listing = list_files([annotations.names[image] for image in images], images)
        except ValueError as error:
            raise DataError(f"{annotations.path}: {error}.") from None
        refuse_local_names(listing, annotations.path, root)
        super().__init__(root, listing, options)
        ids = annotations.category_ids
        self._class_labels = ids if choices.avoid_class_remapping else np.arange(1, len(ids) + 1)
        self.categories = dict(zip(self._class_labels.tolist(), annotations.categories, strict=True))
        if 0 <= min(self.categories, default=0) <= max(self.categories, default=0) < _MOST_CLASS_NAMES:
            names = {0: "background"} | {label: str(each.get("name", "")) for label, each in self.categories.items()}
            self.class_names = [names.get(label, "") for label in range(max(names) + 1)]

    def _kept_instances(self) -> np.ndarray:
        """Grouped by image."""
        found, choices = self._annotations, self._choices
        kept = np.flatnonzero(
            (found.boxes[:, 2:] >= np.float32(choices.size_threshold)).all(axis=1)
            & (choices.include_iscrowd | ~found.crowds)
        )
        if choices.per_instance and found.keypoints is not None:
            kept = kept[np.array([_is_labelled(found.keypoints[number]) for number in kept.tolist()], np.bool_)]
        return kept[found.images[kept].argsort(kind="stable")]

    def _samples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found, choices = self._annotations, self._choices
        counts = np.bincount(found.images[self._instances], minlength=len(found.names))
        firsts = starts_of(counts)
        images = np.arange(len(counts)) if found.image_ids is None else found.image_ids.argsort()  # as in DALI
        if choices.images is not None:
            numbers = {name: number for number, name in enumerate(found.names)}
            if missing := [name for name in choices.images if name not in numbers]:
                raise DataError(f"{found.path} has no image named {missing[0]}.")
            images = np.array([numbers[name] for name in choices.images], np.int64)
        if choices.per_instance:
            each = runs(firsts[images], counts[images])
            return found.images[self._instances[each]], each, np.ones_like(each)
        images = images[counts[images] > 0] if choices.skip_empty else images
        return images, firsts[images], counts[images]

    def fingerprint(self) -> str:
        found = self._annotations
        return fingerprint_of(
            [
                super().fingerprint().encode(),
                self._counts,
                self._class_labels[found.category_numbers[self._instances]],
                found.boxes[self._instances],
            ]
        )

    def all_labels(self) -> Any:
        return None

    def is_wide(self) -> np.ndarray:
        width, height = self._annotations.sizes[self._images].T
        return width >= height

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        found, counts = self._annotations, self._counts[indices]
        instances, sizes = (
            Rows(self._instances[runs(self._firsts[indices], counts)], counts),
            found.sizes[self._images[indices]],
        )
        wrong = (sizes < 1).any(axis=1) | (sizes.prod(axis=1, dtype=np.float64) > MAX_PIXELS)
        refuse(wrong, "its annotations say that it is {}×{}", *sizes.T, remedy="Repair the annotations")
        labels = Rows(self._class_labels[found.category_numbers[instances.values]], counts)
        makers = {
            "image": lambda: records,
            "size": lambda: np.ascontiguousarray(sizes[:, ::-1]),
            "boxes": lambda: self._boxes(instances, sizes),
            "labels": labels.ragged,
            "crowd": lambda: Rows(found.crowds[instances.values], counts).ragged(),
            "image_id": lambda: found.image_ids[self._images[indices]],  # type: ignore[index]
            "masks": lambda: self._masks(instances, sizes),
            "mask": lambda: _painted(self._masks(instances, sizes).to_ragged(pool), labels.ragged()),
            "keypoints": lambda: self._keypoints(instances, sizes),
            "polygons": lambda: self._polygons(instances, sizes)[0],
            "vertices": lambda: self._polygons(instances, sizes)[1],
        }
        return tuple(makers[name]() for name in self._choices.outputs)

    def _boxes(self, instances: Rows, sizes: np.ndarray) -> Ragged:
        form, boxes = self._choices.box_format, self._annotations.boxes[instances.values]
        wrong = np.bincount(instances.owners, ~np.isfinite(boxes).all(axis=1), len(sizes))
        refuse(wrong, "one of its boxes is not four finite numbers", remedy="Repair the annotation")
        boxes = boxes if form.layout == "xywh" else from_corners(to_corners(boxes, "xywh"), form.layout)
        if form.relative:
            boxes = boxes / np.tile(sizes[instances.owners], 2).astype(np.float32)
        return Rows(boxes, instances.counts).ragged()

    def _draw(self, number: int, height: int, width: int) -> Any:
        assert self._annotations.segmentations is not None
        return rasterize(self._annotations.segmentations[number], height, width)

    def _masks(self, instances: Rows, sizes: np.ndarray) -> Masks:
        drawers = [
            [functools.partial(self._draw, number, height, width) for number in numbers.tolist()]
            for numbers, (width, height) in zip(instances.ragged(), sizes.tolist(), strict=True)
        ]
        return Masks.drawn_by(drawers, sizes)

    def _keypoints(self, instances: Rows, sizes: np.ndarray) -> Ragged:
        assert self._annotations.keypoints is not None
        points, owners = np.zeros((len(instances.values), len(self.keypoint_names), 3), np.float32), instances.owners
        for row, number in enumerate(instances.values.tolist()):
            try:
                given = np.array(self._annotations.keypoints[number] or [], np.float32).reshape(-1, 3)
                points[row, : len(given)] = given
            except (ValueError, TypeError):
                reason = f"its keypoints are not up to {len(self.keypoint_names)} triples of x, y and visibility"
                raise BadSamples({int(owners[row]): reason}, "Repair the annotation") from None
        if self._choices.box_format.relative:
            points[..., :2] /= sizes[owners, np.newaxis]
        return Rows(points, instances.counts).ragged()

    def _polygons(self, instances: Rows, sizes: np.ndarray) -> tuple[Ragged, Ragged]:
        """DALI's: rows of (instance, first vertex, end vertex), and the vertices."""
        assert self._annotations.segmentations is not None
        tables, vertices = [], []
        for row, numbers in enumerate(instances.ragged()):
            found = [(place, self._annotations.segmentations[number]) for place, number in enumerate(numbers.tolist())]
            try:
                parts = [
                    (place, np.array(part, np.float32).reshape(-1, 2))
                    for place, each in found
                    if isinstance(each, list)
                    for part in each
                ]
            except (ValueError, TypeError):
                raise BadSamples({row: "a polygon is not a list of x, y pairs"}, "Repair the annotation") from None
            ends = np.cumsum([len(part) for _, part in parts], dtype=np.int32)
            tables.append(
                np.array(
                    [(place, end - len(part), end) for (place, part), end in zip(parts, ends, strict=True)], np.int32
                ).reshape(-1, 3)
            )
            points = np.concatenate([np.zeros((0, 2), np.float32), *(part for _, part in parts)])
            vertices.append(points / sizes[row].astype(np.float32) if self._choices.box_format.relative else points)
        return Ragged.from_arrays(tables), Ragged.from_arrays(vertices)


def _painted(masks: Ragged, labels: Ragged) -> Ragged:
    """Where instances overlap, the higher label shows."""
    pictures = [np.zeros((*sample.shape[1:], 1), np.int32) for sample in masks]
    for picture, sample, own in zip(pictures, masks, labels, strict=True):
        for number in own.argsort(kind="stable"):
            np.copyto(picture[..., 0], own[number], "unsafe", sample[number].view(np.bool_))
    return Ragged.from_arrays(pictures)


def _is_labelled(keypoints: Any) -> bool:
    """What is not a list stays, to be reported with its sample."""
    return any(keypoints[2::3]) if isinstance(keypoints, list) else bool(keypoints)
