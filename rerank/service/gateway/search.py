"""`_search` and `_msearch`: re-rank what can be, and send the rest as the caller wrote it."""

import asyncio
import functools
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote_plus

from fastapi import Request, Response

from rerank.proxy.planning import OWN_HEADERS, OWN_PARAMETERS, is_all_json, own_parameters
from rerank.proxy.rewriting import written
from rerank.service.config import ServiceConfig
from rerank.service.deployment import Deployment
from rerank.service.gateway.batch import Batch, Setup, read_batch
from rerank.service.gateway.cluster import Caller
from rerank.service.gateway.remarks import AMBIGUOUS, mark_uncut, questions_header
from rerank.service.gateway.request_log import RequestLog, lines_of, questions_of
from rerank.service.gateway.reranking import Outcome, Reranking
from rerank.service.gateway.rollout import Done, Outcomes, Rollout, Run
from rerank.service.gateway.sender import MultiSender, Sender
from rerank.service.gateway.streaming import forward
from rerank.service.gateway.targets import target_of
from rerank.service.gateway.templates import rendered
from rerank.service.metrics import Metrics
from rerank.service.routing import Route
from rerank.service.trace import Names, current_trace

T = TypeVar("T")

_BYTES_READ_ON_THE_LOOP = 64 * 2**10
_OF_THE_REPLY = ("filter_path", "pretty")


class Answer(NamedTuple):
    response: Response
    reply: dict[str, Any] | None = None  # its content before any `filter_path`, if that was read


class SearchProxy:
    def __init__(self, config: ServiceConfig, deployment: Deployment, metrics: Metrics) -> None:
        self._deployment, self._metrics = deployment, metrics
        self._reranking = Reranking(config, deployment.pool)
        self._rollout = Rollout(config, metrics)
        self._log = RequestLog(config.request_log) if config.request_log else None

    async def search(
        self,
        caller: Caller,
        route: Route,
        query: str,
        headers: Mapping[str, str],
        request: Request,
        body: bytes,
    ) -> Response:
        models, trace = self._deployment.models, current_trace.get()
        if self._deployment.pool.is_full() and self._can_go_unread(route, query, headers, body):
            response = await forward(caller, request.method, _without((), route.path, query), body)
            trace.names = models.current.names
            trace.outcomes, trace.fallbacks = ["overloaded"], [("model", "overloaded")]
            exists = response.status_code == 200
            self._metrics.searched(route.indexes, trace.names, "overloaded", exists=exists)
            return response
        parameters = own_parameters(dict(parse_qsl(query, keep_blank_values=True)), headers)
        arm = self._rollout.arm_of(headers, models)
        reranks = arm in ("rerank", "challenger")
        batch = await _read(caller, route, parameters, headers, body)
        for asked in batch.searches:
            settings, target = await target_of(caller, asked, models.settings)
            current, challenger = models.rankers_for(settings)
            ranker = (arm == "challenger" and challenger) or current
            batch.setups.append(Setup(settings, target, ranker))
        await _sized(body, batch.plan)
        questions = await _sized(body, questions_of, batch) if self._log else {}

        sender, answer = _sender(caller, parameters, batch), None
        run = functools.partial(self._reranking.run, models.fetcher, sender, batch)
        outcomes = {key: Outcome(reason) for key, reason in batch.reasons.items()}
        if reranks and batch.plans:
            answer = await _reranked(run, sender, batch, parameters, outcomes)
        else:
            outcomes |= dict.fromkeys(batch.plans, Outcome(arm))
        uncut = _uncut(batch, outcomes)
        if answer is None and (questions or uncut):
            answer = await _read_on_the_way(caller, request.method, query, batch, parameters)
        if answer is None:
            path = _without(OWN_PARAMETERS, route.path, query)
            answer = Answer(await forward(caller, request.method, path, batch.whole))

        response, reply = answer
        if uncut and reply:
            mark_uncut(response, uncut, len(batch.searches))
        if batch.plans:
            response.headers["X-Rerank-Query"] = questions_header(batch)
        if self._rollout.is_on(models):
            response.headers["X-Rerank-Arm"] = arm
        names = [own.ranker.names if reranks else Names() for own in batch.setups]
        self._record(batch, outcomes, arm, names, is_accepted=response.status_code == 200)
        write: Done = lambda shadowed: None  # noqa: E731
        if self._log:
            name = response.headers["X-Rerank-Id"] = uuid.uuid4().hex
            about = {"request_id": name, "opaque_id": headers.get("x-opaque-id"), "arm": arm}
            lines = lines_of(batch, questions, outcomes, names, reply, **about)
            write = functools.partial(self._log.write, lines)
        if arm == "shadow" and batch.plans and response.status_code == 200:
            self._rollout.shadow(run, batch.plans, write)
        else:
            write({})
        return response

    def _can_go_unread(
        self, route: Route, query: str, headers: Mapping[str, str], body: bytes
    ) -> bool:
        """Under overload most searches are forwarded, and to read them would starve the model."""
        if self._log or self._rollout.is_on(self._deployment.models) or route.kind != "search":
            return False
        has_ours = "rerank" in unquote_plus(query) or any(map(headers.get, OWN_HEADERS.values()))
        is_paged = b"search_after" in body or "scroll" in route.path + query
        return not (has_ours or is_paged or route.is_template)

    def _record(
        self, batch: Batch, outcomes: Outcomes, arm: str, names: list[Names], *, is_accepted: bool
    ) -> None:
        trace = current_trace.get()
        self._rollout.measure(arm, outcomes.values())
        trace.outcomes = [outcomes[key].skipped for key in sorted(outcomes)]
        trace.names = names[0]
        trace.notices += [AMBIGUOUS] * ("needs-rerank_query" in trace.outcomes)
        for asked, own, why in zip(batch.searches, names, trace.outcomes, strict=True):
            if is_accepted and why == "cluster-error":  # or else the fault was the search's own
                trace.fallbacks.append(("wider search", why))
            exists = is_accepted and why != "cluster-error"
            self._metrics.searched(asked.index, own, why, exists=exists)


