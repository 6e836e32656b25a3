"""Reading a request's body within the limits."""

import asyncio
import zlib
from typing import Any, TypeVar

import pydantic
from fastapi import Request
from starlette.requests import ClientDisconnect

from rerank.elastic.wire import parse_json
from rerank.service.config import BODY_SECONDS, MAX_BODY_BYTES
from rerank.service.replies import RefusalError

Body = TypeVar("Body", bound=pydantic.BaseModel)

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except (TimeoutError, ClientDisconnect):
        message = f"The whole body did not arrive within {BODY_SECONDS} seconds. Send it again."
        raise RefusalError(408, message) from None
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding == "identity" or not body:
        return bytes(body)
    if encoding not in ("gzip", "deflate"):
        raise RefusalError(415, f"Content-Encoding {encoding!r} cannot be read. Use gzip, or none.")
    return await asyncio.to_thread(_inflated, body)


def parse_body(body: bytes) -> Any:
    try:
        return parse_json(body)
    except ValueError as error:
        raise RefusalError(422, f"The body is not JSON ({error}). Send a JSON object.") from None


def validated(model: type[Body], value: Any) -> Body:
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:2])) or "The body"
        required = [name for name, field in model.model_fields.items() if field.is_required()]
        raise RefusalError(
            422,
            f"{where}: {first['msg']}. Send a JSON object with {' and '.join(required)}; "
            "/docs describes every key.",
        ) from None


def documented(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    """Describe a body in OpenAPI. Left to FastAPI, it would be parsed on the event loop."""
    content = {"application/json": {"schema": model.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RefusalError(
            413, f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send fewer or shorter texts."
        )


def _inflated(body: bytearray) -> bytes:
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        plain = stream.decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error:
        plain = b""
    _check_size(len(plain))
    if not stream.eof:
        raise RefusalError(400, "The body is not whole gzip data. Check Content-Encoding.")
    return plain
