"""The saved state: a few JSON values."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from feedline.core.errors import StateError

_VERSION = 1


@dataclasses.dataclass(frozen=True)
class State:
    epoch: int
    position: int
    seed: int
    shuffle_seed: int | None
    samples: int
    data_set: str

    def to_dict(self) -> dict[str, Any]:
        return {"version": _VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "State":
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise StateError("This is not the state of a Feedline pipeline. Pass what state_dict() returned.")
        if saved["version"] != _VERSION:
            raise StateError(f"This state has format {saved['version']!r}, not {_VERSION}. Upgrade Feedline.")
        for field in dataclasses.fields(cls):
            if not isinstance(saved.get(field.name, ...), field.type):  # type: ignore[arg-type]
                raise StateError(f"This state is damaged: its {field.name!r} is {saved.get(field.name, 'missing')}.")
        state = cls(**{field.name: saved[field.name] for field in dataclasses.fields(cls)})
        if not (0 <= state.epoch < 1 << 62 and 0 <= state.position < state.samples):
            raise StateError(f"This state is damaged: epoch {state.epoch}, position {state.position}.")
        return state

    def check_fits(self, samples: int, data_set: str, shuffled: bool) -> None:
        if (self.samples, self.data_set) != (samples, data_set):
            raise StateError(
                f"This state is of a different data set: the names, labels or order of {self.samples} samples are not "
                f"those of this pipeline's {samples}. Restore the files, or start afresh with set_epoch({self.epoch})."
            )
        if (self.shuffle_seed is not None) != shuffled:
            raise StateError(f"This state was saved with random_shuffle={not shuffled}. Give the reader the same.")
