"""A COCO annotation file as a few arrays. Segmentations and keypoints stay JSON text until a sample needs them."""

import codecs
import functools
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

import numpy as np

from feedline.core.errors import DataError
from feedline.sources.paths import opened


@functools.cache
def _decoder(segmentations: bool, keypoints: bool) -> Any:
    try:
        import msgspec
    except ImportError:
        raise ImportError("Reading COCO annotations needs msgspec: pip install msgspec") from None
    raw = [
        (name, msgspec.Raw, msgspec.Raw(b"null"))
        for name, on in (("segmentation", segmentations), ("keypoints", keypoints))
        if on
    ]
    image = msgspec.defstruct(
        "Image", [("id", int | str), ("file_name", str), ("width", int), ("height", int)], gc=False
    )
    own: list[Any] = [
        ("image_id", int | str),
        ("category_id", int),
        ("bbox", tuple[float, float, float, float]),
        ("iscrowd", int | bool, 0),
    ]
    annotation = msgspec.defstruct("Annotation", own + raw, gc=False)
    whole: list[Any] = [
        ("images", GenericAlias(list, image)),
        ("annotations", GenericAlias(list, annotation), []),
        ("categories", list[dict[str, Any]], []),
    ]
    return msgspec.json.Decoder(msgspec.defstruct("File", whole), strict=False)


class Texts:
    """Many small JSON values in one buffer."""

    def __init__(self, values: list[Any]) -> None:
        self._ends = np.fromiter(map(len, values), np.int64, len(values)).cumsum()
        self._text = b"".join(values)

    def __getitem__(self, number: int) -> Any:
        import msgspec

        return msgspec.json.decode(self._text[self._ends[number - 1] if number else 0 : self._ends[number]])


@dataclass
class Annotations:
    path: str
    names: list[str]
    image_ids: np.ndarray | None  # None if they are not all whole numbers
    sizes: np.ndarray  # width and height
    categories: list[dict[str, Any]]
    category_ids: np.ndarray
    keypoint_names: list[str]  # the longest list that a category has
    images: np.ndarray  # this and the rest have a row for each annotation
    category_numbers: np.ndarray
    boxes: np.ndarray
    crowds: np.ndarray
    segmentations: Texts | None
    keypoints: Texts | None


def _numbered(path: str, what: str, ids: list[Any], wanted: list[Any]) -> np.ndarray:
    numbers = {value: number for number, value in enumerate(ids)}
    if len(numbers) < len(ids):
        raise DataError(
            f"{path} gives the id {next(v for n, v in enumerate(ids) if numbers[v] != n)!r} to more than one {what}."
        )
    try:
        return np.fromiter(map(numbers.__getitem__, wanted), np.int64, len(wanted))
    except KeyError as error:
        raise DataError(f"{path} has an annotation of the {what} {error}, which it does not list.") from None


def _keypoint_names(categories: list[dict[str, Any]]) -> list[Any]:
    lists = [category.get("keypoints") or [] for category in categories]
    if not all(isinstance(names, list) and all(isinstance(name, str | int) for name in names) for names in lists):
        raise ValueError("a category's keypoints are not a list of names")
    return max(lists, key=len, default=[])


def read_annotations(path: str, segmentations: bool, keypoints: bool) -> Annotations:
    decoder = _decoder(segmentations, keypoints)
    with opened(path) as stream:
        text = stream.read()
    try:
        file = decoder.decode(memoryview(text)[len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8) :])
        category_ids = np.array([int(category["id"]) for category in file.categories], np.int64)
        keypoint_names = _keypoint_names(file.categories) if keypoints else []
        sizes = np.array([(image.width, image.height) for image in file.images], np.int64).reshape(-1, 2)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise DataError(f"{path} is not COCO annotations in UTF-8 JSON: {error}") from None
    image_ids, found = [image.id for image in file.images], file.annotations
    return Annotations(
        path=path,
        names=[image.file_name for image in file.images],
        image_ids=ids if (ids := np.array(image_ids)).dtype == np.int64 else None,
        sizes=sizes,
        categories=file.categories,
        category_ids=category_ids,
        keypoint_names=keypoint_names,
        images=_numbered(path, "image", image_ids, [each.image_id for each in found]),
        category_numbers=_numbered(path, "category", category_ids.tolist(), [each.category_id for each in found]),
        boxes=np.fromiter((value for each in found for value in each.bbox), np.float32, 4 * len(found)).reshape(-1, 4),
        crowds=np.fromiter((each.iscrowd for each in found), np.bool_, len(found)),
        segmentations=Texts([each.segmentation for each in found]) if segmentations else None,
        keypoints=Texts([each.keypoints for each in found]) if keypoints else None,
    )
