"""Questions whose answers are labelled, some with none, and the records that they are put to."""

import json
import re
import tarfile
import tempfile
import tomllib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.command import ROOT
from benchmarks.sets import spread_over
from rerank.answers.spans import Span
from rerank.evaluation.labels.judgements import beir_file, read_questions
from rerank.indexer.readers import read_rows
from rerank.text.stems import stem_ids

_LONGEST_RIGHT = 600
_STOP_WORDS = "a an and are as at be by for in is it of on or that the to with you your"
_MANUALS = {  # under the folder where Debian's packages put their documentation
    "postgresql": "postgresql-doc-*/html",
    "django": "python-django-doc/html/topics",
    "apache": "apache2-doc/manual/en",
    "valgrind": "valgrind/html/*manual*.html",
}
# A flag that opens a table's row, or an entry in a list of definitions.
_DEFINED_FLAG = re.compile(r"(?:^\| `|<dt>\s*(?:<[^>]*>\s*)*)(--[a-z][a-z-]+[a-z])\b", re.MULTILINE)


class Question(NamedTuple):
    text: str
    # Whether a span of a record's text, which follows its title, is right. None if nothing is.
    judge: Callable[[str, Span], bool] | None


class AnswerSet(NamedTuple):
    records: Any  # as `Searcher.add` takes them
    questions: list[Question]


class Folders(NamedTuple):
    data: Path
    docs: Path


def _overlaps(answers: list[dict[str, Any]], record: str, span: Span) -> bool:
    """An answer must cover half of a labelled span, or half of it must lie in one."""
    return span.end - span.start <= _LONGEST_RIGHT and any(
        2 * (min(span.end, one["end"]) - max(span.start, one["start"]))
        >= min(one["end"] - one["start"], span.end - span.start)
        for one in answers
        if one["id"] == record
    )


def _is_from(entries: set[str], record: str, span: Span) -> bool:
    return record in entries


def _has_words(question: str, references: str, record: str, span: Span) -> bool:
    """An answer must have half of a reference's content words that the question lacks."""
    asked, own = _stems(question), _stems(span.text)
    wanted = (words - asked or words for words in map(_stems, references.split(" | ")))
    return len(span.text) <= 1200 and any(2 * len(one & own) >= len(one) for one in wanted)


def _defines(flag: str, record: str, span: Span) -> bool:
    """Its first line names the flag, after at most a column's name and other flags, and goes on."""
    before = r"(?:[\w ]+: )?(?:-[^\n,]*[, \n] ?)*"
    return bool(re.match(rf"{before}{flag}(?![\w-]).*\n(?s:.*)[a-z]+ [a-z]+", span.text))


def _stems(text: str) -> set[int]:
    words = re.findall(r"\d+(?:[.,]\d+)+|\w+(?:'t)?", text.lower().replace("’", "'"))
    return set(stem_ids([word for word in words if word not in _STOP_WORDS.split()]).tolist())


def _of_entries(text: str, entries: set[str]) -> Question:
    return Question(text, partial(_is_from, entries) if entries else None)


def _of_reference(text: str, references: str | None) -> Question:
    return Question(text, partial(_has_words, text, references) if references else None)


def _rows(path: Path) -> list[dict[str, Any]]:
    return [row.data for row in read_rows(path)]


