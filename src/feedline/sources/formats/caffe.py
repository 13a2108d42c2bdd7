"""The protobuf records of Caffe (`Datum`, and SSD's `AnnotatedDatum`) and of Caffe2 (`TensorProtos`)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.errors import refuse
from feedline.core.ragged import Ragged
from feedline.sources.formats.labels import is_not_whole
from feedline.sources.formats.protobuf import Messages

SINGLE_LABEL, MULTI_LABEL_SPARSE, MULTI_LABEL_DENSE, MULTI_LABEL_WEIGHTED_SPARSE, EMBEDDING_LABEL = range(5)

_REPAIR = "Repair the database"


@dataclass(frozen=True)
class Pictures:
    """A record's bytes are raw pixels if there are just as many as its stated shape has."""

    data: Blobs
    shapes: np.ndarray
    channel_axis: int

    def raw_channels(self) -> np.ndarray:
        """0 for an encoded picture."""
        refuse(self.data.sizes == 0, "it has no picture of bytes", remedy=_REPAIR)
        is_raw = (self.shapes > 0).all(axis=1) & (self.shapes.prod(axis=1, dtype=np.float64) == self.data.sizes)
        return self.shapes[:, self.channel_axis] * is_raw

    def output(self, raw_channels: int, is_bgr: bool) -> Blobs | Ragged:
        found = self.raw_channels()
        if not raw_channels:
            return self.data
        refuse(
            found != raw_channels,
            f"it is not raw pixels of {raw_channels} channel(s), as the first record is",
            remedy=_REPAIR,
        )
        stored = Ragged(self.data.to_ragged().values, self.shapes)
        return (
            Ragged.from_arrays([np.flip(sample, self.channel_axis) for sample in stored])
            if is_bgr and raw_channels == 3
            else stored
        )


def _ragged(values: np.ndarray, rows: np.ndarray, count: int) -> Ragged:
    shapes = np.tile(values.shape, (count, 1))
    shapes[:, 0] = np.bincount(rows, minlength=count)
    return Ragged(values.reshape(-1), shapes)


class Datums:
    def __init__(self, records: Blobs) -> None:
        self._records = outer = Messages.of(records)
        # Field 1 is a Datum's number of channels, but an AnnotatedDatum's Datum.
        self._datums, self._is_annotated = (
            Messages.of(outer.blobs.part(0, records.sizes)),
            np.zeros(len(records), np.bool_),
        )
        inner, rows = outer.every(1)
        self._datums.blobs.assign(rows, inner.blobs)
        self._is_annotated[rows] = True

    def pictures(self) -> Pictures:
        datums = self._datums
        shapes = (
            np.stack([datums.number(field) for field in (1, 2, 3)], axis=1) * (datums.number(7) == 0)[:, np.newaxis]
        )
        return Pictures(datums.one(4).blobs, shapes, channel_axis=0)

    def labels(self) -> np.ndarray:
        refuse(self._is_annotated, "it has boxes rather than one label", remedy="Pass bbox=True")
        return self._datums.number(5)

    def objects(self) -> tuple[Ragged, Ragged]:
        """Labels and boxes."""
        refuse(~self._is_annotated, "it is a plain Datum, without boxes", remedy="Leave `bbox` out")
        groups = self._records.every(3)[0]
        annotations, group = groups.every(2)
        boxes = annotations.one(2)
        labels = boxes.number(5, default=groups.number(1)[group])
        corners = np.stack([boxes.number(field, dtype=np.float32) for field in (1, 2, 3, 4)], axis=1)
        return _ragged(labels, boxes.rows, len(self._records)), _ragged(corners, boxes.rows, len(self._records))


class Tensors:
    def __init__(self, records: Blobs) -> None:
        self._records = Messages.of(records)
        self._tensors, self._rows = self._records.every(1)
        self._places = np.arange(len(self._rows)) - self._rows.searchsorted(self._rows)

    def _at(self, place: int) -> Messages:
        chosen = self._places == place
        missing = np.bincount(self._rows[chosen], minlength=len(self._records)) == 0
        refuse(missing, f"it has fewer than {place + 1} tensor(s)", remedy="Correct the reader's arguments")
        return self._tensors[chosen]

    def pictures(self) -> Pictures:
        tensors = self._at(0)
        (strings, string_rows), (dims, rows) = tensors.every(6), tensors.numbers(1)
        data, shapes = tensors.one(5).blobs, np.ones((len(tensors), 3), np.int64)
        data.assign(string_rows, strings.blobs)
        axes = np.arange(len(rows)) - rows.searchsorted(rows)
        shapes[rows[axes < 3], axes[axes < 3]] = dims[axes < 3]
        shapes[np.bincount(rows, minlength=len(tensors)) < 2], shapes[string_rows] = 0, 0
        return Pictures(data, shapes, channel_axis=2)

    def holds_floats(self, place: int) -> bool:
        return len(self._at(place).numbers(3, np.float32)[0]) > 0

    def values(self, place: int, dtype: Any, or_dims: bool = False) -> Ragged:
        """From whichever field has them: float_data, int32_data or int64_data; or, as rocAL writes boxes, dims."""
        tensors = self._at(place)
        found = [tensors.numbers(3, np.float32), tensors.numbers(4), tensors.numbers(10)]
        if or_dims:
            dims, rows = tensors.numbers(1)
            alone = ~np.isin(rows, np.concatenate([holders for _, holders in found]))
            found.append((dims[alone], rows[alone]) if len(rows) else (dims, rows))
        if dtype == np.int64:
            refuse(
                np.bincount(found[0][1], is_not_whole(found[0][0]), len(tensors)),
                "its label is not a whole number",
                remedy="Pass `label_type`",
            )
        values, rows = (
            np.concatenate([part.astype(dtype) for part, _ in found]),
            np.concatenate([part for _, part in found]),
        )
        return _ragged(values[rows.argsort(kind="stable")], rows, len(tensors))

    def labels(self, place: int, label_type: int, classes: int) -> np.ndarray | Ragged:
        if label_type in (MULTI_LABEL_DENSE, EMBEDDING_LABEL):
            return self.values(place, np.float32)
        stored = self.values(place, np.int64)
        counts = stored.shapes[:, 0]
        if label_type == SINGLE_LABEL:
            refuse(counts != 1, "it has {} labels, not one", counts, remedy="Pass bbox=True, or a `label_type`")
            return stored.values
        rows, weights = np.repeat(np.arange(len(stored)), counts), np.ones(len(stored.values), np.float32)
        outside = np.bincount(rows, (stored.values < 0) | (stored.values >= classes), len(stored))
        refuse(outside, f"it has a label outside 0 to {classes - 1}", remedy="Correct `num_labels`")
        if label_type == MULTI_LABEL_WEIGHTED_SPARSE:
            given = self.values(place + 1, np.float32)
            refuse(given.shapes[:, 0] != counts, "it has not one weight for each label", remedy=_REPAIR)
            weights = given.values
        dense = np.zeros((len(stored), classes), np.float32)
        dense[rows, stored.values] = weights
        return dense

    def boxes(self, place: int, counts: np.ndarray | None) -> Ragged:
        stored = self.values(place, np.float32, or_dims=True)
        found = stored.shapes[:, 0]
        wrong = found % 4 if counts is None else (found != 4 * counts) & (counts > 0)
        refuse(wrong, "it has {} box coordinates, not four for each label", found, remedy=_REPAIR)
        kept = found // 4 if counts is None else counts  # the dims of a tensor with no boxes are not coordinates
        return Ragged(stored.values[np.repeat(kept > 0, found)], np.stack([kept, np.full_like(kept, 4)], axis=1))
