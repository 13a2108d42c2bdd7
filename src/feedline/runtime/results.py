"""What `Pipeline.run_each` gives: for each item, its outputs or its error."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from feedline.core.errors import ItemError


class Results(Sequence[Any]):
    """An entry for each item, in order: its own row of the outputs, or its `ItemError`."""

    def __init__(self, count: int, outputs: Any, errors: Mapping[int, ItemError]) -> None:
        self.outputs = outputs
        """The batch of the good items, as `run` would give it. None if there is none."""
        self.errors = dict(sorted(errors.items()))
        """By the item's place in the call."""
        good = (item for item in range(count) if item not in errors)
        self._count, self._rows = count, {item: row for row, item in enumerate(good)}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        items = range(self._count)[index]
        if isinstance(items, range):
            return [self._entry(self.outputs, item) for item in items]
        return self._entry(self.outputs, items)

    def map(self, function: Callable[..., Any]) -> list[Any]:
        """Call `function` once with the outputs, if any item is good. Each item gets its row of that, or its error.

        It returns anything with a row for each good item, or a tuple or dict of such things.
        """
        answers = None
        if self._rows:
            answers = function(**self.outputs) if isinstance(self.outputs, dict) else function(*self.outputs)
            _each(answers, self._check_length)
        return [self._entry(answers, item) for item in range(self._count)]

    def _check_length(self, batch: Any) -> None:
        if len(batch) != len(self._rows):
            raise ValueError(f"The function was given {len(self._rows)} samples, but returned {len(batch)}.")

    def _entry(self, batches: Any, item: int) -> Any:
        return _each(batches, lambda batch: batch[self._rows[item]]) if item in self._rows else self.errors[item]

    def __repr__(self) -> str:
        return f"Results({len(self._rows)} good, {len(self.errors)} bad)"


def _each(batches: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(batches, Mapping):
        return {name: _each(batch, function) for name, batch in batches.items()}
    return tuple(_each(batch, function) for batch in batches) if isinstance(batches, tuple) else function(batches)
