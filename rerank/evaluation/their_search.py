"""A team's own search as the baseline, planned, fetched and re-ranked as the proxy would."""

import asyncio
import dataclasses
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote

from elasticsearch import ApiError, BadRequestError, Elasticsearch

from rerank.data.groups import Group
from rerank.data.judgements import JudgedQuery, check_ids, judged_id
from rerank.errors import BackendError, InputError
from rerank.indexer.elastic import faults
from rerank.progress import timed_calls
from rerank.ranking.results import Ranking
from rerank.reranker import Reranker, weight_of
from rerank.service.config import ServiceConfig
from rerank.service.proxy.apply import order_of
from rerank.service.proxy.cluster import Reply
from rerank.service.proxy.pipeline import Fetched, Pipeline
from rerank.service.proxy.plan import LeaveAloneError, json_object, plan_search
from rerank.service.proxy.sender import Sender
from rerank.service.replies import dump
from rerank.settings import Settings

_PLACEHOLDER = re.compile(r"\{\{\s*(?:query|question)\s*\}\}")
_JSON = {"accept": "application/json", "content-type": "application/json"}


def read_template(path: Path) -> dict[str, Any]:
    try:
        template = json_object(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not template or filled(template, "") == template:
        raise InputError(
            f"{path} must be a search's JSON body, with the question's place marked inside "
            'quotes, as in {"query": {"match": {"title": "{{query}}"}}}.'
        )
    return template


def filled(value: Any, question: str) -> Any:
    """The template is parsed first, so a question can never change its structure."""
    if isinstance(value, dict):
        return {key: filled(inner, question) for key, inner in value.items()}
    if isinstance(value, list):
        return [filled(inner, question) for inner in value]
    return _PLACEHOLDER.sub(lambda _: question, value) if isinstance(value, str) else value


@dataclasses.dataclass
class _OwnCredentials:
    """In place of a caller of the proxy."""

    client: Elasticsearch
    name: str

    async def ask(self, method: str, target: str, body: bytes) -> Reply:
        def request() -> Any:
            reply = self.client.perform_request(method, target, headers=_JSON, body=body or None)
            return faults.complete(reply.body)

        with faults.explained(self.client, self.name):
            try:
                return Reply(200, [], dump(faults.retried(request, patient=False)))
            except ApiError as error:
                if method != "GET":  # a mapping may be hidden from a reader
                    raise
                return Reply(error.status_code, [], b"")


class TheirSearch:
    def __init__(self, template: dict[str, Any], client: Elasticsearch, settings: Settings) -> None:
        self._template, self._caller = template, _OwnCredentials(client, settings.index)
        # Each reranker brings its own model and weight.
        self._settings = dataclasses.replace(
            settings, model=Settings.model, first_stage_weight=None
        )
        self._pipeline = Pipeline(ServiceConfig(self._settings))
        self._fetched: list[Fetched] = []

    def search(
        self, questions: Sequence[JudgedQuery]
    ) -> tuple[list[Group], list[float], list[str]]:
        """Return the groups in the cluster's order, each search's seconds, and notices."""
        with ThreadPoolExecutor(1) as thread:  # a notebook already runs an event loop in this one
            found, seconds = timed_calls(
                "Searching",
                lambda text: thread.submit(asyncio.run, self._fetch(text)).result(),
                [(question.text,) for question in questions],
            )
        problems = [one for one in found if isinstance(one, str)]
        if len(problems) == len(found):
            raise InputError(problems[0])
        groups, text_id = [], judged_id(questions)
        for question, one in zip(questions, found, strict=True):
            if isinstance(one, Fetched):
                self._fetched.append(one)
                hits = [
                    (
                        text_id(hit.get("_id")),
                        " ".join(one.plan.fields.text(hit)),
                        hit["_score"] or 0,
                    )
                    for hit in one.hits
                ]
                groups.append(question.with_candidates(hits))
        texts = [text for group in groups for text in group.texts]
        if texts and not any(texts):
            raise InputError("No hit has text in the fields searched. Name them with --field.")
        check_ids(questions, groups)
        return groups, seconds, [f"A question was left out. {problem}" for problem in problems]

    def rank(self, reranker: Reranker, number: int, weight: float | None) -> Ranking:
        fetched = self._fetched[number]
        plan = fetched.plan.with_weight(weight_of(reranker) if weight is None else weight)
        ranking = self._pipeline.rank(reranker, dataclasses.replace(fetched, plan=plan), None)
        if ranking.skipped:
            return ranking
        by_index = {hit.index: hit for hit in ranking}
        hits = (by_index[at] for at in order_of(plan, fetched.hits, ranking))
        return Ranking(ranking.query, hits, ranking.notices, ranking.answered)

    async def _fetch(self, question: str) -> Fetched | str:
        sender = Sender(self._caller, f"/{quote(self._settings.index, safe=',*:')}/_search")
        try:
            plan = plan_search({}, filled(self._template, question), self._settings)
            fetched = await self._pipeline.fetch(sender, {0: plan})
        except LeaveAloneError as reason:
            return f"The proxy would not re-rank this search, for the reason `{reason}`."
        except BackendError as error:
            if not isinstance(error.__cause__, BadRequestError):
                raise
            return str(error)  # a `query_string` refuses some questions
        return fetched.get(0, "The cluster's reply has no hits that can be read.")
