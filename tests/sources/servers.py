"""An HTTP server and moto's S3 on loopback, each behind a front that counts requests and spoils some."""

import contextlib
import hashlib
import html
import http.client
import http.server
import logging
import re
import threading
import urllib.parse
from pathlib import Path
from typing import NamedTuple

SECRET = "hush-0123456789"


class Request(NamedTuple):
    method: str
    target: str
    headers: dict

    @property
    def is_for_data(self):
        return (
            self.method == "GET" and "list-type" not in self.target and not self.target.partition("?")[0].endswith("/")
        )


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        request = Request(self.command, self.path, dict(self.headers))
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if fault == "drop":
            self.close_connection = True
            return
        if fault == "no ranges":
            request.headers.pop("Range", None)
        code, headers, body = (
            (fault, {"content-length": 0}, b"") if isinstance(fault, int) else self.server.answer(request)
        )
        if fault in ("cut", "cut quietly", "cut unframed") and self.command == "GET":
            body, self.close_connection = body[: len(body) // 2], True
            headers["connection"] = "close"
            if fault == "cut quietly":
                headers["content-length"] = len(body)
            if fault == "cut unframed":
                del headers["content-length"]
        self.send_response_only(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


class _Front(http.server.ThreadingHTTPServer):
    """`fault` gives each request's fate: None, an HTTP status, or one of the words in the handler."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.requests, self.fault = [], lambda _: None

    def handle_error(self, *_):
        """Clients hang up on requests that they no longer need."""

    def data_requests(self):
        return sum(request.is_for_data for request in self.requests)


class WebServer(_Front):
    options = None

    def __init__(self, root):
        self._root = root
        super().__init__()

    def publish(self, folder):
        """Its files are served from where they lie."""

    def url(self, path):
        return f"http://{self.address}/{urllib.parse.quote(str(path.relative_to(self._root)), safe='/*{}')}"

    def answer(self, request):
        path = Path(self._root, urllib.parse.unquote(request.target.partition("?")[0][1:]))
        if path.is_dir() and request.target.partition("?")[0].endswith("/"):
            links = ["../", "?C=N", *(urllib.parse.quote(each.name) + "/" * each.is_dir() for each in path.iterdir())]
            body = "".join(f'<a href="{html.escape(link)}">x</a>' for link in links).encode()
        elif path.is_dir():
            return 301, {"content-length": 0, "location": request.target.partition("?")[0] + "/"}, b""
        elif path.is_file():
            body = path.read_bytes()
        else:
            return 404, {"content-length": 0}, b""
        code, headers = 200, {"etag": f'"{hashlib.sha256(body).hexdigest()}"'}
        if found := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            first, last = int(found[1]), min(int(found[2]), len(body) - 1)
            if first > last:
                return 416, headers | {"content-length": 0}, b""
            code, headers["content-range"], body = 206, f"bytes {first}-{last}/{len(body)}", body[first : last + 1]
        return code, headers | {"content-length": len(body)}, body


class S3Server(_Front):
    page_size = 7

    def __init__(self, root, port):
        import boto3

        self._root, self._port = root, port
        super().__init__()
        self.options = {"key": "dummy", "secret": SECRET, "endpoint_url": f"http://{self.address}"}
        self._client = boto3.client(
            "s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", aws_access_key_id="a", aws_secret_access_key="b"
        )
        self._client.create_bucket(Bucket="data")

    def publish(self, folder):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(str(path.relative_to(self._root)), path.read_bytes())

    def put(self, key, data):
        self._client.put_object(Bucket="data", Key=key, Body=data)

    def url(self, path):
        return f"s3://data/{path.relative_to(self._root)}"

    def answer(self, request):
        target = request.target + f"&max-keys={self.page_size}" * ("list-type" in request.target)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(request.method, target, headers=request.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders() if name != "Connection"}
            return response.status, headers, response.read()


@contextlib.contextmanager
def serving(root):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    servers = {"http": WebServer(root), "s3": S3Server(root, moto.get_host_and_port()[1])}
    try:
        yield servers
    finally:
        for server in servers.values():
            server.shutdown()
            server.server_close()
        moto.stop()
