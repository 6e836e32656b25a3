"""Questions whose answers are labelled, some with none, and the records that they are put to."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.command import ROOT
from rerank.evaluation.labels.judgements import beir_file, read_questions
from rerank.indexer.readers import read_rows

LONGEST_RIGHT = 600


class Question(NamedTuple):
    text: str
    spans: list[tuple[str, int, int]]  # a record's id, and offsets into its text
    entries: frozenset[str] = frozenset()  # or a FAQ's entries, any part of which is right

    @property
    def answerable(self) -> bool:
        return bool(self.spans or self.entries)

    def is_answered_by(self, record: str, start: int, end: int) -> bool:
        """An answer must cover half of a span, or half of it must lie in one."""
        return end - start <= LONGEST_RIGHT and (
            record in self.entries
            or any(
                2 * (min(end, last) - max(start, first)) >= min(last - first, end - start)
                for own, first, last in self.spans
                if own == record
            )
        )


class AnswerSet(NamedTuple):
    records: list[dict[str, Any]]
    questions: list[Question]


def _rows(path: Path) -> list[dict[str, Any]]:
    return [row.data for row in read_rows(path)]


def _spanned(data: Path, name: str) -> AnswerSet:
    questions = [
        Question(row["query"], [(one["id"], one["start"], one["end"]) for one in row["answers"]])
        for row in _rows(data / "answers" / name / "questions.jsonl.gz")
    ]
    return AnswerSet(_rows(data / "answers" / name / "passages.jsonl.gz"), questions)


def _asked(name: str) -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("faq_questions.toml").read_text("utf-8"))[name]


def _debian(data: Path, name: str) -> AnswerSet:
    passages, asked = _rows(beir_file(data / "domains" / name, "corpus")), _asked(name)
    titles = {passage["_id"]: passage["title"] for passage in passages}
    left_out = {titles[entry] for entry in list(asked)[3::4]}
    kept = [passage for passage in passages if passage["title"] not in left_out]
    questions = [
        Question(text, [], frozenset(p["_id"] for p in kept if p["title"] == titles[entry]))
        for entry in asked
        for text in asked[entry]
    ]
    return AnswerSet(kept, questions)


def _example(data: Path, name: str) -> AnswerSet:
    asked = _asked(name)
    questions = [
        Question(text, [], frozenset({entry} - {"none"}))
        for entry in asked
        for text in asked[entry]
    ]
    return AnswerSet(_rows(ROOT / f"examples/{name}.jsonl"), questions)


def _judged(data: Path, name: str, records: list[dict[str, Any]]) -> AnswerSet:
    kept = {record["_id"] for record in records}
    return AnswerSet(
        records,
        [
            Question(one.text, [], frozenset(kept & {key for key, n in one.grades.items() if n}))
            for one in read_questions(data / name, None, "test")
        ],
    )


def _stackfaq(data: Path, name: str) -> AnswerSet:
    return _judged(data, name, _rows(beir_file(data / name, "corpus")))


def _hint3(data: Path, name: str) -> AnswerSet:
    """One shop's intents as a FAQ in which only the questions tell: each has one stock answer."""
    intents = [row for row in _rows(beir_file(data / name, "corpus")) if "curekart" in row["_id"]]
    whole = _judged(data, name, intents)
    entries = [
        {
            "id": f"{row['_id']}/{n}",
            "question": example,
            "answer": "Our team will help you with that.",
        }
        for number, row in enumerate(intents)
        if number % 4
        for n, example in enumerate(row["text"].split(" / ")[:5])
    ]
    ids = [entry["id"] for entry in entries]
    questions = [
        one._replace(entries=frozenset(key for key in ids if key.split("/")[0] in one.entries))
        for one in whole.questions
        if one.entries
    ]
    return AnswerSet(entries, questions)


READERS: dict[str, Callable[[Path, str], AnswerSet]] = {
    "tv-manual": _spanned,
    "squad": _spanned,
    "cmrc": _spanned,
    "faq": _example,
    "faq-zh": _example,
    "en-debian-faq": _debian,
    "zh-debian-faq": _debian,
    "hint3": _hint3,
    "stackfaq": _stackfaq,
}
REPORTED_ONLY = ("stackfaq",)  # part of the suite, so nothing is chosen on it
