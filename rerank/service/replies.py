"""JSON replies, and errors in the shape that each kind of client reads."""

from collections.abc import Mapping
from typing import Any

from fastapi import Response

from rerank.proxy.wire import dump

# Clients may match on these. `HTTPStatus` would not do, as its phrases differ between Pythons.
_ERROR_TYPES = {
    400: "bad_request", 401: "unauthorized", 403: "forbidden", 404: "not_found",
    405: "method_not_allowed", 408: "request_timeout", 413: "content_too_large",
    415: "unsupported_media_type", 422: "unprocessable_content", 429: "too_many_requests",
    500: "internal_server_error", 502: "bad_gateway", 503: "service_unavailable",
    504: "gateway_timeout", 499: "client_closed_request",
}  # fmt: skip


class RefusalError(Exception):
    """Ends a request with this status. The message names the cause and the remedy."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers

    def reply(self, *, as_cluster: bool) -> Response:
        message, kind = str(self), _ERROR_TYPES[self.status]
        headers = dict(self.headers or {})
        if as_cluster:
            headers["X-Elastic-Product"] = "Elasticsearch"  # or some clients hide the message
            cause = {"type": f"rerank_{kind}", "reason": message}
            body = {"error": {"root_cause": [cause], **cause}, "status": self.status}
        else:  # TEI's clients read `error`, Cohere's `message` and Jina's `detail`
            body = {"error": message, "message": message, "detail": message, "error_type": kind}
        return json_reply(body, self.status, headers)


def busy(cause: str) -> RefusalError:
    message = f"{cause}. Try again shortly, or start the service with more --workers."
    return RefusalError(429, message, {"Retry-After": "1"})


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dump(value), status, headers, "application/json")
