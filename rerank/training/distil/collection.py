"""Documents and their questions, with the views that negatives are mined from."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rerank.errors import InputError
from rerank.text.chinese import has_han
from rerank.text.sentences import sentence_spans
from rerank.training.distil.bm25 import TextSearch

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
class Question:
    text: str
    document: int | None = None
    answer: str = ""
    answer_start: int | None = None


@dataclass(frozen=True)
class Sentence:
    document: int
    start: int
    text: str


class Collection:
    def __init__(self, documents: list[Document], questions: list[Question]) -> None:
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

    def answer_sentence(self, question: Question) -> int | None:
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
    answers = _answer_documents(folder / "qrels" / f"{qrels}.tsv")
    wanted = set(answers.values())
    documents: list[Document] = []
    positions: dict[str, int] = {}
    for row in _rows(folder, "corpus"):
        title = row.get("title", "")
        is_held_out = zlib.crc32((title or row["_id"]).encode()) % _HELD_OUT_ONE_IN == 0
        if row["_id"] in wanted and is_held_out == held_out and row["text"].strip():
            positions[row["_id"]] = len(documents)
            documents.append(Document(title, clipped(row["text"])))
    questions = []
    for row in _rows(folder, "queries"):
        position = positions.get(answers.get(row["_id"], ""))
        if position is None:
            continue
        spans = zip(row.get("answers", []), row.get("answer_starts", []), strict=False)
        answer, start = next((span for span in spans if span[1] >= 0), ("", None))
        if start is None or start < len(documents[position].text):
            questions.append(Question(row["text"].strip(), position, answer, start))
    return Collection(documents, questions)


def _answer_documents(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise InputError(f"{path} is missing. Pass --data the folder that holds the BEIR folders.")
    with path.open(encoding="utf-8", newline="") as lines:
        rows = csv.DictReader(lines, delimiter="\t")
        return {row["query-id"]: row["corpus-id"] for row in rows if int(row["score"]) > 0}


def _rows(folder: Path, name: str) -> Iterator[dict[str, Any]]:
    with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)
