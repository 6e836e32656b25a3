"""Prometheus metrics. Labels come from small sets: no caller can make them grow without end."""

import functools
import os
import time
from collections.abc import Mapping

import prometheus_client as prometheus
from fastapi import Response
from prometheus_client.multiprocess import MultiProcessCollector

from rerank.service.logs import OncePerMinute, log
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
        self.requests = prometheus.Counter(
            "rerank_requests", "Requests answered.", ["route", "status"], registry=own
        )
        self.outcomes = prometheus.Counter(
            "rerank_outcomes", "Requests re-ranked, and why not.", ["outcome"], registry=own
        )
        self.fallbacks = prometheus.Counter(
            "rerank_fallbacks", "Stages left out, and why.", ["stage", "reason"], registry=own
        )
        self.request_seconds = prometheus.Histogram(
            "rerank_request_seconds", "Time to answer.", ["route"], registry=own, buckets=_BUCKETS
        )
        self.stage_seconds = prometheus.Histogram(
            "rerank_stage_seconds", "Time in each stage.", ["stage"], registry=own, buckets=_BUCKETS
        )
        self.arms = prometheus.Counter(
            "rerank_arms", "Search requests in each arm of a rollout.", ["arm"], registry=own
        )
        self.shadow_outcomes = prometheus.Counter(
            "rerank_shadow_outcomes", "Searches measured, and why not.", ["outcome"], registry=own
        )
        self.first_hits = prometheus.Counter(
            "rerank_first_hits", "Re-ranked first pages.", ["arm", "changed"], registry=own
        )
        self.best_relevance = prometheus.Histogram(
            "rerank_best_relevance", "Of a first page.", ["arm"], registry=own, buckets=_TENTHS
        )
        self._searches = prometheus.Counter(
            "rerank_searches",
            "The proxy's searches.",
            ["index", "model", "profile", "outcome"],
            registry=own,
        )
        self._cluster_errors = prometheus.Counter(
            "rerank_cluster_errors", "Calls that got no reply.", ["reason"], registry=own
        )
        self.reloads = prometheus.Counter(
            "rerank_reloads", "Reloads, counted by each worker.", ["outcome"], registry=own
        )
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
        self._limit = OncePerMinute()  # asked here, as to make a log's record is itself costly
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
            if (ending := self._limit.ending((stage, reason), time.time())) is not None:
                message = "Fallback: the %s was left out, for the reason %s.%s"
                log.warning(message, stage, reason, ending, extra={"always": True})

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
