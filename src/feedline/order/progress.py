"""Where a pipeline stands, and what a new loop over it does."""

from dataclasses import dataclass

from feedline.order.schedule import Cursor


@dataclass
class Progress:
    cursor: Cursor = Cursor(0, 0)  # noqa: RUF009 (immutable)
    """Everything before it has been handed out."""
    begun: bool = False
    """Whether the cursor's epoch is under way, so that a new loop must start the next."""
    peek_from: Cursor | None = None
    """Where to go back to if the one batch taken so far turns out to have been a peek."""
    may_peek: bool = True

    def take(self, following: Cursor) -> None:
        self.peek_from, self.may_peek = self.cursor if self.may_peek else None, False
        self.begun = following.epoch == self.cursor.epoch
        self.cursor = following

    def leave_loop(self, finished: bool) -> None:
        if self.peek_from is not None and not finished:
            self.cursor, self.begun = self.peek_from, False
        self.peek_from = None

    def start_loop(self) -> None:
        self.leave_loop(finished=False)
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
