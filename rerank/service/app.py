"""The ASGI application: every route, behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from rerank import __version__
from rerank.scorers.loading import Model
from rerank.service.config import ServiceConfig
from rerank.service.deployment import Deployment, Models
from rerank.service.gateway.cluster import Cluster
from rerank.service.gateway.gateway import SEARCH_DOCS, Gateway
from rerank.service.guard import Guard
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError
from rerank.service.routes.ask import AskRoute
from rerank.service.routes.operations import OperationRoutes
from rerank.service.routes.pairs import PairRoutes

_STATIC = Path(__file__).parent / "static"
_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/static/page.css": ("page.css", "text/css"),
    "/static/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Vary": "Accept, User-Agent",  # a client of the cluster gets the cluster's answer at /
}
_EXPOSED_HEADERS = (
    "X-Rerank", "X-Rerank-Notice", "X-Rerank-Arm", "X-Rerank-Model", "X-Rerank-Profile",
    "X-Rerank-Id", "X-Rerank-Query", "Server-Timing", "X-Elastic-Product", "Warning",
)  # fmt: skip


def create_app(config: ServiceConfig, model: Model | None = None) -> FastAPI:
    """Load the models and build the application. `model` stands in for the settings' one."""
    settings, metrics = config.settings, Metrics()
    cluster = Cluster(settings, config.queue) if settings.uses_elasticsearch else None
    deployment = Deployment(config, metrics, model)
    ask = AskRoute(config, cluster, deployment.models.asking.reranker, deployment.pool)

    def answer_with(models: Models) -> None:
        ask.use(models.settings.of_index(settings.index), models.asking.reranker)

    answer_with(deployment.models)
    deployment.on_reload.append(answer_with)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        deployment.backfill.close()
        if cluster:
            await cluster.close()

    app = FastAPI(
        title="rerank",
        version=__version__,
        summary="Re-ranks Elasticsearch's hits, or any texts, for a question.",
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_such_route},
        lifespan=lifespan,
    )
    app.state.deployment = deployment
    gateway = Gateway(config, cluster, deployment, metrics)
    app.add_middleware(
        Guard, gateway=gateway, deployment=deployment, config=config, metrics=metrics
    )
    if config.cors:  # added last, so that it answers a preflight, which brings no key
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors,
            allow_methods=["GET", "HEAD", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=_EXPOSED_HEADERS,
        )
    app.include_router(PairRoutes(config, deployment).routes(metrics))
    app.include_router(ask.routes(metrics))
    app.include_router(OperationRoutes(config, deployment, cluster, metrics).routes())
    app.include_router(_page())
    app.openapi()["paths"] |= SEARCH_DOCS
    return app


def _page() -> APIRouter:
    router = APIRouter()
    files = {
        path: ((_STATIC / name).read_bytes(), kind) for path, (name, kind) in _PAGE_FILES.items()
    }

    async def file(request: Request) -> Response:
        content, kind = files[request.scope["path"]]
        return Response(content, headers=_PAGE_HEADERS, media_type=kind)

    for path in files:
        router.add_route(path, file, include_in_schema=False)
    return router


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    raise RefusalError(
        error.status_code,
        f"There is no route {request.method} {request.scope['path'][:200]}. /docs lists them.",
        error.headers,
    )
