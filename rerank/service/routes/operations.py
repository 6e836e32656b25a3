"""The routes that load balancers and Prometheus ask."""

import asyncio
import time

from fastapi import APIRouter, Response

from rerank import __version__
from rerank.service.config import SCORING_SECONDS, ServiceConfig
from rerank.service.deployment import Deployment
from rerank.service.gateway.cluster import Cluster
from rerank.service.metrics import Metrics
from rerank.service.replies import RefusalError, json_reply

_PROBE_KEPT_SECONDS = 1  # anyone may ask, so the cluster is asked no more often than this
_STUCK_SECONDS = 2 * SCORING_SECONDS


class OperationRoutes:
    def __init__(
        self,
        config: ServiceConfig,
        deployment: Deployment,
        cluster: Cluster | None,
        metrics: Metrics,
    ) -> None:
        self._deployment, self._cluster, self._metrics = deployment, cluster, metrics
        self._probe: asyncio.Task[str | None] | None = None
        self._probed_at, self._has_key = 0.0, bool(config.api_key)

    def routes(self) -> APIRouter:
        router = APIRouter(tags=["Operations"])
        for path, handler in (("/health", self.health), ("/_rerank/ready", self.ready)):
            router.get(path)(handler)
            # As `wget --spider` and some balancers ask.
            router.head(path, include_in_schema=False)(handler)
        router.get("/metrics", response_class=Response)(self.metrics)
        return router

    async def health(self) -> dict[str, str]:
        """Answers once the model is loaded. It does not depend on the cluster."""
        model = self._deployment.models.current.names.model
        return {"status": "ok", "version": __version__, "model": model}

    async def ready(self) -> Response:
        """200 if this worker can serve; 503 if the cluster is down or the model is stuck."""
        fault = await self._cluster_fault(self._cluster) if self._cluster else None
        if self._deployment.pool.seconds_stuck() > _STUCK_SECONDS:
            fault = "model-stuck"
        roles = {role: own._asdict() for role, own in self._deployment.models.by_role.items()}
        for names in roles.values() if self._has_key else ():
            del names["profile"]  # which is often named for its index
        reply = {"ready": not fault} | ({"reason": fault} if fault else {}) | roles.pop("current")
        return json_reply(reply | roles, 503 if fault else 200, {"Cache-Control": "no-store"})

    def metrics(self) -> Response:
        """Prometheus's text format, summed over the workers."""
        return self._metrics.reply()

    async def _cluster_fault(self, cluster: Cluster) -> str | None:
        is_old = time.monotonic() - self._probed_at > _PROBE_KEPT_SECONDS
        if not self._probe or (self._probe.done() and is_old):
            self._probe = asyncio.create_task(self._probed(cluster))
        return await asyncio.shield(self._probe)

    async def _probed(self, cluster: Cluster) -> str | None:
        try:
            await cluster.probe()
        except RefusalError as error:
            return f"cluster-{self._metrics.cluster_failed(error)}"
        finally:
            self._probed_at = time.monotonic()
        return None
