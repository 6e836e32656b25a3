"""Limits on connections and on their headers, which uvicorn has none of."""

import asyncio
import contextlib
import sys

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rerank.service import config

if sys.platform != "win32":
    import resource

_PIECE_BYTES = 16 * 2**10


def allow_more_connections() -> None:
    """The usual limit of 1,024 open files is one that a process may raise for itself."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 2 * config.MAX_CONNECTIONS
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def _most_connections() -> int:
    """Half of the files, as the rest may go to connections to the cluster."""
    if sys.platform != "win32" and (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) > 0:
        return min(config.MAX_CONNECTIONS, files // 2)
    return config.MAX_CONNECTIONS


class GuardedProtocol(HttpToolsProtocol):
    _unparsed_bytes = 0  # since the parser last gave headers or a piece of a body
    _refused = False
    _timer: asyncio.TimerHandle | None = None
    _active_at = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > _most_connections():
            # The longest idle makes room, so that idle sockets cannot lock callers out.
            ours = (one for one in self.connections if isinstance(one, GuardedProtocol))
            oldest = min((one for one in ours if one._is_idle()), key=lambda one: one._active_at)
            self.connections.discard(oldest)
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # In pieces, since one read can hold far more than the limit.
        for start in range(0, len(data), _PIECE_BYTES):
            if self._refused or self.transport.is_closing():
                return
            piece = data[start : start + _PIECE_BYTES]
            self._unparsed_bytes += len(piece)
            if self._unparsed_bytes > config.MAX_HEADER_BYTES:
                limit = f"{config.MAX_HEADER_BYTES // 2**10} KiB"
                return self._refuse("431 Request Header Fields Too Large", f"are over {limit}")
            super().data_received(piece)
        if self._is_idle():
            self._start_timer()

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._active_at = self.loop.time()
        super().on_response_complete()

    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _start_timer(self) -> None:
        if self._timer is None:
            self._active_at = self.loop.time()
            self._timer = self.loop.call_later(config.HEADER_SECONDS, self._time_out)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _time_out(self) -> None:
        if self._unparsed_bytes and not self._refused:
            self._refuse("408 Request Timeout", f"took over {config.HEADER_SECONDS} seconds")
        self.transport.close()

    def _refuse(self, status: str, fault: str) -> None:
        """Read on until the timer ends: to close on unread bytes would lose the reply."""
        self._refused = True
        if not self._is_idle():
            return self.transport.abort()
        text = f"The request's URL and headers {fault}. Send long values in the body.\n"
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}"
        self.transport.write(f"{head}\r\nConnection: close\r\n\r\n{text}".encode())
        if self.transport.can_write_eof():  # which TLS cannot
            self.transport.write_eof()
        self._start_timer()
