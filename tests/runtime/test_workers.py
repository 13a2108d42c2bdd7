import threading

import pytest

from feedline.core.tasks import for_each
from feedline.runtime.workers import Job, Workers


def test_a_cancelled_job_is_closed_only_once_no_thread_is_in_it():
    entered, released, closed = threading.Event(), threading.Event(), threading.Event()

    class Steps:
        def __next__(self):
            entered.set()
            released.wait()
            return for_each(1, pytest.fail)

        close = staticmethod(closed.set)

    workers, job = Workers(1, None), Job(Steps(), lambda *_: None)
    workers.submit(job)
    assert entered.wait(60)
    workers.cancel(job)
    was_closed = closed.is_set()
    released.set()
    assert closed.wait(60) and not was_closed
    workers.stop()
