"""Prometheus metrics. Labels come from small fixed sets, never from a request."""

import os

import prometheus_client as prometheus
from fastapi import Response
from prometheus_client.multiprocess import MultiProcessCollector

from rerank.service.trace import Trace

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_TENTHS = [tenths / 10 for tenths in range(1, 11)]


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
        if SHARED_FOLDER in os.environ:  # any worker reports the sum of all
            self._registry = prometheus.CollectorRegistry()
            MultiProcessCollector(self._registry)
        else:
            self._registry = own
            prometheus.ProcessCollector(registry=own)

    def record(self, trace: Trace) -> None:
        for outcome in trace.outcomes:
            self.outcomes.labels(outcome or "reranked").inc()
        for stage, seconds in trace.seconds.items():
            self.stage_seconds.labels(stage).observe(seconds)

    def reply(self) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)
