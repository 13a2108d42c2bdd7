"""Where a pipeline stands, and what a new loop over it does."""

import collections
from dataclasses import dataclass, field

from feedline.core.errors import StateError
from feedline.order.schedule import Cursor

_LONGEST_TRAIL = 16384


@dataclass
class Progress:
    cursor: Cursor = Cursor(0, 0)  # noqa: RUF009 (immutable)
    """Everything before it has been handed out."""
    begun: bool = False
    """Whether the cursor's epoch is under way, so that a new loop must start the next."""
    peek_from: Cursor | None = None
    """Where to go back to if what has been taken so far turns out to have been a peek."""
    may_peek: bool = True
    runs_ahead: bool = False
    """Whether the loop feeds a prefetch, through which a peek takes any number of batches."""
    steps: int = 0
    """The batches handed out since building or restoring."""
    _trail: collections.deque[Cursor] = field(default_factory=lambda: collections.deque(maxlen=_LONGEST_TRAIL))
    """Where each of the latest of them began."""

    def take(self, following: Cursor) -> None:
        if self.may_peek or not self.runs_ahead:
            self.peek_from, self.may_peek = self.cursor if self.may_peek else None, False
        self.steps += 1
        self._trail.append(self.cursor)
        self.begun = following.epoch == self.cursor.epoch
        self.cursor = following

    def after(self, steps: int) -> Cursor:
        """Where it stood once so many batches had been handed out."""
        if not 0 <= self.steps - steps <= len(self._trail):
            raise StateError(
                f"`steps` is {steps}, but {self.steps} batches have been handed out. Count from when the pipeline was "
                f"built or restored, and look back by at most {_LONGEST_TRAIL} batches."
            )
        return self.cursor if steps == self.steps else self._trail[steps - self.steps]

    def rewind(self, steps: int) -> None:
        self.cursor, self.begun, self.peek_from = self.after(steps), False, None
        self.may_peek = False  # whoever counts steps gives back peeks too
        for _ in range(self.steps - steps):
            self._trail.pop()
        self.steps = steps

    def leave_loop(self, finished: bool) -> None:
        if self.peek_from is not None and not finished:
            self.cursor, self.begun, self.steps = self.peek_from, False, 0
            self._trail.clear()
        self.peek_from, self.runs_ahead = None, False

    def start_loop(self, runs_ahead: bool = False) -> None:
        self.leave_loop(finished=False)
        self.runs_ahead = runs_ahead
        if self.begun:
            self.end_epoch()

    def end_epoch(self) -> None:
        self.cursor, self.begun, self.peek_from = Cursor(self.cursor.epoch + 1, 0), False, None

    def interrupt(self) -> None:
        """A batch failed. The next loop tries it again, so that catching the error loses no sample."""
        self.begun, self.peek_from = False, None

    def set_epoch(self, epoch: int) -> None:
        self.leave_loop(finished=False)
        if self.begun or epoch != self.cursor.epoch:  # trainers announce the epoch of a restored position too
            self.cursor, self.begun = Cursor(epoch, 0), False
