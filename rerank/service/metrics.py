"""Prometheus metrics. Labels come from small sets: no caller can make them grow without end."""

import functools
import os
from collections.abc import Mapping

import prometheus_client as prometheus
from fastapi import Response
from prometheus_client.multiprocess import MultiProcessCollector

from rerank.service.logs import log
from rerank.service.replies import RefusalError
from rerank.service.trace import Names, Trace

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_TENTHS = [tenths / 10 for tenths in range(1, 11)]
_MOST_INDEXES = 50
_LONGEST_INDEX = 255


class Metrics:
    def __init__(self) -> None:
        own = prometheus.CollectorRegistry()
        counter = functools.partial(prometheus.Counter, namespace="rerank", registry=own)
        histogram = functools.partial(
            prometheus.Histogram, namespace="rerank", registry=own, buckets=_BUCKETS
        )
        self.requests = counter("requests", "Requests answered.", ["route", "status"])
        self.outcomes = counter("outcomes", "Requests re-ranked, and why not.", ["outcome"])
        self.fallbacks = counter("fallbacks", "Stages left out, and why.", ["stage", "reason"])
        self.request_seconds = histogram("request_seconds", "Time to answer.", ["route"])
        self.stage_seconds = histogram("stage_seconds", "Time in each stage.", ["stage"])
        self.arms = counter("arms", "Search requests in each arm of a rollout.", ["arm"])
        self.shadow_outcomes = counter("shadow_outcomes", "Searches measured.", ["outcome"])
        self.first_hits = counter("first_hits", "Re-ranked first pages.", ["arm", "changed"])
        self.best_relevance = histogram(
            "best_relevance", "Of a first page.", ["arm"], buckets=_TENTHS
        )
        self._searches = counter(
            "searches", "The proxy's searches.", ["index", "model", "profile", "outcome"]
        )
        self._cluster_errors = counter("cluster_errors", "Calls that got no reply.", ["reason"])
        self.reloads = counter("reloads", "Reloads, counted by each worker.", ["outcome"])
        self._workers = prometheus.Gauge(
            "rerank_workers",
            "Workers that serve each model and profile.",
            ["role", "model", "profile"],
            registry=own,
            multiprocess_mode="livesum",
        )
        # From zero, or Prometheus would not see the first one as an increase.
        for outcome in ("ok", "failed"):
            self.reloads.labels(outcome)
        for reason in ("unreachable", "timeout"):
            self._cluster_errors.labels(reason)
        self._series = functools.cache(lambda metric, *labels: metric.labels(*labels))
        self._indexes: set[str] = set()
        self._served: Mapping[str, Names] = {}
        if SHARED_FOLDER in os.environ:  # any worker reports the sum of all
            self._registry = prometheus.CollectorRegistry()
            MultiProcessCollector(self._registry)
        else:
            self._registry = own
            prometheus.ProcessCollector(registry=own)

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._series(self.requests, route, status).inc()
        self._series(self.request_seconds, route).observe(seconds)

    def record(self, trace: Trace) -> None:
        for outcome in trace.outcomes:
            self._series(self.outcomes, outcome or "reranked").inc()
        for stage, seconds in list(trace.seconds.items()):  # a late thread may still add one
            self._series(self.stage_seconds, stage).observe(seconds)
        for stage, reason in trace.fallbacks:
            self._series(self.fallbacks, stage, reason).inc()
            log.warning("Fallback: the %s was left out, for the reason %s.", stage, reason)

    def searched(self, index: str, names: Names, skipped: str | None, *, exists: bool) -> None:
        """Only the first few indexes that the cluster has accepted get a label of their own."""
        is_fit = len(index) <= _LONGEST_INDEX and index.isprintable()
        if exists and is_fit and len(self._indexes) < _MOST_INDEXES:
            self._indexes.add(index)
        label = index if index in self._indexes else "_other"
        self._series(self._searches, label, *names, skipped or "reranked").inc()

    def cluster_failed(self, error: RefusalError) -> str:
        reason = "timeout" if error.status == 504 else "unreachable"
        self._cluster_errors.labels(reason).inc()
        log.error("The cluster failed (%s, status %s). %s", reason, error.status, error)
        return reason

    def serving(self, by_role: Mapping[str, Names]) -> None:
        for count, roles in enumerate((self._served, by_role)):
            for role, names in roles.items():
                self._workers.labels(role, *names).set(count)
        self._served = by_role

    def reply(self) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)
