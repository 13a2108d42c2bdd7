"""One file a sample."""

import functools
import os
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from feedline.core.errors import DataError, PipelineError
from feedline.core.urls import ListedOptions, StorageOptions, Url
from feedline.fn.readers.order import order_options, reader
from feedline.fn.slicing import slice
from feedline.graph.arguments import at_most_one
from feedline.graph.examples import MOST_TRIED, spec_like
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node
from feedline.graph.spec import ENCODED, INT64
from feedline.sources.files import FileSource, read_slowly
from feedline.sources.kept_listing import kept_listing
from feedline.sources.listing import (
    IMAGE_PATTERNS,
    Listing,
    list_files,
    list_folder,
    list_tree,
    matcher,
    read_file_list,
    refuse_local_names,
)
from feedline.sources.npy import NpySource, array_in
from feedline.sources.paths import Path, absolute, join, parent

_SLICE_NAMES = {
    f"{relative}roi_{bound}": relative + bound for relative in ("", "rel_") for bound in ("start", "end", "shape")
}


class _Files:
    """The three ways to say which files."""

    def __init__(
        self,
        root: Path | None,
        file_list: Path | None,
        files: Any,
        labels: Sequence[int] | None,
        labelled: bool,
        options: StorageOptions | None,
    ) -> None:
        if root is None and file_list is None and files is None:
            raise PipelineError("needs a `file_root`, a `file_list` or `files`.")
        self._names = [files] if isinstance(files, str | os.PathLike) else files
        if labels is not None and (files is None or len(self._names) != len(labels)):
            raise PipelineError("`labels` needs `files`, and one label for each.")
        self._labels, self._labelled = None if labels is None else [index(label) for label in labels], labelled
        self._list = None if file_list is None else absolute(file_list, options)
        self.root = absolute(parent(self._list or "") if root is None else root, options)
        self.options = options if file_list is None else ListedOptions(options, self._list, self.root)

    def listing(self, list_root: Callable[[], Listing], patterns: Sequence[str]) -> Listing:
        if self._list is not None:
            listing = read_file_list(self._list, self._labelled)
            refuse_local_names(listing, self._list, self.root)
            return listing
        if self._names is not None:
            listing, nothing = list_files(self._names, self._labels or range(len(self._names))), "`files` is empty."
        else:
            listing, nothing = (
                list_root(),
                f"{self.root} has no files that match {', '.join(patterns)}. Check the path and the filter.",
            )
        if not len(listing):
            raise DataError(nothing)
        return listing


@reader
def file(
    *,
    file_root: Path | None = None,
    file_list: Path | None = None,
    files: Sequence[Path] | None = None,
    labels: Sequence[int] | None = None,
    file_filters: str | Sequence[str] | None = None,
    dir_filters: str | Sequence[str] | None = None,
    case_sensitive_filter: bool = False,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> tuple[Node, Node]:
    """Give each file's bytes and label: from `file_root`'s class folders, a `file_list`, or `files` and `labels`."""
    at_most_one(file_list=file_list, files=files, file_filters=file_filters)
    at_most_one(file_list=file_list, files=files, dir_filters=dir_filters)
    chosen = _Files(file_root, file_list, files, labels, labelled=True, options=storage_options)
    patterns = [file_filters] if isinstance(file_filters, str) else file_filters or IMAGE_PATTERNS
    classes = [dir_filters] if isinstance(dir_filters, str) else dir_filters
    is_sample, is_class = (
        matcher(patterns, case_sensitive_filter),
        matcher(classes, case_sensitive_filter) if classes else None,
    )

    def open_source(cache_dir: str | None) -> FileSource:
        is_remote = isinstance(chosen.root, Url)  # then only listing it again can tell whether it has changed
        settings = chosen.root if is_remote else os.path.realpath(chosen.root), patterns, classes, case_sensitive_filter
        list_root = functools.partial(
            kept_listing,
            None if is_remote else cache_dir,
            settings,
            lambda: list_folder(settings[0], is_sample, is_class),
        )
        return FileSource(chosen.root, chosen.listing(list_root, patterns), chosen.options)

    contents, label = ReadOp(open_source, order_options(**order), ENCODED, INT64).outputs
    return contents, label


@reader
def numpy(
    *,
    file_root: Path | None = None,
    file_list: Path | None = None,
    files: Sequence[Path] | None = None,
    file_filter: str | None = None,
    layout: str | None = None,
    shape: Sequence[int | None] | None = None,
    roi_axes: Sequence[int] | None = None,
    out_of_bounds_policy: str = "error",
    fill_value: float = 0,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> Node:
    """Give the array in each .npy file, or the part that DALI's `roi_*` arguments name.

    The files are listed and the first is read at once, to learn its dtype and rank.
    """
    at_most_one(file_list=file_list, files=files, file_filter=file_filter)
    chosen, patterns = (
        _Files(file_root, file_list, files, None, labelled=False, options=storage_options),
        [file_filter or "*.npy"],
    )
    listing = chosen.listing(lambda: list_tree(chosen.root, matcher(patterns, case_sensitive=False)), patterns)
    bounds = {own: order.pop(name) for name, own in _SLICE_NAMES.items() if name in order}
    spec = spec_like(_first_array(chosen.root, listing, chosen.options), layout, shape)
    (arrays,) = ReadOp(
        lambda _: NpySource(chosen.root, listing, spec.dtype, spec.shape, chosen.options), order_options(**order), spec
    ).outputs
    if not bounds:
        return arrays
    axes = roi_axes or range(len(spec.shape))
    return slice(arrays, axes=list(axes), out_of_bounds_policy=out_of_bounds_policy, fill_values=fill_value, **bounds)


def _first_array(root: str, listing: Listing, options: StorageOptions | None) -> Any:
    reasons = []
    for path in (join(root, listing[number], options) for number in range(min(len(listing), MOST_TRIED))):
        try:
            return array_in(read_slowly(path))
        except (OSError, ValueError) as error:
            reasons.append(f"{path}: {error}.")
    raise DataError(reasons[0])
