"""How good `ask`'s answer is on labelled questions, and the confidence to ask of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rerank.answers.confidence import Frequencies
from rerank.evaluation.labels import columns
from rerank.evaluation.labels.columns import read_labelled_rows
from rerank.evaluation.labels.groups import Group
from rerank.evaluation.labels.judgements import beir_file
from rerank.evaluation.metrics import relevant_grades
from rerank.evaluation.thresholds import Verdict, suggest_threshold
from rerank.ranking.hits import read_hits
from rerank.ranking.reranker import Reranker
from rerank.ranking.results import Ranking
from rerank.search.answering import threshold_of, with_answers
from rerank.search.as_json import title_end
from rerank.search.relaxation import Found

TitleEnds = Mapping[str, int]  # by a hit's whole text. A FAQ's entry is answered by its title


@dataclass(frozen=True)
class Trade:
    """What one threshold gives. A share is None if there is no such question."""

    min_confidence: float
    kept: float | None  # of the right answers
    refused: float | None  # of the questions that have no answer
    wrong_refused: float | None  # of the wrong answers to the other questions


@dataclass(frozen=True)
class Answers:
    """An answer is right if the hit that it stands in is relevant."""

    right_first: float  # of the questions that have an answer, whatever its confidence
    current: Trade
    suggested: Trade  # chosen on these same questions, so a little flattered
    rule: str  # by which it was chosen


def judge_answers(
    groups: Sequence[Group],
    rankings: Sequence[Ranking],
    reranker: Reranker,
    title_ends: TitleEnds,
    min_confidence: float | None,
    frequencies: Frequencies | None = None,
) -> Answers | None:
    verdicts = []
    for group, ranking in zip(groups, rankings, strict=True):
        asked = with_answers(
            ranking,
            reranker,
            title_end=lambda hit: title_ends.get(hit.text, 0),
            frequencies=frequencies,
            page=slice(0),
        )
        answer = asked.answer
        right = answer is not None and (group.labels or [])[answer.hit.index] > 0
        confidence = -1.0 if answer is None or answer.confidence is None else answer.confidence
        verdicts.append(Verdict(confidence, right, bool(relevant_grades(group))))
    if all(verdict.confidence < 0 for verdict in verdicts):
        return None
    current = threshold_of(reranker) if min_confidence is None else min_confidence
    suggested, rule = suggest_threshold(verdicts)
    right_first = _share(verdict.correct for verdict in verdicts if verdict.answerable) or 0.0
    return Answers(right_first, _trade(verdicts, current), _trade(verdicts, suggested), rule)


def titles_of_hits(found: Found) -> dict[str, int]:
    hits, fields = found.found.hits, found.found.fields
    return {hit.text: title_end(hit, fields) for hit in read_hits(hits, fields)}


def titles_of_corpus(folder: Path, groups: Sequence[Group]) -> dict[str, int]:
    texts = {i: t for g in groups for i, t in zip(g.text_ids or [], g.texts, strict=True)}
    return {
        text: min(len(text), len(title) + 1)
        for row in read_labelled_rows(beir_file(folder, "corpus"))
        if (text := texts.get(row.filled(columns.ID))) and (title := row.identifier(["title"]))
    }


def _trade(verdicts: list[Verdict], least: float) -> Trade:
    return Trade(
        least,
        _share(v.confidence >= least for v in verdicts if v.correct),
        _share(v.confidence < least for v in verdicts if not v.answerable),
        _share(v.confidence < least for v in verdicts if v.answerable and not v.correct),
    )


def _share(values: Iterable[bool]) -> float | None:
    own = list(values)
    return sum(own) / len(own) if own else None
