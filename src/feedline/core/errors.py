"""What Feedline raises."""


class FeedlineError(Exception):
    """The base of every error below."""


class PipelineError(FeedlineError, ValueError):
    """A pipeline's definition or options cannot work."""


class StateError(FeedlineError, ValueError):
    """A saved state or a serialised pipeline cannot be used."""


class DataError(FeedlineError, RuntimeError):
    """A data set, or one sample of it, cannot be read or processed."""

    def __init__(self, message: str, source: str | None = None, index: int | None = None) -> None:
        super().__init__(message)
        self.source = source
        """The name of the file or record."""
        self.index = index
        """The sample's place in the data set."""


class BadSamples(Exception):
    """Raised by any step for some rows of its batch. The runtime names them, and does what `on_error` says."""

    def __init__(self, reasons: dict[int, str], remedy: str = "Repair or remove the file") -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons, self.remedy = reasons, remedy
