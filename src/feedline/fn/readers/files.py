"""One file a sample."""

import os
from collections.abc import Sequence
from operator import index
from typing import Any

from feedline.core.errors import DataError, PipelineError
from feedline.fn.readers.order import order_options, reader
from feedline.graph.arguments import at_most_one
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node
from feedline.graph.spec import ENCODED, INT64
from feedline.sources.files import FileSource
from feedline.sources.listing import IMAGE_PATTERNS, list_files, list_folder, matcher, read_file_list

Path = str | os.PathLike[str]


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
    **order: Any,
) -> tuple[Node, Node]:
    """Give each file's bytes and label: from `file_root`'s class folders, a `file_list`, or `files` and `labels`."""
    at_most_one(file_list=file_list, files=files, file_filters=file_filters)
    at_most_one(file_list=file_list, files=files, dir_filters=dir_filters)
    if file_root is None and file_list is None and files is None:
        raise PipelineError("needs a `file_root`, a `file_list` or `files`.")
    if labels is not None and (files is None or len(files) != len(labels)):
        raise PipelineError("`labels` needs `files`, and one label for each.")
    names = [files] if isinstance(files, str | os.PathLike) else files
    numbers = [] if labels is None else [index(label) for label in labels]
    list_path = None if file_list is None else _absolute(file_list)
    root = _absolute(os.path.dirname(list_path or "") if file_root is None else file_root)
    patterns = [file_filters] if isinstance(file_filters, str) else file_filters or IMAGE_PATTERNS
    classes = [dir_filters] if isinstance(dir_filters, str) else dir_filters

    def open_source() -> FileSource:
        if list_path is not None:
            listing, nothing = read_file_list(list_path), f"{list_path} lists no files."
        elif names is not None:
            listing, nothing = list_files(names, range(len(names)) if labels is None else numbers), "`files` is empty."
        else:
            is_class = matcher(classes, case_sensitive_filter) if classes else None
            listing = list_folder(root, matcher(patterns, case_sensitive_filter), is_class)
            nothing = f"{root} has no files that match {', '.join(patterns)}. Check the path, or pass `file_filters`."
        if not len(listing):
            raise DataError(nothing)
        return FileSource(root, listing)

    contents, label = ReadOp(open_source, order_options(**order), ENCODED, INT64).outputs
    return contents, label


def _absolute(path: Path) -> str:
    """So that a later change of directory cannot change the data."""
    return os.path.join(os.getcwd(), os.path.expanduser(path))
