"""Reading a request's body within the limits."""

import asyncio
import gzip
import io
import zlib
from typing import Any, TypeVar

import pydantic
from fastapi import Request
from starlette.requests import ClientDisconnect

from rerank.proxy.wire import parse_json
from rerank.service.config import BODY_SECONDS, MAX_BODY_BYTES
from rerank.service.replies import RefusalError, busy

Body = TypeVar("Body", bound=pydantic.BaseModel)

BODY = "rerank.body"  # its key in the request's scope


class BodyReader:
    """A body that stalls holds no place in the queue, but only the bytes that it has sent."""

    def __init__(self, places: int) -> None:
        self._room = places * MAX_BODY_BYTES

    async def read(self, request: Request) -> bytes:
        _check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._room -= len(chunk)
                    _check_size(len(body))
                    if self._room < 0:
                        raise busy("Too many large bodies are on their way")
            return await _decoded(body, request.headers.get("content-encoding", "identity").lower())
        except (TimeoutError, ClientDisconnect):
            message = f"The whole body did not arrive within {BODY_SECONDS} seconds. Send it again."
            raise RefusalError(408, message) from None
        finally:
            self._room += len(body)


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


async def _decoded(body: bytearray, encoding: str) -> bytes:
    if encoding == "identity" or not body:
        return bytes(body)
    if encoding not in ("gzip", "deflate"):
        raise RefusalError(415, f"Content-Encoding {encoding!r} cannot be read. Use gzip, or none.")
    try:
        return await asyncio.to_thread(_gunzipped if encoding == "gzip" else _inflated, body)
    except (zlib.error, EOFError, gzip.BadGzipFile):
        message = f"The body is not whole {encoding} data. Check Content-Encoding."
        raise RefusalError(400, message) from None


def _gunzipped(body: bytearray) -> bytes:
    with gzip.open(io.BytesIO(body)) as members:
        plain = members.read(MAX_BODY_BYTES + 1)
    _check_size(len(plain))
    return plain


def _inflated(body: bytearray) -> bytes:
    stream = zlib.decompressobj()
    plain = stream.decompress(body, MAX_BODY_BYTES + 1)
    _check_size(len(plain))
    if not stream.eof:
        raise EOFError
    return plain
