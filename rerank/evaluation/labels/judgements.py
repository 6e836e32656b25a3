"""Questions with relevance judgements (qrels), and the candidates that a search finds for them."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from rerank.errors import InputError
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.bm25 import TextSearch
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.queries import TEXTS, read_topics
from rerank.indexer.readers import read_rows
from rerank.indexer.records import SENTENCE_MARK
from rerank.progress import timed_calls
from rerank.ranking.hits import ReadHit
from rerank.ranking.memory import same_question
from rerank.scorers.base import BaseScorer
from rerank.search.as_json import title_end
from rerank.search.relaxation import Found
from rerank.search.searcher import Searcher, candidates_of

# TREC's have a spare column.
_BARE_QRELS = re.compile(r"([^\s,]+)\s+(?:\S+\s+)?(\S+)\s+(-?\d+(?:[.,]\d*)?)(?:\s+#.*)?")
_SENTENCE_ID = re.compile(rf"{SENTENCE_MARK}\d+$")


@dataclass
class JudgedQuery:
    id: str
    text: str
    grades: dict[str, float] = field(default_factory=dict)  # by document id
    weight: float | None = None  # from clicks, whose grades name every document that was shown
    context: str = "{}"  # as JSON, the other columns that its search needs
    sure: dict[str, float] | None = None  # how surely each is right, if not as its grade says
    _ratings: dict[str, list[float]] = field(default_factory=dict, repr=False)

    def rate(self, document: str, grade: float) -> None:
        """A document that several people rated gets their mean."""
        self._ratings.setdefault(document, []).append(grade)
        self.grades[document] = fmean(self._ratings[document])

    def with_candidates(self, found: Sequence[tuple[str, str, float]]) -> Group:
        """Take (id, text, score). A relevant document that was not found stays missing."""
        ids, best = [text_id for text_id, _, _ in found], max([1, *self.grades.values()])
        return Group(
            self.text,
            [text for _, text, _ in found],
            [self.grades.get(text_id, 0) for text_id in ids],
            [score for _, _, score in found],
            id=self.id,
            text_ids=ids,
            grades=[grade for grade in self.grades.values() if grade > 0],
            shown=None if self.weight is None else frozenset(self.grades),
            weight=self.weight or 1,
            sure=self.sure or {key: grade / best for key, grade in self.grades.items()},
        )


def read_questions(
    path: Path,
    qrels: Path | None,
    split: str,
    context: Sequence[str] = (),
    notices: list[str] | None = None,
) -> list[JudgedQuery]:
    """Read a BEIR folder, queries and their qrels, or queries that list their relevant ids."""
    if path.is_dir():
        path, qrels = beir_file(path, "queries"), qrels or _beir_qrels(path, split)
    notices = [] if notices is None else notices
    if qrels is None:
        return _self_judged(path, context, notices)
    queries = read_topics(path)
    questions: dict[str, JudgedQuery] = {}
    for row in _qrels_rows(qrels):
        query_id = row.filled(columns.QUERY_ID)
        if query_id not in queries:
            raise InputError(
                f"{row.where} judges the query {query_id!r}, which is not in {path}. "
                "Pass the queries that these qrels belong to."
            )
        if query_id not in questions:
            if not (asked := queries[query_id].asked(TEXTS, context, notices)):
                continue
            questions[query_id] = JudgedQuery(query_id, asked[0], context=asked[1])
        if _is_unrated(row):
            notices.append(f"{row.where} was left out: it has no grade.")
        else:
            questions[query_id].rate(row.filled(columns.TEXT_ID), _grade(row))
    return list(questions.values())


def search_corpus(
    folder: Path, questions: Sequence[JudgedQuery], depth: int, language: str = "auto"
) -> list[Group]:
    """Run BM25, in memory, over a BEIR folder's corpus."""
    corpus = list(read_labelled_rows(beir_file(folder, "corpus")))
    ids = [row.filled(columns.ID) for row in corpus]
    titles = [row.identifier(["title"]) for row in corpus]
    texts = [f"{titles[n]} {row.text(columns.TEXT)}".strip() for n, row in enumerate(corpus)]
    search, groups = TextSearch(texts, language), []
    for question in questions:
        found = search.top(question.text, depth)
        group = question.with_candidates([(ids[n], texts[n], score) for n, score in found])
        group.metadata = [_other_fields(corpus[n].data) for n, _ in found]
        group.title_ends = [
            min(len(texts[n]), len(titles[n]) + 1) if titles[n] else 0 for n, _ in found
        ]
        groups.append(group)
    return groups


