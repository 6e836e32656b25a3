"""A proxy that lets the unmodified Elasticsearch client drive OpenSearch, and can play faults."""

import http.client
import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_VENDOR_TYPE = re.compile(r"vnd\.elasticsearch\+([\w-]+); ?compatible-with=\d+")


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    body: bytes


@dataclass
class Reply:
    status: int
    body: bytes

    @classmethod
    def of(cls, status: int, body: object) -> "Reply":
        return cls(status, json.dumps(body).encode())

    @classmethod
    def error(cls, status: int, kind: str, reason: str) -> "Reply":
        cause = {"type": kind, "reason": reason}
        return cls.of(status, {"error": {"root_cause": [cause], **cause}, "status": status})


class Proxy(ThreadingHTTPServer):
    """Set `handle` to play a fault. It may call `forward`; None drops the connection."""

    def __init__(self, upstream: str):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.handle: Callable[[Request], Reply | None] = self.forward

    def forward(self, request: Request) -> Reply:
        headers = {
            name: _VENDOR_TYPE.sub(r"\1", value)
            for name, value in request.headers.items()
            if name not in ("host", "accept-encoding", "content-length")
        }
        secure = self.upstream.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        with closing(connect(self.upstream.netloc, timeout=120)) as connection:
            connection.request(request.method, request.path, request.body or None, headers)
            response = connection.getresponse()
            return Reply(response.status, response.read())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def _chunk(self) -> bytes:
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def _relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        if headers.pop("transfer-encoding", None):  # as the Java client sends an _msearch
            body = b"".join(iter(self._chunk, b""))
        reply = self.server.handle(Request(self.command, self.path, headers, body))
        if reply is None:
            self.close_connection = True
            return
        try:
            self.send_response(reply.status)
            is_json = reply.body[:1] in (b"{", b"[")
            self.send_header("Content-Type", "application/json" if is_json else "text/plain")
            self.send_header("Content-Length", str(len(reply.body)))
            self.send_header("X-Elastic-Product", "Elasticsearch")
            self.end_headers()
            self.wfile.write(reply.body)
        except ConnectionError:  # the client gave up waiting, or was killed
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _relay

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def header_proxy(upstream: str) -> Iterator[Proxy]:
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
