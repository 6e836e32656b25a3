"""Authentication, the limit on concurrent requests, and the replies to errors."""

import hmac
import logging
import time

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rerank.errors import InputError
from rerank.service.config import ServiceConfig, is_loopback
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError

_PAIR_ROUTES = ("/rerank", "/v1/rerank", "/v2/rerank")
# These hold no data and do no work. Any path that is not exactly one of them is guarded.
_OPEN_PATHS = (
    "/", "/static/page.css", "/static/page.js", "/health", "/metrics", "/docs", "/openapi.json",
)  # fmt: skip

_log = logging.getLogger("rerank.service")


class Guard:
    """Plain ASGI, and ahead of the body: a refused request costs next to nothing."""

    def __init__(self, app: ASGIApp, config: ServiceConfig, metrics: Metrics) -> None:
        self._app = app
        self._config = config
        self._metrics = metrics
        self._admitted = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route, started = _route(scope["path"]), time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start" and route != "other":
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.request_seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        try:
            return await self._admit(route, scope, receive, counted)
        except RefusalError as error:
            refusal = error
        except InputError as error:
            refusal = RefusalError(422, str(error))
        except Exception:
            _log.exception("A request to %s failed", route)
            refusal = RefusalError(500, "The service failed. Its log has the cause.")
        await refusal.reply(route)(scope, receive, counted)

    async def _admit(self, route: str, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _OPEN_PATHS:
            return await self._app(scope, receive, send)
        self._check_caller(route, Request(scope))
        if self._admitted >= self._config.queue:
            raise RefusalError(
                429,
                f"The service is full ({self._config.queue} requests at once). Try again shortly, "
                "or start it with more --workers.",
                {"Retry-After": "1"},
            )
        self._admitted += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._admitted -= 1

    def _check_caller(self, route: str, request: Request) -> None:
        if self._config.api_key:
            _check_key(self._config.api_key, route, request)
        elif self._config.local_only:
            # A web page can point its own domain at 127.0.0.1, and so reach a loopback port.
            host = request.headers.get("host", "localhost")
            name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
            if not is_loopback(name):
                raise RefusalError(
                    403,
                    f"Without a key the service answers only as localhost, not as {name!r}. "
                    "Start it with RERANK_API_KEY set, or with --no-auth.",
                )


def _route(path: str) -> str:
    if path in (*_PAIR_ROUTES, "/ask"):
        return path
    return "search" if path.endswith(("/_search", "/_search/scroll")) else "other"


def _check_key(key: str, route: str, request: Request) -> None:
    given = request.headers.get("x-rerank-key", "")
    how, challenge = "X-Rerank-Key: KEY (Authorization is for Elasticsearch)", {}
    if route in _PAIR_ROUTES:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = given or (token.strip() if scheme.lower() == "bearer" else "")
        how, challenge = "Authorization: Bearer KEY", {"WWW-Authenticate": "Bearer"}
    if not hmac.compare_digest(given.encode(), key.encode()):
        fault = "wrong" if given else "missing"
        raise RefusalError(401, f"The service's key is {fault}. Send it as {how}.", challenge)
