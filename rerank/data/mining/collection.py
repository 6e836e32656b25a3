"""Documents and their questions, with the views that negatives are mined from."""

import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rerank.data.bm25 import TextSearch
from rerank.data.judgements import beir_file, read_questions
from rerank.indexer.readers import read_rows
from rerank.text.chinese import has_han
from rerank.text.sentences import sentence_spans

_MAX_CHARACTERS = 1400  # a teacher's cost grows with length, and most answers come before this
_MAX_HAN_CHARACTERS = 500
_HELD_OUT_ONE_IN = 16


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
    document: int | None = None
    answer_start: int | None = None


@dataclass(frozen=True)
class Sentence:
    document: int
    start: int
    text: str


class Collection:
    def __init__(self, documents: list[Document], questions: list[Query]) -> None:
        self.documents = documents
        self.questions = questions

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
        return TextSearch([sentence.text for sentence in self.sentences])

    @cached_property
    def passage_search(self) -> TextSearch:
        return TextSearch([document.full_text for document in self.documents])

    @cached_property
    def question_search(self) -> TextSearch:
        return TextSearch([question.text for question in self.questions])

    def answer_sentence(self, question: Query) -> int | None:
        if question.document is None or question.answer_start is None:
            return None
        own = self.sentences_of[question.document]
        return max(
            (s for s in own if self.sentences[s].start <= question.answer_start), default=None
        )


def clipped(text: str) -> str:
    limit = _MAX_HAN_CHARACTERS if has_han(text[:50]) else _MAX_CHARACTERS
    return text if len(text) <= limit else re.sub(r" \S{0,30}$", "", text[:limit])


def load_collection(folder: Path, qrels: str, *, held_out: bool = False) -> Collection:
    """Read only what one qrels file of a BEIR folder names, less or only the held-out titles."""
    answers = {
        question.id: max(question.grades, key=question.grades.__getitem__)
        for question in read_questions(folder, None, qrels)
        if max(question.grades.values()) > 0
    }
    wanted = set(answers.values())
    documents: list[Document] = []
    positions: dict[str, int] = {}
    for row, _ in read_rows(beir_file(folder, "corpus")):
        name, title, text = str(row.get("_id")), row.get("title") or "", row.get("text") or ""
        is_held_out = zlib.crc32((title or name).encode()) % _HELD_OUT_ONE_IN == 0
        if name in wanted and is_held_out == held_out and text.strip():
            positions[name] = len(documents)
            documents.append(Document(title, clipped(text)))
    questions = []
    for row, _ in read_rows(beir_file(folder, "queries")):
        position = positions.get(answers.get(str(row.get("_id")), ""))
        if position is None:
            continue
        start = next((start for start in row.get("answer_starts", []) if start >= 0), None)
        if start is None or start < len(documents[position].text):
            questions.append(Query(row["text"].strip(), position, start))
    return Collection(documents, questions)
