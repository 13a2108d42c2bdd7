"""Files."""

import functools
import os

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples, PipelineError, refuse
from feedline.core.ragged import Batch
from feedline.core.tasks import Steps
from feedline.core.urls import StorageOptions
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide
from feedline.graph.spec import ENCODED, TEXT
from feedline.graph.tracing import operator
from feedline.sources.files import FileReader
from feedline.sources.paths import join


@functools.partial(operator, hints=["dont_use_mmap", "use_o_direct"], name="io.file.read")
def read(paths: Node, *, storage_options: StorageOptions | None = None) -> Node:
    """The bytes of the file or URL that each sample names, as text or as bytes."""
    if not isinstance(paths, Node) or (
        paths.spec != TEXT and (paths.spec.dtype, len(paths.spec.shape)) != (np.uint8, 1)
    ):
        raise PipelineError(f"needs a node with one path a sample, not {paths!r}.")
    reader = FileReader(os.getcwd())

    def read_all(context: Context, batch: Batch) -> Steps[Blobs]:
        names = [os.fsencode(path) if isinstance(path, str) else path.tobytes().rstrip(b"\0") for path in batch]
        refuse([b"\0" in name for name in names], "its path has a NUL in it", remedy="Correct the path")
        places = [join("", os.fsdecode(name), storage_options) for name in names] if b"://" in b"".join(names) else None
        try:
            if places:
                return (yield from reader.read_anywhere(places, np.zeros(len(places), np.int64), context.pool))
            texts = Blobs.of_bytes([name + b"\0" for name in names])
            return (yield from reader.read(texts.addresses, context.pool))
        except BadSamples as bad:
            raise BadSamples(
                {row: f"{why} ({os.fsdecode((places or names)[row])})" for row, why in bad.reasons.items()}, bad.remedy
            ) from None

    return batch_wide(ENCODED, read_all, paths)
