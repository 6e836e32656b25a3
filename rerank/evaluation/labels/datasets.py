"""Labelled data in its usual layouts: questions with candidates, or pairs with a class."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from rerank.errors import InputError
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.bm25 import TextSearch
from rerank.evaluation.labels.columns import LabelledRow, read_labelled_rows
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import read_questions, search_corpus
from rerank.indexer.values import clean_text
from rerank.text.sentences import sentence_spans

_NO_AGREEMENT = "-"  # SNLI's label where its annotators had no majority
_MINED_NEGATIVES = 20


class Pair(NamedTuple):
    text_a: str
    text_b: str
    label: str


class _LabelledText(NamedTuple):
    text: str
    label: float
    id: str = ""
    first_stage_score: float | None = None
    fields: Any = None


def read_pairs(path: Path) -> list[Pair]:
    pairs = []
    for row in read_labelled_rows(path):
        texts = row.pair()
        label = row.filled(columns.CLASS)
        if label in ("True", "False") or row.has(["entailment_judgment"]):  # SICK's are in capitals
            label = label.lower()
        if label != _NO_AGREEMENT:
            pairs.append(Pair(*texts, label))
    if not pairs:
        raise InputError(f"{path} has no labelled pair. Give each row a label other than '-'.")
    return pairs


def read_groups(path: Path, *, split: str = "test", depth: int = 100) -> list[Group]:
    """Read a file in any layout, or BM25's top `depth` for one `split` of a BEIR folder."""
    if path.is_dir():
        return search_corpus(path, read_questions(path, None, split), depth)
    rows = list(read_labelled_rows(path))
    if rows[0].has(["candidates"]):
        groups = [_listed(row) for row in rows]
    elif rows[0].has(["qas"]):
        groups = [group for row in rows for group in _squad(row)]
    elif rows[0].has(columns.POSITIVE):
        groups = _positives_and_negatives(rows)
    else:
        groups = _flat(rows)
    for number, group in enumerate(groups, 1):
        group.id = group.id or str(number)
    return groups


def with_bm25(groups: Sequence[Group], language: str = "auto") -> list[Group]:
    """Score each group's own texts, with statistics from every group's."""
    texts = list(dict.fromkeys(text for group in groups for text in group.texts))
    positions = {text: position for position, text in enumerate(texts)}
    search = TextSearch(texts, language)
    return [
        dataclasses.replace(
            group,
            first_stage_scores=search.scores(group.query, [positions[t] for t in group.texts]),
        )
        for group in groups
    ]


def _group(query: str, query_id: str, candidates: Sequence[_LabelledText]) -> Group:
    scores = [one.first_stage_score for one in candidates if one.first_stage_score is not None]
    # Passages that share their document's id have labels of their own, so each must count.
    named = len({one.id for one in candidates} - {""}) == len(candidates)
    return Group(
        query,
        [one.text for one in candidates],
        [one.label for one in candidates],
        scores if len(scores) == len(candidates) else (),
        id=query_id,
        text_ids=[one.id if named else str(n) for n, one in enumerate(candidates, 1)],
        has_ids=named,
        metadata=[one.fields for one in candidates],
    )


def _candidate(row: LabelledRow, ids: columns.Names) -> _LabelledText:
    text = row.text(columns.TEXT)
    return _LabelledText(text, row.grade(), row.identifier(ids), row.first_stage_score(), row.data)


def _listed(row: LabelledRow) -> Group:
    listed, grades = row.objects("candidates", "candidate"), row.get(["grades"])
    if not (grades is None or (type(grades) is list and {*map(type, grades)} <= {int, float})):
        raise InputError(f"{row.where}: grades must list a number for each relevant text.")
    candidates = [_candidate(one, (*columns.ID, *columns.TEXT_ID)) for one in listed]
    query_id = row.identifier((*columns.ID, *columns.QUERY_ID))
    return dataclasses.replace(
        _group(row.filled(columns.QUERY), query_id, candidates), grades=grades or ()
    )


def _flat(rows: Iterable[LabelledRow]) -> list[Group]:
    """One row for each pair, as in WikiQA's own files; or one for each of its raters."""
    found: dict[tuple[str, str], dict[tuple[str, str], list[_LabelledText]]] = {}
    for row in rows:
        key = row.filled(columns.QUERY), row.identifier(columns.QUERY_ID)
        if row.has(columns.RELEVANT_IDS) and not row.has(columns.TEXT):
            raise InputError(
                f"{row.where} names documents by id, and has no 'text'. Add their texts; or "
                "name the index that holds them."
            )
        if not row.has(columns.GRADE):
            raise InputError(
                f"{row.where} has no 'label'. It has: {', '.join(row.data)}. Add a label of 0 or "
                "1; or, if every row is a right answer, name that column 'positive'."
            )
        one = _candidate(row, columns.TEXT_ID)
        found.setdefault(key, {}).setdefault((one.id, one.text), []).append(one)
    return [_group(*key, list(map(_mean_of, pairs.values()))) for key, pairs in found.items()]


def _mean_of(ratings: Sequence[_LabelledText]) -> _LabelledText:
    return ratings[0]._replace(label=fmean(one.label for one in ratings))


def _positives_and_negatives(rows: Iterable[LabelledRow]) -> list[Group]:
    """A question with no negatives gets BM25's best among the other questions' texts."""
    found: dict[str, dict[str, int]] = {}
    for row in rows:
        labels = found.setdefault(row.filled(columns.QUERY), {})
        row.need(columns.POSITIVE)
        labels |= dict.fromkeys(row.texts(columns.POSITIVE), 1)
        labels |= {text: 0 for text in row.texts(columns.NEGATIVE) if text not in labels}
    lacking = {query: labels for query, labels in found.items() if all(labels.values())}
    texts = list(dict.fromkeys(text for labels in found.values() for text in labels))
    if lacking and texts:
        search = TextSearch(texts)
        for number, (query, labels) in enumerate(lacking.items()):
            best = [position for position, _ in search.top(query, _MINED_NEGATIVES)]
            others = [(number + step) % len(texts) for step in (1, 2)]  # in case BM25 finds none
            labels |= {texts[n]: 0 for n in best + others if texts[n] not in labels}
    return [
        _group(query, "", [_LabelledText(text, label) for text, label in labels.items()])
        for query, labels in found.items()
    ]


def _squad(paragraph: LabelledRow) -> Iterator[Group]:
    """A question's candidates are its paragraph's sentences, relevant where an answer starts."""
    context = str(paragraph.need(["context", "text"]))  # uncleaned: answers are offsets into it
    spans = sentence_spans(context)
    for row in paragraph.objects("qas", "question"):
        starts = [answer.need(["answer_start"]) for answer in row.objects("answers", "answer")]
        if not all(isinstance(start, int) for start in starts):
            raise InputError(f"{row.where}: answer_start must be a whole number.")
        answering = {sum(end <= start for _, end in spans) for start in starts if start >= 0}
        candidates = [
            _LabelledText(clean_text(context[start:end]), int(position in answering))
            for position, (start, end) in enumerate(spans)
        ]
        yield _group(row.filled(columns.QUERY), row.identifier(columns.ID), candidates)
