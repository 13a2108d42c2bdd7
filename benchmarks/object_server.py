"""Serve a folder's files on loopback, as HTTP and as an S3 bucket: `python -m benchmarks.object_server FOLDER`.

It shares the cores with what it serves, so it does the least that it can: no signature is checked.
A first folder of `/late/` delays each answer. `/count` gives the data requests so far, and this process's CPU time.
"""

import asyncio
import mmap
import re
import sys
import time
from pathlib import Path

DELAY = 0.030

_REQUEST = re.compile(rb"(GET|HEAD) /(\w+)/?([^? ]*)")
_RANGE = re.compile(rb"\r\nrange: bytes=(\d+)-(\d+)", re.IGNORECASE)


class Connection(asyncio.Protocol):
    data_requests = 0

    def __init__(self, files: dict[bytes, memoryview]) -> None:
        self._files, self._received = files, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        *requests, self._received = (self._received + data).split(b"\r\n\r\n")
        for request in requests:
            method, bucket, name = _REQUEST.match(request).groups()
            if bucket == b"count":
                text = b"%d %f" % (Connection.data_requests, time.process_time())
                self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(text), text))
            elif bucket == b"late":
                asyncio.get_running_loop().call_later(DELAY, self._answer, method, name, request)
            else:
                self._answer(method, name, request)

    def _answer(self, method: bytes, name: bytes, request: bytes) -> None:
        body, head = self._files[name], b"200 OK"
        if found := _RANGE.search(request):
            first, last = int(found[1]), int(found[2])
            head = b"206 Partial Content\r\nContent-Range: bytes %d-%d/%d" % (first, last, len(body))
            body = body[first : last + 1]
        head = b'HTTP/1.1 %b\r\nETag: "1"\r\nContent-Length: %d\r\n\r\n' % (head, len(body))
        Connection.data_requests += method == b"GET"
        if not self._transport.is_closing():
            self._transport.write(head + body if method == b"GET" else head)


async def serve(folder: Path) -> None:
    files = {}
    for path in folder.iterdir():
        with path.open("rb") as file:
            files[path.name.encode()] = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(files), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)  # it ends when its parent does


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
