"""What a check has found."""

import collections
import enum
from dataclasses import dataclass, field
from typing import Any

import numpy as np


class Fault(enum.Enum):
    """It would stop a pipeline, or train it on something wrong."""

    UNOPENED = "the data set cannot be opened"
    UNREADABLE = "missing or unreadable"
    UNDECODABLE = "cannot be decoded"
    WRONG_SIZE = "not the size that the annotations state"
    BAD_BOX = "bad boxes"
    BAD_MASK = "bad masks"


class Note(enum.Enum):
    """Pipelines cope, but the user may not expect it."""

    IGNORED = "files that the reader leaves out"
    REPEATED = "listed more than once"
    WRONG_EXTENSION = "named as another format"
    ROTATED = "turned or mirrored by EXIF or a display matrix"
    ANNOTATED_AS_STORED = "EXIF orientation not applied, since the annotations are for the stored picture"
    PROGRESSIVE = "progressive JPEGs, which decode more slowly"
    UNUSUAL_JPEG = "JPEGs that need the slow decoder"
    CMYK = "CMYK"
    GREY = "grey"
    PALETTE = "with a palette"
    ALPHA = "with transparency, which RGB decoding drops"
    DEEP = "more than 8 bits a value"
    SEVERAL_FRAMES = "several frames, of which the first is read"
    SIZE_MISSTATED = "not the size that the record states"
    BOX_OVERHANGS = "boxes that reach past the edge"
    BOX_REPEATED = "boxes that are given twice"
    NO_BOXES = "without any box"
    NO_LABEL = "without a label"
    EMPTY_CLASS = "classes without a sample"
    NO_IMAGES = "no images were found, so only the records were read"


Kind = Fault | Note


@dataclass
class Findings:
    count: int = 0
    examples: list[tuple[str, str]] = field(default_factory=list)
    """The first few: a name and a detail."""


@dataclass
class Report:
    """Its size does not grow with the data set's, but for the classes."""

    most_examples: int
    reader: str | None = None
    samples: int = 0
    findings: dict[Kind, Findings] = field(default_factory=dict)
    formats: collections.Counter[str] = field(default_factory=collections.Counter)
    labels: collections.Counter[int] = field(default_factory=collections.Counter)
    """Of the samples that can be read, or of their boxes."""
    class_names: dict[int, str] = field(default_factory=dict)
    smallest: tuple[int, int] | None = None
    largest: tuple[int, int] | None = None

    def add(self, kind: Kind, name: str, detail: str = "") -> None:
        found = self.findings.setdefault(kind, Findings())
        found.count += 1
        if len(found.examples) < self.most_examples:
            found.examples.append((name, detail))

    def add_sizes(self, sizes: np.ndarray) -> None:
        """Rows of width and height."""
        known = np.vstack([sizes, *(size for size in (self.smallest, self.largest) if size)])
        areas = known.prod(axis=1)
        self.smallest, self.largest = (tuple(known[row].tolist()) for row in (areas.argmin(), areas.argmax()))

    def of(self, kinds: type[Fault] | type[Note]) -> dict[Kind, Findings]:
        return {kind: self.findings[kind] for kind in kinds if kind in self.findings}

    @property
    def fault_count(self) -> int:
        return sum(found.count for found in self.of(Fault).values())

    def classes(self) -> list[tuple[int, str | None, int]]:
        """Each one's label, name and count."""
        labels = sorted({*self.labels, *self.class_names})
        return [(label, self.class_names.get(label), self.labels[label]) for label in labels]

    def to_dict(self) -> dict[str, Any]:
        def listed(kinds: type[Fault] | type[Note]) -> dict[str, Any]:
            return {
                kind.name.lower(): {
                    "count": found.count,
                    "examples": [{"name": name, "detail": detail} for name, detail in found.examples],
                }
                for kind, found in self.of(kinds).items()
            }

        return {
            "ok": not self.fault_count,
            "reader": self.reader,
            "samples": self.samples,
            "faults": listed(Fault),
            "notes": listed(Note),
            "formats": dict(self.formats.most_common()),
            "smallest": self.smallest,
            "largest": self.largest,
            "classes": [{"label": label, "name": name, "count": count} for label, name, count in self.classes()],
        }