def search_index(
    searcher: Searcher,
    questions: Sequence[JudgedQuery],
    scorer: BaseScorer | None,
    depth: int | None,
) -> tuple[list[Group], list[Found], list[float]]:
    """Return the groups that `scorer` would be given, their searches, and each one's seconds."""
    calls = [(searcher, question.text, scorer, depth) for question in questions]
    candidates_of(*calls[0])  # opens the index, or the connection
    searches, seconds = timed_calls("Searching", candidates_of, calls)
    groups = with_hits(questions, (search.candidates.hits for search in searches))
    for group, search in zip(groups, searches, strict=True):
        found = search.candidates
        group.query, group.searched = search.question, found.searched
        group.metadata = [_other_fields(hit.get("_source", {})) for hit in found]
        group.title_ends = [title_end(hit, search.found.fields) for hit in found.hits]
        if own := found.similarities:
            group.cosines, group.encoder = list(own.values), own.encoder
    check_ids(questions, groups)
    return groups, searches, seconds


def _other_fields(source: Mapping[str, Any]) -> Mapping[str, Any]:
    own = source.get("metadata")
    return {**own, **source} if isinstance(own, dict) else source


def with_hits(questions: Sequence[JudgedQuery], found: Iterable[Sequence[ReadHit]]) -> list[Group]:
    """A sentence stands for its document, unless the judgements name sentences."""
    by_sentence = any(_SENTENCE_ID.search(key) for question in questions for key in question.grades)

    def candidate(hit: ReadHit) -> tuple[str, str, float]:
        text_id = str(hit.id) if by_sentence else _SENTENCE_ID.sub("", str(hit.id))
        return text_id, hit.text, hit.first_stage_score or 0.0

    each = zip(questions, found, strict=True)
    return [question.with_candidates(list(map(candidate, hits))) for question, hits in each]


def check_ids(questions: Sequence[JudgedQuery], groups: Sequence[Group]) -> None:
    judged = {text_id for question in questions for text_id in question.grades}
    seen = [text_id for group in groups for text_id in group.text_ids]
    if seen and judged and judged.isdisjoint(seen):
        raise InputError(
            f"No hit has an id that the judgements name: they have ids such as {min(judged)!r}, "
            f"and the index such as {seen[0]!r}. Judge documents by the index's own ids."
        )


def beir_file(folder: Path, name: str) -> Path:
    for path in (folder / f"{name}.jsonl", folder / f"{name}.jsonl.gz"):
        if path.is_file():
            return path
    raise InputError(
        f"{folder} is not a BEIR folder: it has no {name}.jsonl. Name a file of labelled data, "
        "or a folder with corpus.jsonl, queries.jsonl and qrels/."
    )


def _beir_qrels(folder: Path, split: str) -> Path:
    path = folder / "qrels" / f"{split}.tsv"
    if not path.is_file():
        present = ", ".join(sorted(file.stem for file in path.parent.glob("*.tsv"))) or "none"
        raise InputError(f"{path} is missing. Set `split` to one that is there: {present}.")
    return path


def _qrels_rows(path: Path) -> Iterable[LabelledRow]:
    lines = (row for row in read_rows(path, format="lines") if not row.data["text"].startswith("#"))
    first = list(itertools.islice(lines, 1))
    if not (first and _BARE_QRELS.fullmatch(first[0].data["text"])):
        yield from read_labelled_rows(path)
        return
    for data, where in itertools.chain(first, lines):
        if not (parts := _BARE_QRELS.fullmatch(data["text"])):
            raise InputError(f"{where} is not a judgement. Write: QUERY-ID 0 DOCUMENT-ID GRADE.")
        yield LabelledRow(
            dict(zip(("query_id", "doc_id", "label"), parts.groups(), strict=True)), where
        )


def _grade(row: LabelledRow) -> float:
    """A row with no grade names a relevant document, unless another column may say otherwise."""
    if row.get(columns.GRADE) not in (None, ""):
        return row.grade()
    if unread := row.unread_labels((*columns.GRADE, *columns.RELEVANT_IDS)):
        raise InputError(
            f"{row.where} has the column {unread[0]!r}, which looks like a label. Name it `label` "
            "(or `clicked`, beside `position`), or remove it if every row is relevant."
        )
    return 1


def _is_unrated(row: LabelledRow) -> bool:
    """Tools such as Quepid export the queries and documents that nobody has rated yet, too."""
    return row.names(columns.GRADE) and row.get(columns.GRADE) in (None, "")


def _self_judged(path: Path, context: Sequence[str], notices: list[str]) -> list[JudgedQuery]:
    questions: dict[tuple[str, str], JudgedQuery] = {}
    for row in read_labelled_rows(path):
        if not (asked := row.asked(columns.QUERY, context, notices)):
            continue
        if _is_unrated(row) and not row.has(["relevant_ids"]):
            notices.append(f"{row.where} was left out: it has no grade.")
            continue
        if not row.has(columns.RELEVANT_IDS):
            raise InputError(
                f"{row.where} names no relevant document. Add the column relevant_ids or doc_id, "
                "or pass the judgements as qrels."
            )
        query_id = row.identifier((*columns.QUERY_ID, *columns.ID)) or str(len(questions) + 1)
        same = same_question(asked[0]), asked[1]
        question = questions.setdefault(same, JudgedQuery(query_id, asked[0], context=asked[1]))
        grade = _grade(row)
        for document in row.texts(columns.RELEVANT_IDS):
            question.rate(document, grade)
    return list(questions.values())
