"""Record files that may come with index files, as DALI's and MXNet's tools write them."""

import abc

import numpy as np

from feedline.core.errors import DataError
from feedline.sources.paths import expand, lines_in, stamp_of
from feedline.sources.records import RecordSource


def _read_index(path: str) -> np.ndarray:
    refusal = f"{path} is not an index of two whole numbers a line"
    # A spreadsheet's #N/A is no comment: its record would go missing.
    lines = [text for _, text in lines_in(path) if not text.startswith("# ")]
    try:
        numbers = np.loadtxt(lines, np.int64, comments=None, ndmin=2) if lines else np.empty((0, 2), np.int64)
    except ValueError as error:
        raise DataError(f"{refusal}: {error}") from None
    if numbers.shape[1] != 2 or numbers.min(initial=0) < 0:
        raise DataError(f"{refusal}.")
    return numbers


class IndexedSource(RecordSource):
    def __init__(self, patterns: list[str], index_patterns: list[str] | None, cache_dir: str | None) -> None:
        self._index_paths = paths = [] if index_patterns is None else expand(index_patterns)
        if paths and len(paths) != (count := len(expand(patterns))):
            raise DataError(f"There are {count} record files but {len(paths)} index files. Give one for each, or none.")
        super().__init__(patterns, cache_dir, paths, [*map(stamp_of, paths)])

    @abc.abstractmethod
    def scan(self, file: int, size: int) -> np.ndarray:
        """The records of a file that has no index."""

    @abc.abstractmethod
    def listed(self, number: int, size: int, index: np.ndarray) -> np.ndarray | None:
        """The records that an index lists, or None if the file goes on after them."""

    def find(self, number: int, size: int) -> np.ndarray:
        if not self._index_paths:
            with self.scanning(number) as file:
                return self.scan(file, size)
        path = self._index_paths[number]
        if (records := self.listed(number, size, _read_index(path))) is None:
            raise DataError(f"{path} ends before {self.paths[number]} does. Leave `index_path` out.")
        return records