async def _sized(body: bytes, work: Callable[..., T], *arguments: Any) -> T:
    if len(body) > _BYTES_READ_ON_THE_LOOP:
        return await asyncio.to_thread(work, *arguments)
    return work(*arguments)


async def _read(
    caller: Caller,
    route: Route,
    parameters: dict[str, str],
    headers: Mapping[str, str],
    body: bytes,
) -> Batch:
    is_json = is_all_json(parameters, headers, body)
    batch = await _sized(body, read_batch, route, body, is_json, parameters)
    if route.is_template:
        given = {key: one.body for key, one in enumerate(batch.searches) if one.body is not None}
        found = await asyncio.gather(*(rendered(caller, parameters, one) for one in given.values()))
        for key, search in zip(given, found, strict=True):
            batch.searches[key].body = search
            if search is None:
                batch.reasons[key] = "template"
                current_trace.get().fallbacks.append(("template", "not-rendered"))
    return batch


async def _reranked(
    run: Run, sender: Sender, batch: Batch, parameters: dict[str, str], outcomes: Outcomes
) -> Answer | None:
    """Add the plans' outcomes. Return None if the request has to be sent as it came."""
    is_opensearch = sender.caller.cluster.is_opensearch
    if isinstance(sender, MultiSender):
        reply = await _responses(run, sender, batch, outcomes)
    else:
        outcomes |= await run()
        reply = outcomes[0].result
        if reply and batch.route.is_template and is_opensearch:
            reply["status"] = 200  # which its template route adds
    if reply and sender.first_reply:
        with suppress(ValueError):
            content = written(reply, parameters, is_opensearch=is_opensearch)
            return Answer(sender.first_reply.response(content), reply)
    for key in batch.plans:
        if outcomes[key].result:
            outcomes[key] = Outcome("not-json" if reply else "cluster-error")
    refusal = sender.refusal()
    return Answer(refusal.response()) if refusal else None


async def _responses(
    run: Run, sender: MultiSender, batch: Batch, outcomes: Outcomes
) -> dict[str, Any] | None:
    started = time.perf_counter()
    left_alone = sender.as_written(batch.reasons)
    ranked, responses = await asyncio.gather(run(), left_alone)
    outcomes |= ranked
    if sender.refusal() or not (responses or any(one.result for one in ranked.values())):
        return None
    responses |= {key: one.result for key, one in ranked.items() if one.result}
    responses |= await sender.as_written([key for key, one in ranked.items() if not one.result])
    if len(responses) < len(outcomes):
        return None
    took = round(1000 * (time.perf_counter() - started))
    return {"took": took, "responses": [responses[key] for key in sorted(responses)]}


async def _read_on_the_way(
    caller: Caller, method: str, query: str, batch: Batch, parameters: dict[str, str]
) -> Answer | None:
    """Forward a request whose reply is to be read. Its `filter_path` could hide the ids."""
    here = _OF_THE_REPLY if "filter_path" in parameters else ()
    target = _without((*OWN_PARAMETERS, *here), batch.route.path, query)
    sent = await caller.ask(method, target, batch.whole)
    if not ((reply := sent.json()) and here):
        return Answer(sent.response(), reply)
    with suppress(ValueError):
        content = written(reply, parameters, is_opensearch=caller.cluster.is_opensearch)
        return Answer(sent.response(content), reply)
    return None


def _uncut(batch: Batch, outcomes: Outcomes) -> dict[int, str]:
    """Return why each search that asked for a cut-off did not get it."""
    return {
        key: why
        for key, asked in enumerate(batch.searches)
        if (why := outcomes[key].skipped) and why != "no-hits"
        if asked.parameters.get("rerank_min_relevance", "").strip("0.")
    }


def _sender(caller: Caller, parameters: dict[str, str], batch: Batch) -> Sender:
    if batch.route.kind == "search":
        return Sender(caller, batch.route)
    ours = (*OWN_PARAMETERS, *_OF_THE_REPLY)
    return MultiSender(caller, batch, {k: v for k, v in parameters.items() if k not in ours})


def _without(names: Collection[str], path: str, query: str) -> str:
    kept = [pair for pair in query.split("&") if unquote_plus(pair.partition("=")[0]) not in names]
    return f"{path}?{'&'.join(kept)}" if any(kept) else path
