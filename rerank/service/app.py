"""The ASGI application: every route, behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from rerank import __version__
from rerank.ranking.draft import Draft
from rerank.ranking.reranker import Reranker, configured_reranker
from rerank.scorers.cached_encoder import CachedEncoder
from rerank.scorers.loading import Model, load_scorer
from rerank.service.backfill import Backfill
from rerank.service.config import ServiceConfig
from rerank.service.guard import Guard
from rerank.service.metrics import Metrics
from rerank.service.proxy.cluster import Cluster
from rerank.service.proxy.gateway import SEARCH_DOCS, Gateway
from rerank.service.replies import RefusalError
from rerank.service.routes.ask import AskRoute
from rerank.service.routes.pairs import PairRoutes
from rerank.service.scoring import THREADS, ScoringPool
from rerank.service.trace import current_trace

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
    "X-Rerank", "X-Rerank-Notice", "X-Rerank-Arm", "Server-Timing", "X-Elastic-Product", "Warning",
)  # fmt: skip


def create_app(config: ServiceConfig, model: Model | None = None) -> FastAPI:
    """Load the models and build the application. `model` stands in for the settings' one."""
    settings, metrics = config.settings, Metrics()
    cluster = Cluster(settings, config.queue) if settings.uses_elasticsearch else None
    pool, scorer = ScoringPool(), load_scorer(model or settings.model, settings.device)
    reranker = configured_reranker(settings, model=scorer)
    encoder = reranker.cascade.encoder.scorer if reranker.cascade.encoder else None
    backfill = Backfill(encoder) if isinstance(encoder, CachedEncoder) else None

    def on_fallback(role: str, reason: str, draft: Draft) -> None:
        current_trace.get().fallbacks[role] = reason
        metrics.fallbacks.labels(role, reason).inc()
        if backfill and (role, reason) == ("encoder", "timeout"):
            backfill.add(draft.texts(settings.encoder_top))

    reranker.cascade = reranker.cascade.served(executor=pool.run, on_fallback=on_fallback)
    model_name = Path(settings.model).name  # not the whole path, which is nobody's business
    # The rerank routes score on threads of their own, so that large calls cannot starve searches.
    pairs, own_pool = Reranker(scorer, encoder=encoder, encoder_top=None), ScoringPool(2 * THREADS)
    pairs.cascade = pairs.cascade.served(executor=own_pool.run, on_fallback=on_fallback)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        if backfill:
            backfill.close()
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
    gateway = Gateway(config, cluster, reranker, metrics)
    app.add_middleware(Guard, gateway=gateway, config=config, metrics=metrics)
    if config.cors:  # added last, so that it answers a preflight, which brings no key
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors,
            allow_methods=["GET", "HEAD", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=_EXPOSED_HEADERS,
        )
    app.include_router(PairRoutes(config, pairs, model_name).routes(metrics))
    app.include_router(AskRoute(config, cluster, reranker, pool).routes(metrics))
    app.include_router(_operations(metrics, model_name))
    app.include_router(_page())
    app.openapi()["paths"] |= SEARCH_DOCS
    return app


def _operations(metrics: Metrics, model_name: str) -> APIRouter:
    router = APIRouter(tags=["Operations"])

    @router.head("/health", include_in_schema=False)  # as `wget --spider` and some balancers ask
    @router.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded. It does not depend on the cluster."""
        return {"status": "ok", "version": __version__, "model": model_name}

    @router.get("/metrics", name="metrics", response_class=Response)
    def prometheus() -> Response:
        """Prometheus's text format, summed over the workers."""
        return metrics.reply()

    return router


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
