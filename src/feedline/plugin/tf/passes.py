"""The Python end of a data set: each of TensorFlow's iterators is one loop over the pipeline."""

import atexit
import ctypes
import gc
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.pipeline import Pipeline
from feedline.plugin.tf.errors import raise_printable
from feedline.plugin.tf.signature import Signature

NO_PASS = 0
"""The number of an iterator that has not begun, or has ended."""
_QUIET_SECONDS, _MOST_SECONDS_AT_EXIT = 0.05, 5


class Passes:
    """TensorFlow calls it from any thread, and an abandoned iterator's prefetch may still be calling."""

    def __init__(self, pipeline: Pipeline, signature: Signature, steps: int) -> None:
        """`steps` is the cardinality, as TensorFlow states it."""
        self.pipeline, self.signature, self.steps = pipeline, signature, steps
        self._end = [np.array(NO_PASS), *(np.empty(0, part.dtype.as_numpy_dtype) for part in signature.parts)]
        self._lock = threading.Lock()
        self._number, self._given = NO_PASS, 0
        self._loop: Iterator[Any] = iter(())
        self._failure: Exception | None = None
        self.is_exiting, self._last_call = False, 0.0
        _alive.add(self)

    def next(self, number: int, runs_ahead: bool) -> list[np.ndarray]:
        """The pass's number, and the parts of its next batch."""
        with self._lock:
            try:
                return self._end if self.is_exiting else self._next(number, runs_ahead)
            except Exception as error:
                if self.is_exiting:
                    return self._end
                raise_printable(error)
            finally:
                self._last_call = time.monotonic()

    def _next(self, number: int, runs_ahead: bool) -> list[np.ndarray]:
        if number == NO_PASS:
            self._number, self._given, self._failure = self._number + 1, 0, None
            self._loop = self.pipeline.start_loop(runs_ahead)
        elif number != self._number:
            # The one exception that TensorFlow does not log. To the reader it is an error all the same, not an end.
            raise StopIteration(
                "This iterator is over: its data set has since been moved, or started on a newer one. "
                "To read two at once, give each a pipeline and a FeedlineDataset of its own."
            )
        if self._failure is not None:  # a prefetch asks again, and at an end a repeat() would start another pass
            raise self._failure.with_traceback(None)
        try:
            return self._take()
        except Exception as error:
            self._failure = error
            raise

    def _take(self) -> list[np.ndarray]:
        batch = next(self._loop, None)
        if batch is None:
            return self._end
        parts = self.signature.split(batch)
        self._given += 1
        if self._given == self.steps:  # who knows the cardinality never asks for the end
            next(self._loop, None)
        return [np.array(self._number), *parts]

    def cut_off(self) -> None:
        """End every iterator that has begun, so that none takes a batch once the pipeline has been moved."""
        while True:
            with self._lock:
                self._number = unused = self._number + 1
            if self.is_in_use():  # one that has just ended an epoch may be about to begin the next
                time.sleep(_QUIET_SECONDS)
            if self._number == unused:
                return

    def is_in_use(self) -> bool:
        return self._lock.locked() or time.monotonic() < self._last_call + _QUIET_SECONDS


_alive: "weakref.WeakSet[Passes]" = weakref.WeakSet()


@atexit.register
def _end_all() -> None:
    """A thread of TensorFlow's that is in Python while the interpreter shuts down aborts or hangs the process."""
    everyone, deadline = list(_alive), time.monotonic() + _MOST_SECONDS_AT_EXIT
    for passes in everyone:
        passes.is_exiting = True
    while any(passes.is_in_use() for passes in everyone):
        if time.monotonic() > deadline:
            return _never_free_iterators()
        time.sleep(_QUIET_SECONDS)


def _never_free_iterators() -> None:
    """Freeing one waits for its prefetch, which is stuck in a source or on storage."""
    owners = tf.data.Iterator, tf.distribute.DistributedIterator, tf.compat.v1.Session
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([each for each in gc.get_objects() if issubclass(type(each), owners)]))
