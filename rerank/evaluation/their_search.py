"""A team's own search as the baseline, planned, fetched and re-ranked as the proxy would."""

import asyncio
import dataclasses
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from elasticsearch import BadRequestError, Elasticsearch

from rerank.errors import BackendError, InputError
from rerank.evaluation.contest import THEIR_BASELINE, Contest, index_names
from rerank.evaluation.labels.judgements import JudgedQuery, check_ids, with_hits
from rerank.evaluation.template import QUESTION, VECTOR, Template
from rerank.indexer.elastic import faults
from rerank.progress import timed_calls
from rerank.proxy.fetching import Fetched, Fetcher
from rerank.proxy.planning import LeaveAloneError, plan_search
from rerank.proxy.wire import Search
from rerank.ranking.hits import ReadHit
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking
from rerank.settings import Settings
from rerank.vectors.cached_encoder import load_encoder
from rerank.vectors.own_cluster import OwnCluster


@dataclasses.dataclass
class _Sender:
    cluster: OwnCluster

    async def send(self, searches: Mapping[int, Search]) -> dict[int, Any]:
        with faults.explained(self.cluster.client, self.cluster.index):
            return {key: self.cluster.whole_search(own.body) for key, own in searches.items()}

    async def read(self, target: str) -> dict[str, Any]:
        return self.cluster.read(target)

    def place(self, key: int) -> str:
        return self.cluster.index


class TheirSearch:
    def __init__(
        self,
        template: Template,
        client: Elasticsearch,
        settings: Settings,
        rerankers: Sequence[Reranker],
        signals: Sequence[str],
    ) -> None:
        weighed = (path for reranker in rerankers for path in reranker.cascade.profile.fields)
        self._weighed = list(dict.fromkeys([*signals, *weighed]))
        stages = (reranker.cascade.encoder for reranker in rerankers)
        self._encoder = next((stage.scorer for stage in stages if stage), settings.encoder)
        self._template, self._cluster = template, OwnCluster(client, settings.index)
        self._settings = dataclasses.replace(settings, first_stage_weight=None)  # each reranker's
        self._fetcher = Fetcher(settings)

    def contest(self, questions: Sequence[JudgedQuery]) -> Contest:
        calls = [(question,) for question in questions]
        with ThreadPoolExecutor(1) as thread:  # as this one may have a notebook's event loop
            found, seconds = timed_calls(
                "Searching",
                lambda one: thread.submit(asyncio.run, self._fetch(one)).result(),
                calls,
            )
        problems = [one for one in found if isinstance(one, str)]
        if len(problems) == len(found):
            raise InputError(problems[0])
        kept = [q for q, one in zip(questions, found, strict=True) if isinstance(one, Fetched)]
        fetched = [one for one in found if isinstance(one, Fetched)]
        groups = with_hits(kept, map(_read, fetched))
        texts = [text for group in groups for text in group.texts]
        if texts and not any(texts):
            raise InputError("No hit has text in the fields searched. Name them with --field.")
        check_ids(questions, groups)
        notices = [notice for one in fetched for notice in one.notices]
        if self._settings.vector_field and not any(one.similarities for one in fetched):
            raise InputError(notices[0] if notices else "No search found a hit to rank.")
        notices += [f"A question was left out. {why}" for why in problems]

        def rank(reranker: Reranker, number: int) -> Ranking:
            return self._fetcher.rank(reranker, fetched[number])

        indexes = index_names(self._settings.index, (hit for one in fetched for hit in one.hits))
        return Contest(groups, groups, rank, THEIR_BASELINE, indexes, seconds, notices)

    def _values(self, question: JudgedQuery) -> dict[str, Any]:
        values = json.loads(question.context)
        if VECTOR in self._template.names and VECTOR not in values:
            if not self._encoder:
                raise InputError(
                    "The search has {{vector}}. Name the model that made your vectors with "
                    "--encoder, or give each question a column `vector`."
                )
            self._encoder = encoder = load_encoder(self._encoder, self._settings)
            values[VECTOR] = encoder.question(question.text).tolist()
        return values

    async def _fetch(self, question: JudgedQuery) -> Fetched | str:
        body = self._template.filled(question.text, self._values(question))
        try:
            named = {} if {*QUESTION} & {*self._template.names} else {"rerank_query": question.text}
            plan = plan_search(named, body, self._settings, self._weighed)
            fetched = await self._fetcher.fetch(_Sender(self._cluster), {0: plan})
            for one in fetched.values():
                self._fetcher.compare(one, self._cluster)
        except LeaveAloneError as reason:
            return f"The proxy would not re-rank this search, for the reason `{reason}`."
        except BackendError as error:
            if not isinstance(error.__cause__, BadRequestError):
                raise
            return str(error)  # a `query_string` refuses some questions
        return fetched.get(0, "The cluster's reply has no hits that can be read.")


def _read(fetched: Fetched) -> list[ReadHit]:
    texts_of = fetched.plan.fields.text
    return [ReadHit(h, h.get("_id"), " ".join(texts_of(h)), h["_score"]) for h in fetched.hits]
