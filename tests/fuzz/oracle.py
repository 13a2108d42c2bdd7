"""What every target asks: a result, or Feedline's error with the file's name in it."""

import contextlib

from feedline import FeedlineError
from tests.sources.support import pipeline_for, plain_epoch


def attempt(reader, name, **options):
    """The epoch of `reader()` without its bad samples, or None if it is refused; and a word for what happened."""
    try:
        defaults = {"batch_size": 16, "num_threads": 1, "prefetch_queue_depth": 0, "cache": "none"}
        with contextlib.closing(pipeline_for(reader(), on_error="skip", **defaults | options)) as pipeline:
            samples = plain_epoch(pipeline)
    except FeedlineError as error:
        assert str(name) in str(error).partition("\n  in ")[0], f"the error does not name {name}"
        return None, "refused"
    assert all(str(name) in error.source for error in pipeline.errors), pipeline.errors
    return samples, "bad samples" if pipeline.errors else "whole"


def unless_refused(reference, *arguments):
    """Another reader's result. Feedline may be more forgiving, but where both read a file they must agree."""
    try:
        return reference(*arguments)
    except Exception:
        return None
