"""Many requests at once. The functions that return a future give, for each object, a result or an `Unusable`."""

import asyncio
import concurrent.futures
import contextlib
import errno
import hashlib
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.errors import DataError
from feedline.core.memory import address_of
from feedline.core.tasks import Steps, awaited
from feedline.core.urls import Status, Url
from feedline.sources.remote.client import Client, client_for
from feedline.sources.remote.loop import event_loop
from feedline.sources.remote.protocol import Missing, Page, Unusable

Results = concurrent.futures.Future[list[Any]]

_PIECE_BYTES, _PIECES_AT_ONCE = 1 << 22, 32
_GAP_BYTES = 1 << 14
"""Reading through a gap this small costs less than another request."""
_THIS_RUN = secrets.token_hex(16)


def _start(urls: Sequence[Url], request: Callable[[Client, int], Awaitable[Any]], at_once: int = 1024) -> Results:
    clients, results, places = [*map(client_for, urls)], [None] * len(urls), iter(range(len(urls)))

    async def work_through() -> None:
        for place in places:
            try:
                results[place] = await request(clients[place], place)
            except Unusable as failure:
                results[place] = failure.with_traceback(None)  # type: ignore[call-overload]

    async def run() -> list[Any]:
        tasks = [asyncio.create_task(work_through()) for _ in range(min(len(urls), at_once))]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        return results

    return asyncio.run_coroutine_threadsafe(run(), event_loop())


def _waited(future: Results) -> list[Any]:
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


def _all_of(urls: Sequence[Url], future: Results) -> list[Any]:
    """Raises `OSError`, as a local file would."""
    results = _waited(future)
    for url, result in zip(urls, results, strict=True):
        if isinstance(result, Unusable):
            raise OSError(errno.ENOENT if isinstance(result, Missing) else errno.EIO, str(result), str(url))
    return results


def statuses(urls: Sequence[Url]) -> Results:
    return _start(urls, lambda client, place: client.status(urls[place]))


def contents(urls: Sequence[Url], most: int = MAX_RECORD_BYTES) -> Results:
    """Each one's bytes and status."""
    return _start(urls, lambda client, place: client.read(urls[place], None, most))


def _spans(urls: Sequence[Url], spans: Sequence[range]) -> Results:
    async def read(client: Client, place: int) -> bytes:
        return (await client.read(urls[place], spans[place], sys.maxsize))[0] if spans[place] else b""

    return _start(urls, read)


def pinned(urls: Sequence[Url]) -> list[Url]:
    """Each with its status, unless it is missing or a folder."""
    results = list(urls)
    if unknown := [place for place, url in enumerate(urls) if url.status is None and not url.endswith("/")]:
        for place, status in zip(unknown, _waited(statuses([urls[place] for place in unknown])), strict=True):
            results[place] = urls[place].at(urls[place], None if isinstance(status, Unusable) else status)
    return results


def folders(urls: Sequence[Url]) -> list[Page]:
    return _all_of(urls, _start(urls, lambda client, place: client.folder(urls[place])))


def folder_if_any(url: Url) -> Page:
    try:
        return folders([url])[0]
    except FileNotFoundError:
        return Page({}, [])


def read_whole(url: Url, most: int = sys.maxsize) -> bytes:
    return _all_of([url], contents([url], most))[0][0]


def read_spans(urls: Sequence[Url], spans: Sequence[range]) -> list[bytes]:
    return _all_of(urls, _spans(urls, spans))


def identity(url: Url) -> str:
    """Tells apart objects that print alike, and stays the same when a signature is renewed."""
    options = {**url.options, **(url.options.get("client_kwargs") or {})}
    endpoint = str(options.get("endpoint_url") or "").rpartition("@")[2]
    query = url.selector if url.is_signed else url.query  # a bare token may be all that names the object
    return hashlib.sha256(ascii((str(url), query, options.get("params"), endpoint)).encode()).hexdigest()


def version_number(status: Status) -> int:
    """Never 0. Without a version from the store, nothing that another run has kept can be trusted."""
    digest = hashlib.sha256(ascii((status.size, status.version or _THIS_RUN)).encode()).digest()
    return int.from_bytes(digest[:8], signed=True) | 1


def version_of(url: Url) -> int:
    return version_number(url.status or _all_of([url], statuses([url]))[0])


def read_records(
    urls: Sequence[Any], files: np.ndarray, offsets: np.ndarray, sizes: np.ndarray
) -> Steps[tuple[Blobs, dict[int, str]]]:
    """Neighbours share a request. Also gives the rows that could not be read, with the reasons."""
    numbers: list[int] = []
    spans: list[range] = []
    requests, order = np.empty_like(sizes), np.lexsort((offsets, files))
    for row, number, start, end in np.stack(
        [order, files[order], offsets[order], (offsets + sizes)[order]], 1
    ).tolist():
        if numbers[-1:] == [number] and start <= spans[-1].stop + _GAP_BYTES and end <= spans[-1].start + _PIECE_BYTES:
            spans[-1] = range(spans[-1].start, max(end, spans[-1].stop))
        else:
            numbers.append(number)
            spans.append(range(start, end))
        requests[row] = len(spans) - 1
    parts = yield from awaited(_spans([urls[number] for number in numbers], spans))
    origins = np.zeros(len(parts), np.int64)
    reasons: dict[int, str] = {}
    for place, part in enumerate(parts):
        if isinstance(part, Unusable):
            reasons |= dict.fromkeys(np.flatnonzero(requests == place).tolist(), str(part))
        else:
            origins[place] = address_of(np.frombuffer(part, np.uint8)) - spans[place].start
    return Blobs(origins[requests] + offsets, sizes, parts), reasons


@contextlib.contextmanager
def local_copy(url: Url, folder: str | None, start: int = 0) -> Iterator[IO[bytes]]:
    """A nameless temporary file, in which all before `start` is a hole. `url` must have its status."""
    assert url.status is not None
    size, folder = url.status.size, folder or tempfile.gettempdir()
    if size - start > shutil.disk_usage(folder).free // 2:
        raise DataError(f"{url} needs over half the free space in {folder}. Pass a `cache_dir` on a larger disk.")
    spans = [range(at, min(at + _PIECE_BYTES, size)) for at in range(start, size, _PIECE_BYTES)]
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)

        async def copy(client: Client, place: int) -> None:
            data = memoryview((await client.read(url, spans[place], sys.maxsize))[0])
            while data:  # through `file`, so that a late piece cannot land in another file with this descriptor
                data = data[os.pwrite(file.fileno(), data, spans[place].stop - len(data)) :]

        _all_of([url] * len(spans), _start([url] * len(spans), copy, _PIECES_AT_ONCE))
        yield file
