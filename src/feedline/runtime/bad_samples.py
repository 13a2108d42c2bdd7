"""The samples that have been skipped or replaced, and the limit on them."""

import logging

from feedline.core.errors import DataError
from feedline.order.schedule import ENDLESS

_MOST_LOGGED, _MOST_IN_A_STREAM = 10, 1000


def default_limit(size: int) -> int:
    """A twentieth of a large data set; for a small one, half of it up to 100, but at least 10."""
    return _MOST_IN_A_STREAM if size == ENDLESS else max(10, min(size // 2, 100), size // 20)


class BadSampleLog:
    def __init__(self) -> None:
        self._by_index: dict[int | None, DataError] = {}

    @property
    def errors(self) -> list[DataError]:
        return list(self._by_index.values())

    def add(self, errors: list[DataError], size: int, limit: int | None) -> None:
        limit = default_limit(size) if limit is None else limit
        for error in errors if len(self._by_index) <= limit else ():  # a server that goes on must not grow
            if self._by_index.setdefault(error.index, error) is error and len(self._by_index) <= _MOST_LOGGED:
                logging.getLogger("feedline").warning("Left out a bad sample; pipe.errors lists them all. %s", error)
        if errors and len(self._by_index) > limit:
            among = "" if size == ENDLESS else f" of {size}"
            raise DataError(
                f"Too many samples are bad: {len(self._by_index)}{among}, past max_errors={limit}. "
                f"pipe.errors lists them. The latest:\n{errors[-1]}",
                errors[-1].source,
                errors[-1].index,
            )
