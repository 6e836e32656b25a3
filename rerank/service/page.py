"""The search page and the API's reference. They hold no data, and fetch nothing from elsewhere."""

from pathlib import Path

from fastapi import APIRouter, Request, Response

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Vary": "Accept, User-Agent",  # a client of the cluster gets the cluster's answer at /
}
PAGE_FILES = {"/": _STATIC / "index.html", "/docs": _STATIC / "api.html"} | {
    f"/static/{file.name}": file for file in _STATIC.iterdir() if file.suffix in (".css", ".js")
}


def page_routes() -> APIRouter:
    router = APIRouter()
    contents = {path: file.read_bytes() for path, file in PAGE_FILES.items()}

    async def file(request: Request) -> Response:
        path = request.scope["path"]
        media_type = _MEDIA_TYPES[PAGE_FILES[path].suffix]
        return Response(contents[path], headers=_HEADERS, media_type=media_type)

    for path in PAGE_FILES:
        router.add_route(path, file, include_in_schema=False)
    return router
