"""The ASGI application: every route, behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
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
from rerank.service.page import page_routes
from rerank.service.replies import RefusalError
from rerank.service.routes.ask import AskRoute
from rerank.service.routes.operations import OperationRoutes
from rerank.service.routes.pairs import PairRoutes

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
        docs_url=None,  # FastAPI's viewers come from a CDN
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
    app.include_router(page_routes())
    app.openapi()["paths"] |= SEARCH_DOCS
    return app


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    raise RefusalError(
        error.status_code,
        f"There is no route {request.method} {request.scope['path'][:200]}. /docs lists them.",
        error.headers,
    )