def _written(file: str, name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{file}.toml").read_text("utf-8"))[name]


def _spanned(folders: Folders, name: str) -> AnswerSet:
    folder = folders.data / "answers" / name
    questions = [
        Question(row["query"], partial(_overlaps, row["answers"]) if row["answers"] else None)
        for row in _rows(folder / "questions.jsonl.gz")
    ]
    return AnswerSet(_rows(folder / "passages.jsonl.gz"), questions)


def _debian(folders: Folders, name: str) -> AnswerSet:
    passages = _rows(beir_file(folders.data / "domains" / name, "corpus"))
    titles, asked = {p["_id"]: p["title"] for p in passages}, _written("faq_questions", name)
    left_out = {titles[entry] for entry in list(asked)[3::4]}
    kept = [passage for passage in passages if passage["title"] not in left_out]
    questions = [
        _of_entries(text, {p["_id"] for p in kept if p["title"] == titles[entry]})
        for entry in asked
        for text in asked[entry]
    ]
    return AnswerSet(kept, questions)


def _small_faq(file: str, folders: Folders, name: str) -> AnswerSet:
    asked = _written("faq_questions", name)
    questions = [_of_entries(text, {entry} - {"none"}) for entry in asked for text in asked[entry]]
    return AnswerSet(_rows(ROOT / file), questions)


def _stackfaq(folders: Folders, name: str) -> AnswerSet:
    questions = [
        _of_entries(one.text, {key for key, grade in one.grades.items() if grade})
        for one in read_questions(folders.data / name, None, "test")
    ]
    return AnswerSet(_rows(beir_file(folders.data / name, "corpus")), questions)


def _hint3(folders: Folders, name: str) -> AnswerSet:
    """One shop's intents as a FAQ in which only the questions tell: each has one stock answer."""
    rows = _rows(beir_file(folders.data / name, "corpus"))
    intents = {row["_id"]: row["text"] for row in rows if "curekart" in row["_id"]}
    entries = [
        {"id": f"{key}/{n}", "question": example, "answer": "Our team will help you with that."}
        for number, key in enumerate(intents)
        if number % 4
        for n, example in enumerate(intents[key].split(" / ")[:5])
    ]
    questions = [
        _of_entries(one.text, {e["id"] for e in entries if e["id"].split("/")[0] in meant})
        for one in read_questions(folders.data / name, None, "test")
        if (meant := {key for key, grade in one.grades.items() if grade and key in intents})
    ]
    return AnswerSet(entries, questions)


@cache
def _unpacked(archive: Path) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(archive) as packed:
        packed.extractall(folder.name)
    return folder


def _aws(folders: Folders, name: str) -> AnswerSet:
    folder = folders.data / "manuals/aws"
    rows = map(json.loads, (folder / "questions.jsonl").read_text().splitlines())
    public = {row["query"]: row["answer"] for row in rows}
    asked = public if name == "aws" else _written("manual_questions", name)
    records = [Path(_unpacked(folder / "documents.tar.gz").name)]
    return AnswerSet(records, [_of_reference(*one) for one in asked.items()])


def _manual(folders: Folders, name: str) -> AnswerSet:
    questions = [_of_reference(*one) for one in _written("manual_questions", name).items()]
    return AnswerSet(sorted(folders.docs.glob(_MANUALS[name])), questions)


def _flags(folders: Folders, name: str) -> AnswerSet:
    manual = _MANUALS.get(name.removesuffix("-flags"))
    paths = sorted(folders.docs.glob(manual)) if manual else [ROOT / "docs"]
    files = (file for path in paths for file in (path, *path.rglob("*.md"), *path.glob("*.html")))
    texts = (file.read_text("utf-8") for file in files if file.is_file())
    flags = sorted({flag for text in texts for flag in _DEFINED_FLAG.findall(text)})
    questions = [Question(f"What does {flag} do?", partial(_defines, flag)) for flag in flags]
    return AnswerSet(paths, spread_over(questions, 40) if "postgresql" in name else questions)


READERS: dict[str, Callable[[Folders, str], AnswerSet]] = {
    **dict.fromkeys(("tv-manual", "squad", "cmrc"), _spanned),
    "faq": partial(_small_faq, "examples/faq.jsonl"),
    "faq-zh": partial(_small_faq, "examples/faq-zh.jsonl"),
    "gym-zh": partial(_small_faq, "benchmarks/answers/gym-zh.jsonl"),
    **dict.fromkeys(("en-debian-faq", "zh-debian-faq"), _debian),
    "hint3": _hint3,
    "aws-more": _aws,
    "postgresql": _manual,
    "postgresql-flags": _flags,
    "aws": _aws,
    **dict.fromkeys(("django", "apache"), _manual),
    **dict.fromkeys(("own-flags", "valgrind-flags"), _flags),
    "colloquial-zh": partial(_small_faq, "examples/faq-zh.jsonl"),
    "stackfaq": _stackfaq,
}
FITTED_TO = list(READERS)[: list(READERS).index("aws")]  # the others are only reported
