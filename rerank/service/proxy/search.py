"""`_search` and `_msearch`: re-rank what can be, and send the rest as the caller wrote it."""

import asyncio
import functools
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from fastapi import Request, Response

from rerank.elastic.planning import OWN_PARAMETERS, is_all_json, own_parameters
from rerank.elastic.rewriting import written
from rerank.ranking.reranker import Reranker
from rerank.service.config import ServiceConfig
from rerank.service.metrics import Metrics
from rerank.service.proxy.batch import Batch, many_searches, one_search
from rerank.service.proxy.cluster import Caller
from rerank.service.proxy.reranking import Outcome, Reranking
from rerank.service.proxy.rollout import Rollout
from rerank.service.proxy.sender import MultiSender, Sender
from rerank.service.routing import Route
from rerank.service.trace import current_trace

_BYTES_READ_ON_THE_LOOP = 64 * 2**10


class SearchProxy:
    def __init__(self, config: ServiceConfig, reranker: Reranker, metrics: Metrics) -> None:
        self._settings = config.settings
        self._run = functools.partial(Reranking(config).run, reranker)
        self._rollout = Rollout(config, self._run, metrics)

    async def search(
        self, caller: Caller, route: Route, query: str, request: Request, body: bytes
    ) -> Response:
        given = dict(parse_qsl(query, keep_blank_values=True))
        parameters = own_parameters(given, request.headers)
        batch = await self._batch(route, parameters, request.headers, body)
        sender, arm = (
            _sender(caller, route, parameters, batch),
            self._rollout.arm_of(request.headers),
        )
        outcomes = {key: Outcome(reason) for key, reason in batch.reasons.items()}
        response = None
        if arm == "rerank" and batch.plans:
            response = await self._reranked(sender, batch, parameters, outcomes)
        else:
            outcomes |= dict.fromkeys(batch.plans, Outcome(arm))
        if response is None:
            target = _without_ours(route.path, query)
            response = (await caller.forward(request.method, target, batch.whole)).response()
        if arm == "shadow" and batch.plans and response.status_code == 200:
            self._rollout.shadow(sender, batch.plans)
        if self._rollout.is_on:
            response.headers["X-Rerank-Arm"] = arm
        self._rollout.measure(arm, outcomes.values())
        current_trace.get().outcomes = [outcomes[key].skipped for key in sorted(outcomes)]
        return response

    async def _batch(
        self, route: Route, parameters: dict[str, str], headers: Mapping[str, str], body: bytes
    ) -> Batch:
        if route.path == "/_search/scroll":
            return Batch(body, reasons={0: "scroll"})
        read = many_searches if route.kind == "msearch" else one_search
        arguments = (body, is_all_json(parameters, headers, body), parameters, self._settings)
        if len(body) > _BYTES_READ_ON_THE_LOOP:
            return await asyncio.to_thread(read, *arguments)
        return read(*arguments)

    async def _reranked(
        self, sender: Sender, batch: Batch, parameters: dict[str, str], outcomes: dict[int, Outcome]
    ) -> Response | None:
        """Add the plans' outcomes. Return None if the request has to be sent as it came."""
        if isinstance(sender, MultiSender):
            reply = await self._responses(sender, batch, outcomes)
        else:
            outcomes |= await self._run(sender, batch.plans)
            reply = outcomes[0].result
        if reply and sender.first_reply:
            with suppress(ValueError):
                return sender.first_reply.response(written(reply, parameters))
        for key in batch.plans:
            if outcomes[key].result:
                outcomes[key] = Outcome("not-json" if reply else "cluster-error")
        refusal = sender.refusal()
        return refusal.response() if refusal else None

    async def _responses(
        self, sender: MultiSender, batch: Batch, outcomes: dict[int, Outcome]
    ) -> dict[str, Any] | None:
        started = time.perf_counter()
        left_alone = sender.send_lines({key: batch.bodies[key] for key in batch.reasons})
        ranked, responses = await asyncio.gather(self._run(sender, batch.plans), left_alone)
        outcomes |= ranked
        if sender.refusal():
            return None
        responses |= {key: one.result for key, one in ranked.items() if one.result}
        failed = {key: batch.bodies[key] for key, one in ranked.items() if not one.result}
        responses |= await sender.send_lines(failed)
        if len(responses) < len(outcomes):
            return None
        took = round(1000 * (time.perf_counter() - started))
        return {"took": took, "responses": [responses[key] for key in sorted(responses)]}


def _sender(caller: Caller, route: Route, parameters: dict[str, str], batch: Batch) -> Sender:
    if route.kind == "search":
        return Sender(caller, route.path)
    ours = (*OWN_PARAMETERS, "filter_path", "pretty")
    kept = {name: value for name, value in parameters.items() if name not in ours}
    return MultiSender(caller, route.path, kept, batch.headers)


def _without_ours(path: str, query: str) -> str:
    pairs = query.split("&")
    kept = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]) not in OWN_PARAMETERS]
    return f"{path}?{'&'.join(kept)}" if any(kept) else path
