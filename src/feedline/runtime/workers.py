"""The threads. A job is a generator of tasks; workers share each task, and the last to leave it resumes the job."""

import contextlib
import os
import resource
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from feedline.backends.meter import Doing
from feedline.core.scratch import Scratch
from feedline.core.tasks import Claims, Steps, Task

_READERS = 16
_PATIENCE = 8
"""Reads that must go by without a wait before the workers take the reading back."""
_JOIN_SECONDS = 5


class Job:
    def __init__(self, steps: Steps[Any], spent: Callable[..., None]) -> None:
        """`spent` is told the seconds of each stretch of work, as it ends, and its kind."""
        self.steps, self.spent = steps, spent
        self.task: Task | None = Task(lambda _: None, Claims(1))  # so that even the first step runs on a worker
        self.seats, self.active, self.waits = 1, 0, 0
        self.for_readers = self.cancelled = self.done = False
        self.starved = 0.0
        self.result: Any = None
        self.error: BaseException | None = None


def _abandon(job: Job) -> None:
    """Stop its requests, and release whichever jobs wait for them.

    No thread may be in the job: closing a generator that is running can crash CPython 3.11.
    """
    if job.task is not None and job.task.after is not None:
        job.task.after.cancel()
    job.steps.close()


def _storage_waits() -> int:
    """How often this thread has blocked. Where the system does not say, every read counts as slow."""
    if hasattr(resource, "RUSAGE_THREAD"):
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return time.monotonic_ns()


