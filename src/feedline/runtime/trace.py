"""A timeline of this process's pipelines, in the JSON format that Perfetto and Chrome open."""

import collections
import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any, TextIO

from feedline.graph.arguments import whole_number

_under_way: list["Timeline"] = []


class Timeline:
    """Tracks come in groups, which the format calls processes. Times are Unix's."""

    def __init__(self, most_events: int) -> None:
        self._events: collections.deque[tuple[Any, ...]] = collections.deque(maxlen=most_events)

    def span(self, group: str, track: str, name: str, category: str, started: float, ended: float) -> None:
        self._events.append((started, group, track, name, category, ended))

    def count(self, group: str, name: str, moment: float, value: int) -> None:
        self._events.append((moment, group, None, name, None, value))

    def write(self, file: TextIO) -> None:
        file.write('{"displayTimeUnit": "ms", "traceEvents": [')
        for number, event in enumerate(self._in_format()):
            file.write((",\n" if number else "\n") + json.dumps(event))
        file.write("\n]}\n")

    def _in_format(self) -> Iterator[dict[str, Any]]:
        events = sorted(self._events.copy(), key=lambda event: event[0])
        ids: dict[Any, int] = {}  # a thread's id must not be that of another process
        free_from: dict[int, int] = {}
        for started, group, track, name, category, last in events:
            if group not in ids:
                ids[group] = len(ids) + 1
                yield {"ph": "M", "name": "process_name", "pid": ids[group], "args": {"name": group}}
            pid, start = ids[group], round((started - events[0][0]) * 1e6)
            if track is None:
                yield {"ph": "C", "name": name, "pid": pid, "ts": start, "args": {"batches": last}}
                continue
            if (group, track) not in ids:
                ids[group, track] = len(ids) + 1
                yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": ids[group, track], "args": {"name": track}}
            tid = ids[group, track]
            start = max(start, free_from.get(tid, 0))  # rounding must not make two overlap
            free_from[tid] = end = max(round((last - events[0][0]) * 1e6), start)
            if end > start:
                yield {
                    "ph": "X",
                    "name": name,
                    "cat": category,
                    "pid": pid,
                    "tid": tid,
                    "ts": start,
                    "dur": end - start,
                }


def timeline() -> Timeline | None:
    return latest[0] if (latest := _under_way[-1:]) else None


@contextlib.contextmanager
def trace(path: str | os.PathLike[str], max_events: int = 200_000) -> Iterator[None]:
    """Record what every pipeline in this process does during the block. The last `max_events` are written to `path`."""
    events = Timeline(whole_number("max_events", max_events, 1))
    with open(path, "w", encoding="utf-8") as file:  # first, so that a wrong path costs no run
        _under_way.append(events)
        try:
            yield
        finally:
            _under_way.remove(events)
            events.write(file)
