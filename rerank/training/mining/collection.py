"""Documents and their questions, with the views that negatives are mined from."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rerank.errors import InputError
from rerank.evaluation.labels.bm25 import TextSearch
from rerank.evaluation.labels.judgements import read_questions
from rerank.indexer.readers import read_rows
from rerank.text.chinese import has_han
from rerank.text.sentences import sentence_spans

MAX_CHARACTERS = 1400  # a teacher's cost grows with length, and most answers come before this
_CHARACTERS_PER_HAN = 2.8  # of English, to say as much
_HELD_OUT_ONE_IN = 16
# Like most first stages, it knows only an identifier's parts, so it finds similar ones.
_ANALYSER = 1


@dataclass(frozen=True)
class Document:
    title: str
    text: str

    @property
    def full_text(self) -> str:
        return f"{self.title} {self.text}".strip()


@dataclass(frozen=True)
class Query:
    text: str
    document: int | None = None  # the position of its best answer
    answer_start: int | None = None
    grades: dict[int, float] = field(default_factory=dict)  # of each judged document, by position


@dataclass(frozen=True)
class Sentence:
    document: int
    start: int
    text: str


@dataclass
class Collection:
    documents: list[Document]
    questions: list[Query]

    @cached_property
    def sentences(self) -> list[Sentence]:
        return [
            Sentence(number, start, document.text[start:end])
            for number, document in enumerate(self.documents)
            for start, end in sentence_spans(document.text)
        ]

    @cached_property
    def sentences_of(self) -> list[list[int]]:
        """For each document, the positions of its sentences in `sentences`."""
        positions: list[list[int]] = [[] for _ in self.documents]
        for position, sentence in enumerate(self.sentences):
            positions[sentence.document].append(position)
        return positions

    @cached_property
    def sentence_search(self) -> TextSearch:
        return TextSearch([sentence.text for sentence in self.sentences], "en", _ANALYSER)

    @cached_property
    def passage_search(self) -> TextSearch:
        return TextSearch([document.full_text for document in self.documents], "en", _ANALYSER)

    @cached_property
    def question_search(self) -> TextSearch:
        return TextSearch([question.text for question in self.questions], "en", _ANALYSER)

    def answer_sentence(self, question: Query) -> int | None:
        if question.document is None or question.answer_start is None:
            return None
        own = self.sentences_of[question.document]
        return max(
            (s for s in own if self.sentences[s].start <= question.answer_start), default=None
        )


def clipped(text: str, characters: int = MAX_CHARACTERS) -> str:
    limit = round(characters / _CHARACTERS_PER_HAN) if has_han(text[:50]) else characters
    return text if len(text) <= limit else re.sub(r" \S{0,30}$", "", text[:limit])


def load_collection(
    folder: Path,
    qrels: str | None,
    *,
    held_out: bool = False,
    unjudged: bool = False,
    share: float = 1,
    characters: int = MAX_CHARACTERS,
) -> Collection:
    """Read a BEIR folder, less or only its held-out titles.

    With `qrels`, only what that file names is read, unless `unjudged` lets the rest in. Without,
    the folder may have only a corpus or only queries. `share` keeps that much of the titles.
    """

    def kept(key: str) -> bool:
        digest, part = divmod(zlib.crc32(key.encode()), _HELD_OUT_ONE_IN)
        return (part == 0) == held_out and digest % 1000 < 1000 * share

    judged = {q.id: q.grades for q in read_questions(folder, None, qrels)} if qrels else {}
    named = {name for grades in judged.values() for name in grades}
    everything = unjudged or not qrels
    documents: list[Document] = []
    positions: dict[str, int] = {}
    for row in _rows(folder, "corpus"):
        name, title, text = str(row.get("_id")), row.get("title") or "", row.get("text") or ""
        if (everything or name in named) and kept(title or name) and text.strip():
            positions[name] = len(documents)
            documents.append(Document(title, clipped(text, characters)))
    questions = []
    for row in _rows(folder, "queries"):
        text, own = (row.get("text") or "").strip(), judged.get(str(row.get("_id")), {})
        grades = {positions[name]: grade for name, grade in own.items() if name in positions}
        if any(grades.values()):
            best = max(grades, key=grades.__getitem__)
            start = next((start for start in row.get("answer_starts", []) if start >= 0), None)
            if start is None or start < len(documents[best].text):
                questions.append(Query(text, best, start, grades))
        elif everything and text and not own and kept(text):
            questions.append(Query(text))
    if not (documents or questions or held_out):
        raise InputError(
            f"{folder} has nothing to train on. It needs corpus.jsonl or queries.jsonl."
        )
    return Collection(documents, questions)


def _rows(folder: Path, name: str) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob(f"{name}.jsonl*"))[:1]:
        yield from (row.data for row in read_rows(path))
