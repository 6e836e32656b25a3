"""A team's own search as the baseline, planned, fetched and re-ranked as the proxy would."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elasticsearch import BadRequestError, Elasticsearch

from rerank.data.groups import Group
from rerank.data.judgements import JudgedQuery, check_ids, judged_id
from rerank.elastic.fetching import Fetched, Fetcher
from rerank.elastic.planning import LeaveAloneError, plan_search
from rerank.elastic.wire import json_object
from rerank.errors import BackendError, InputError
from rerank.progress import timed_calls
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking
from rerank.retrieval.cluster_requests import OwnSearches, finished
from rerank.settings import Settings

_PLACEHOLDER = re.compile(r"\{\{\s*(?:query|question)\s*\}\}")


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


class TheirSearch:
    def __init__(self, template: dict[str, Any], client: Elasticsearch, settings: Settings) -> None:
        self._template, self._sender = template, OwnSearches(client, settings.index)
        self._settings = dataclasses.replace(settings, first_stage_weight=None)  # each reranker's
        self._fetcher = Fetcher(settings)
        self._fetched: list[Fetched] = []

    def search(
        self, questions: Sequence[JudgedQuery]
    ) -> tuple[list[Group], list[float], list[str]]:
        """Return the groups in the cluster's order, each search's seconds, and notices."""
        calls = [(question.text,) for question in questions]
        found, seconds = timed_calls("Searching", lambda text: finished(self._fetch(text)), calls)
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
        notices = [notice for one in self._fetched for notice in one.notices]
        if self._settings.vector_field and not any(one.similarities for one in self._fetched):
            raise InputError(notices[0] if notices else "No search found a hit to rank.")
        return groups, seconds, notices + [f"A question was left out. {why}" for why in problems]

    def rank(self, reranker: Reranker, number: int, weight: float | None) -> Ranking:
        return self._fetcher.rank(reranker, self._fetched[number], first_stage_weight=weight)

    async def _fetch(self, question: str) -> Fetched | str:
        try:
            plan = plan_search({}, filled(self._template, question), self._settings)
            fetched = await self._fetcher.fetch(self._sender, {0: plan})
        except LeaveAloneError as reason:
            return f"The proxy would not re-rank this search, for the reason `{reason}`."
        except BackendError as error:
            if not isinstance(error.__cause__, BadRequestError):
                raise
            return str(error)  # a `query_string` refuses some questions
        return fetched.get(0, "The cluster's reply has no hits that can be read.")