class Workers:
    """`count` threads that compute. While storage keeps them waiting, extra threads read ahead for them."""

    def __init__(self, count: int, cores: Sequence[int] | None) -> None:
        self.count, self._cores = count, cores
        self._lock = threading.RLock()  # a finaliser may call `stop` on a thread that holds it
        self._to_compute, self._to_read, self._finished = (threading.Condition(self._lock) for _ in range(3))
        self._jobs: list[Job] = []
        self._threads: list[threading.Thread] = []
        self._slow_reads_left = 0
        self._at_storage: list[Job] = []
        self._idle, self._tallied = 0, 0.0
        self._stopped = False
        try:
            self._start(count, is_reader=False)
        except BaseException:  # Ctrl-C, or no more threads: nobody else could stop those that have started
            self.stop()
            raise

    @property
    def reading_ahead(self) -> bool:
        return self._slow_reads_left > 0

    def _start(self, count: int, is_reader: bool) -> None:
        for _ in range(count):
            name = f"feedline-{'reader' if is_reader else 'worker'}-{len(self._threads)}"
            thread = threading.Thread(target=self._serve, args=(is_reader,), name=name, daemon=True)
            thread.start()
            self._threads.append(thread)

    def _has_readers(self) -> bool:
        with contextlib.suppress(RuntimeError):  # the system allows no more threads
            self._start(self.count + _READERS - len(self._threads), is_reader=True)
        return len(self._threads) > self.count

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            self._to_compute.notify()

    def wait(self, job: Job) -> Any:
        with self._lock:
            self._finished.wait_for(lambda: job.done or self._stopped)
        if not job.done:
            raise RuntimeError("The pipeline was closed while a batch was awaited.")
        if job.error is not None:
            raise job.error
        return job.result

    def cancel(self, job: Job) -> None:
        """Its buffers stay alive until the threads that are writing to them have left."""
        with self._lock:
            job.cancelled, job.seats = True, 0
            if job.task is not None:
                job.task.claims.cancel()
            if job in self._jobs:
                self._jobs.remove(job)
            self._back_from_storage(job)
            if job.active == 0:
                _abandon(job)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for job in list(self._jobs):
                self.cancel(job)
            for condition in (self._to_compute, self._to_read, self._finished):
                condition.notify_all()
        if threading.current_thread() not in self._threads:
            deadline = time.monotonic() + _JOIN_SECONDS  # a thread may be stuck on dead storage
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self, is_reader: bool) -> None:
        if self._cores is not None:
            os.sched_setaffinity(0, self._cores)  # on Linux this binds the calling thread alone
        scratch = Scratch(empty=is_reader)
        while self._serve_one(is_reader, scratch):
            pass

    def _take_seat(self, is_reader: bool) -> Job | None:
        with self._lock:
            while not self._stopped:
                open_jobs = [job for job in self._jobs if job.seats > 0 and job.for_readers == is_reader]
                if open_jobs:
                    # Reading first keeps a later batch's parameters ready for when this one runs out of samples.
                    job = next((job for job in open_jobs if job.task and job.task.reads_storage), open_jobs[0])
                    job.seats, job.active = job.seats - 1, job.active + 1
                    return job
                if is_reader:
                    self._to_read.wait()
                else:
                    self._tally(+1)
                    self._to_compute.wait()
                    self._tally(-1)
        return None

    def _tally(self, more_idle: int = 0) -> None:
        """Charge the idle workers' time to the job that has awaited storage longest. Call it before either changes."""
        if self._at_storage:
            now = time.perf_counter()
            self._at_storage[0].starved += self._idle * (now - self._tallied)
            self._tallied = now
        self._idle += more_idle

    def _off_to_storage(self, job: Job) -> None:
        if not self._at_storage:
            self._tallied = time.perf_counter()
        self._at_storage.append(job)

    def _back_from_storage(self, job: Job) -> None:
        if job in self._at_storage:
            self._tally()
            self._at_storage.remove(job)
            job.spent(job.starved, Doing.STARVING)
            job.starved = 0.0

    def _serve_one(self, is_reader: bool, scratch: Scratch) -> bool:
        job = self._take_seat(is_reader)
        if job is None or (task := job.task) is None:
            return False
        started, waits = time.perf_counter(), _storage_waits() if task.reads_storage else 0
        try:
            task.work(scratch)
        except BaseException as error:
            job.error = error
            task.claims.cancel()
        waits = _storage_waits() - waits if task.reads_storage else 0
        doing = Doing.READING_AHEAD if is_reader else Doing.READING if task.reads_storage else Doing.COMPUTING
        with self._lock:
            job.spent(time.perf_counter() - started, doing)
            job.seats, job.active = 0, job.active - 1
            job.waits += max(waits - 2, 0)  # two may be for the GIL
            if job.active == 0 and job.cancelled:
                _abandon(job)
            if job.active > 0 or job.cancelled:
                return True
            if task.reads_storage:
                self._back_from_storage(job)
                slow = job.waits > task.claims.count // 4
                self._slow_reads_left = _PATIENCE if slow else max(self._slow_reads_left - 1, 0)
            job.active = 1  # this thread, while it advances the job
        self._advance(job)
        return True

    def _resume(self, job: Job | None) -> None:
        with self._lock:
            if job is not None and not job.cancelled:
                self._back_from_storage(job)
                job.for_readers, job.seats = False, 1
                self._to_compute.notify()

    def _advance(self, job: Job) -> None:
        started, task = time.perf_counter(), None
        failure, job.error = job.error, None
        try:
            task = next(job.steps) if failure is None else job.steps.throw(failure)
        except StopIteration as finished:
            job.result = finished.value
        except BaseException as error:
            job.error = error
        with self._lock:
            job.spent(time.perf_counter() - started, Doing.PREPARING)
            job.task, job.waits, job.active = task, 0, 0
            if job.cancelled:
                _abandon(job)
            elif task is None:
                job.done = True
                self._jobs.remove(job)
                self._finished.notify_all()
            elif task.after is not None:
                self._off_to_storage(job)
                waiting = weakref.ref(job)  # the job holds the future, and a cycle would keep its batch alive
                task.after.add_done_callback(lambda _: self._resume(waiting()))
            elif task.reads_storage and self.reading_ahead and self._has_readers():
                self._off_to_storage(job)
                job.for_readers, job.seats = True, max(min(task.claims.count, _READERS), 1)
                self._to_read.notify(job.seats)
            else:
                job.for_readers, job.seats = False, max(min(task.claims.count // task.grain, self.count), 1)
                self._to_compute.notify(job.seats)
