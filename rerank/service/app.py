"""The ASGI application: every route, behind the guard."""

import functools
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException

from rerank import __version__
from rerank.ranking.stages import Stage
from rerank.reranker import Reranker
from rerank.scorers.loading import Model, load_scorer
from rerank.service.config import ServiceConfig
from rerank.service.guard import Guard
from rerank.service.metrics import Metrics
from rerank.service.proxy.cluster import Cluster
from rerank.service.proxy.search import SearchProxy
from rerank.service.replies import RefusalError
from rerank.service.routes.ask import AskRoute
from rerank.service.routes.pairs import PairRoutes
from rerank.service.scoring import ScoringPool
from rerank.service.threads import RequestThreads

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
}


def create_app(config: ServiceConfig, model: Model | None = None) -> FastAPI:
    """Load the models and build the application. `model` stands in for the settings' one."""
    settings, metrics = config.settings, Metrics()
    cluster = Cluster(settings, config.queue) if settings.uses_elasticsearch else None
    pool, scorer = ScoringPool(), load_scorer(model or settings.model, settings.device)
    stage = functools.partial(Stage, fail_open=True, executor=pool.run)
    refiner = None
    if settings.refine:
        refiner = stage(load_scorer(settings.refine, settings.device), refines=True)
    reranker = Reranker(
        stage(scorer),
        first_stage_weight=settings.first_stage_weight,
        refine=refiner,
        refine_top=settings.refine_top,
    )
    model_name = Path(settings.model).name  # not the whole path, which is nobody's business
    threads = RequestThreads(config.queue, metrics)

    app = FastAPI(
        title="rerank",
        version=__version__,
        summary="Re-ranks Elasticsearch's hits, or any texts, for a question.",
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_such_route},
    )
    app.add_middleware(Guard, config=config, metrics=metrics)
    app.include_router(SearchProxy(config, cluster, reranker).routes(threads))
    app.include_router(PairRoutes(Reranker(stage(scorer)), model_name).routes(threads))
    app.include_router(AskRoute(config, cluster, reranker, pool).routes(threads))
    app.include_router(_operations(metrics, model_name))
    app.include_router(_page())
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
    # Clients that release a scroll when they finish it overlook a 404, but not a 405.
    is_scroll = request.scope["path"] == "/_search/scroll"
    raise RefusalError(
        404 if is_scroll else error.status_code,
        f"There is no route {request.method} {request.scope['path'][:200]}. /docs lists the "
        "routes. The service forwards only searches: send other requests to the cluster itself.",
        error.headers,
    )
