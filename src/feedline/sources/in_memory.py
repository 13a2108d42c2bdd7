"""Sources that the user holds: arrays, and objects with `__len__` and `__getitem__`."""

import contextlib
import os
import threading
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from feedline.core.buffers import BufferPool
from feedline.core.collate import Shape, as_array, collate
from feedline.core.errors import BadSamples
from feedline.core.tasks import Steps, for_each
from feedline.core.urls import shown
from feedline.sources.source import Source, fingerprint_of

Form = tuple[np.dtype, Shape]
_HASHED_WHOLE, _HASHED_ROWS = 1 << 24, 256


class ArraySource(Source):
    def __init__(self, columns: list[Any], forms: list[Form]) -> None:
        """A column is an array, or a list of samples."""
        self._columns, self._forms = columns, forms

    def __len__(self) -> int:
        return len(self._columns[0])

    def fingerprint(self) -> str:
        return fingerprint_of(part for column in self._columns for part in _telling_bytes(column))

    def name(self, index: int) -> str:
        path = next(
            (
                column[index]
                for column, form in zip(self._columns, self._forms, strict=True)
                if form == (np.dtype(str), ())
            ),
            None,
        )
        return f"sample {index}" if path is None else shown(str(path))

    def all_labels(self) -> np.ndarray | None:
        whole = [
            column
            for column in self._columns
            if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iu"
        ]
        return whole[0] if len(whole) == 1 else None

    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        yield from ()  # copying rows is too quick to share out
        return tuple(
            _rows(column, form, indices, pool) for column, form in zip(self._columns, self._forms, strict=True)
        )


def _rows(column: Any, form: Form, indices: np.ndarray, pool: BufferPool) -> Any:
    if not isinstance(column, np.ndarray):
        return collate([column[index] for index in indices.tolist()], *form)
    if column.flags.c_contiguous and column.dtype == form[0]:  # `take` would first copy any other whole
        return column.take(indices, 0, pool.take((len(indices), *column.shape[1:]), column.dtype), "clip")
    return np.ascontiguousarray(column[indices], column.dtype.newbyteorder("="))


def _telling_bytes(column: Any) -> Iterator[bytes]:
    """All of a small column, and rows spread over a large one."""
    yield str(len(column)).encode()
    if isinstance(column, np.ndarray) and column.nbytes <= _HASHED_WHOLE:
        yield column.tobytes()
    elif isinstance(column[0], str):
        yield from (str(text).encode(errors="surrogatepass") + b"\0" for text in column)
    else:
        yield from (
            as_array(column[index]).tobytes() for index in range(0, len(column), len(column) // _HASHED_ROWS + 1)
        )


def parts_of(item: Any) -> dict[Any, Any]:
    """An item's values by name or by place."""
    if isinstance(item, Mapping) and not _is_stored_file(item):
        return dict(item)
    return dict(enumerate(item)) if isinstance(item, tuple | list) else {None: item}


def _is_stored_file(value: Any) -> bool:
    """As Hugging Face gives an image that it has been told not to decode."""
    return isinstance(value, Mapping) and set(value) == {"bytes", "path"}


def plain_value(value: Any, image_mode: str | None) -> Any:
    if _is_stored_file(value):
        if value["bytes"] is None:
            with open(value["path"], "rb") as file:
                return file.read()
        return value["bytes"]
    if not isinstance(value, Image.Image):
        return value
    return np.atleast_3d(np.asarray(value if image_mode in (None, value.mode) else value.convert(image_mode)))


class DatasetSource(Source):
    def __init__(
        self, dataset: Any, keys: Sequence[Any], forms: list[Form], image_modes: list[str | None], parallel: bool
    ) -> None:
        self._dataset, self._keys, self._forms, self._image_modes = dataset, keys, forms, image_modes
        self._size, self._is_parallel = len(dataset), parallel
        self._turns: dict[int, threading.Lock] = {}  # by process, since a fork may copy one that is held
        classes = getattr(dataset, "classes", None)
        self.class_names = [str(name) for name in classes] if isinstance(classes, list | tuple) else None

    def __len__(self) -> int:
        return self._size

    def fingerprint(self) -> str:
        """Items may be drawn at random, so only what the object says of itself can be used."""
        labels = self.all_labels()
        stated = type(self._dataset).__name__, self._size, getattr(self._dataset, "_fingerprint", None)
        return fingerprint_of([ascii(stated).encode(), b"" if labels is None else labels.tobytes()])

    def name(self, index: int) -> str:
        return f"{type(self._dataset).__name__}[{index}]"

    def all_labels(self) -> np.ndarray | None:
        with contextlib.suppress(ValueError, TypeError):
            targets = np.asarray(getattr(self._dataset, "targets", None))  # torchvision's name for them
            return targets if targets.shape == (self._size,) and targets.dtype.kind in "iu" else None
        return None

    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        items: list[Any] = [None] * len(indices)
        reasons = {}
        turn = contextlib.nullcontext() if self._is_parallel else self._turns.setdefault(os.getpid(), threading.Lock())

        def get(row: int) -> None:
            try:
                with turn:
                    parts = parts_of(self._dataset[int(indices[row])])
                items[row] = [
                    plain_value(parts[key], mode) for key, mode in zip(self._keys, self._image_modes, strict=True)
                ]
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                reasons[row] = f"getting it raised {error!r} at {place.filename}:{place.lineno}"

        yield for_each(len(indices), get)
        if reasons:
            raise BadSamples(reasons, "Repair the data set")
        return tuple(collate(column, *form) for column, form in zip(zip(*items, strict=True), self._forms, strict=True))
