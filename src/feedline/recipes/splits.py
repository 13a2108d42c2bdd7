"""Find the training or validation part of a data set that is laid out like ImageNet."""

import logging
import os
import re
from typing import NamedTuple

from feedline.core.errors import DataError
from feedline.sources.listing import folders_in
from feedline.sources.paths import Paths, absolute, as_list, is_folder, join, names_in

_TRAINING, _VALIDATION = ("train",), ("val", "validation")
_RECORD_FILE = re.compile(r"(?P<split>train|val|validation)-\d+-of-(?P<total>\d+)(\.tfrecords?)?(\.gz)?")
_log = logging.getLogger("feedline")


class Split(NamedTuple):
    """One or the other."""

    class_root: str | None = None
    records: list[str] | None = None


def find_split(root: Paths, train: bool, num_classes: int) -> Split:
    """`root` is the whole data set's folder, one split's, or TFRecord files."""
    if not isinstance(root, str | os.PathLike) or not is_folder(absolute(root)):
        return Split(records=as_list(root))
    root, names = absolute(root), _TRAINING if train else _VALIDATION
    if records := _record_files(root, names):
        return Split(records=records)
    folder = _inner(root, names) if _holds_splits(root) else root
    if folder is None:
        raise DataError(f"{root} has no {' or '.join(names)}, as a folder or as TFRecord files. Check `train`.")
    if records := _record_files(folder, names):
        return Split(records=records)
    _check_classes(folder, None if train or folder == root else _inner(root, _TRAINING), num_classes)
    return Split(class_root=folder)


def _inner(root: str, names: tuple[str, ...]) -> str | None:
    return next(filter(is_folder, (join(root, name) for name in names)), None)


def _record_names(folder: str) -> list[re.Match[str]]:
    return sorted(filter(None, map(_RECORD_FILE.fullmatch, names_in(folder))), key=lambda name: name[0])


def _record_files(folder: str, names: tuple[str, ...]) -> list[str]:
    found = [name for name in _record_names(folder) if name["split"] in names]
    if found and len(found) != int(found[0]["total"]):
        _log.warning("%s has %d files like %s, not as many as their names say.", folder, len(found), found[0][0])
    return [join(folder, name[0]) for name in found]


def _holds_splits(root: str) -> bool:
    """A class may be called "train" too, but then it holds only images, and has other classes beside it."""
    folders = set(folders_in(root))
    splits = [join(root, name) for name in folders & {*_TRAINING, *_VALIDATION}]
    if _record_names(root) or any(folders_in(split) or _record_names(split) for split in splits):
        return True
    return bool(splits) and folders <= {*_TRAINING, *_VALIDATION, "test"}


def _check_classes(folder: str, training: str | None, num_classes: int) -> None:
    """A label is a place in the list of class folders, so one that is missing shifts all those after it."""
    if not (classes := set(folders_in(folder))):  # ImageNet's validation archive unpacks like this
        raise DataError(
            f"{folder} has no class folders. Sort its images into them, or pass a `file_list` with their labels. "
            "Give TFRecord files that are not named like train-00000-of-01024 as a glob."
        )
    if training and (trained := set(folders_in(training))) and trained != classes:
        raise DataError(
            f"Only one of {training} and {folder} has the class {min(trained ^ classes)!r}, so their labels would "
            "differ. Give both the same class folders, even empty ones."
        )
    if len(classes) != num_classes:
        _log.warning(
            "%s has %d class folders, not %d, and they are numbered in sorted order. If that is meant, pass "
            "`num_classes`; for a pretrained model's labels, pass a `file_list`.",
            *(folder, len(classes), num_classes),
        )
