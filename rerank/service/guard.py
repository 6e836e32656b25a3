"""Authentication, the limit on concurrent requests, and the replies to errors."""

import hmac
import time
from collections import Counter

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rerank.errors import InputError
from rerank.proxy.wire import RefusedError
from rerank.service.bodies import BODY, BodyReader
from rerank.service.config import ServiceConfig, is_loopback
from rerank.service.deployment import Deployment
from rerank.service.gateway.gateway import Gateway
from rerank.service.logs import log
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError, busy
from rerank.service.routing import OPEN_PATHS, PAIR_PATHS, Route, route_of
from rerank.service.trace import Trace, current_trace, request_span


class Guard:
    """Plain ASGI, and ahead of the body: a refused request costs next to nothing."""

    def __init__(
        self,
        app: ASGIApp,
        gateway: Gateway,
        deployment: Deployment,
        config: ServiceConfig,
        metrics: Metrics,
    ) -> None:
        self._app = app
        self._gateway = gateway
        self._deployment = deployment
        self._config = config
        self._metrics = metrics
        # Counted apart, so that one kind of request cannot take all the places.
        self._admitted: Counter[str] = Counter()
        self._bodies = BodyReader(config.queue)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        route = route_of(scope, request.headers, self._config.settings.uses_elasticsearch)
        label, started, answered = route.label, time.perf_counter(), False

        async def counted(message: Message) -> None:
            nonlocal answered
            if not answered and label != "other":
                self._metrics.answered(label, message["status"], time.perf_counter() - started)
            answered = True
            await send(message)

        try:
            return await self._admit(route, request, counted)
        except RefusalError as error:
            refusal = error
            cause = error.__cause__ if isinstance(error.__cause__, RefusalError) else error
            if cause.status in (502, 504):
                self._metrics.cluster_failed(cause)
        except RefusedError as error:
            refusal = RefusalError(error.status, str(error))
        except InputError as error:
            refusal = RefusalError(422, str(error))
        except Exception:
            log.exception("A request to %s failed", label)
            refusal = RefusalError(500, "The service failed. Its log has the cause.")
        if not answered:  # or else the server drops the connection, which marks the reply as cut
            await refusal.reply(as_cluster=route.kind != "own")(scope, receive, counted)

    async def _admit(self, route: Route, request: Request, send: Send) -> None:
        scope, receive = request.scope, request.receive
        if route.kind == "own" and route.path in OPEN_PATHS:
            if route.path == "/metrics" and self._config.api_key:  # they name indexes
                _check_key(self._config.api_key, route, request)
            return await self._app(scope, receive, send)
        self._check_caller(route, request)
        is_streamed = route.kind == "other"
        lane = "writes" if is_streamed else "pairs" if route.label in PAIR_PATHS else route.label
        self._check_room(lane)
        if not is_streamed:
            scope[BODY] = await self._bodies.read(request)
            self._check_room(lane)
        current_trace.set(Trace(self._deployment.models.asking.names))
        self._admitted[lane] += 1
        try:
            with request_span(route.label, request.headers):
                if route.kind == "own":
                    await self._app(scope, receive, send)
                else:
                    await self._gateway.answer(route, request, send)
        finally:
            self._admitted[lane] -= 1

    def _check_room(self, lane: str) -> None:
        """This bounds the memory that requests take. Waits are bounded in scoring.py."""
        if self._admitted[lane] >= self._config.queue:
            raise busy(f"The service is full ({self._config.queue} requests at once)")

    def _check_caller(self, route: Route, request: Request) -> None:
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


def _check_key(key: str, route: Route, request: Request) -> None:
    given = request.headers.get("x-rerank-key", "")
    how, challenge = "X-Rerank-Key: KEY (Authorization is for Elasticsearch)", {}
    if route.kind == "own" and route.path in (*PAIR_PATHS, "/info", "/metrics"):
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = given or (token.strip() if scheme.lower() == "bearer" else "")
        how, challenge = "Authorization: Bearer KEY", {"WWW-Authenticate": "Bearer"}
    if not hmac.compare_digest(given.encode(), key.encode()):
        fault = "wrong" if given else "missing"
        raise RefusalError(401, f"The service's key is {fault}. Send it as {how}.", challenge)
