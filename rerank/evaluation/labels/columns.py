"""The usual names of the columns in labelled data, and reading their values."""

import contextlib
import functools
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rerank.errors import InputError
from rerank.evaluation.labels.numbers import decimal_mark, read_number
from rerank.evaluation.labels.opensearch import flat_rows
from rerank.fields import TEXT_NAMES
from rerank.indexer.readers import Row, read_rows
from rerank.indexer.readers.exports import is_total
from rerank.indexer.values import clean_text
from rerank.limits import MAX_QUERY_CHARACTERS
from rerank.text.controls import unescaped

Names = Sequence[str]  # the first is the one that messages suggest

TEXT_A = ("text_a", "sentence1", "sentence_a", "premise", "#1 string", "question1", "text1")
TEXT_B = ("text_b", "sentence2", "sentence_b", "hypothesis", "#2 string", "question2", "text2")
CLASS = ("label", "gold_label", "entailment_judgment", "quality", "is_duplicate", "class")
QUERY = ("query", "question", "anchor", *TEXT_A)
_LABELLED_TEXT = ("text", "answer", "sentence", "passage", "document", "content", "body", *TEXT_B)
TEXT = tuple(dict.fromkeys((*_LABELLED_TEXT, *TEXT_NAMES)))
GRADE = ("label", "grade", "relevance", "relevant", "quality", "is_duplicate", "score", "rating")
# In a log, these are more likely the search's or the product's.
SURE_GRADE = GRADE[:-2]
FIRST_STAGE = ("bm25", "_score", "first_stage_score")
QUERY_ID = ("query_id", "question_id", "qid")
TEXT_ID = ("doc_id", "corpus_id", "text_id", "sentence_id", "document_id", "docno")
RELEVANT_IDS = ("relevant_ids", *TEXT_ID)
ID = ("id", "_id")
POSITIVE = ("positive", "positives", "pos")
NEGATIVE = ("negative", "negatives", "neg")
CLICKED = ("clicked", "click", "clicks", "is_clicked", "is_click", "was_clicked")
POSITION = ("position", "rank")
IMPRESSIONS = ("impressions", "views")
SHEET_MARK = "rerank_sheet"  # the first column of a sheet to grade

_HEADERS = (
    *QUERY, *TEXT, *CLASS, *GRADE, *QUERY_ID, *TEXT_ID, *POSITIVE, *NEGATIVE, *CLICKED, "context",
)  # fmt: skip
_RATING = "label|grade|relevan|rating|rated|rater|annotat|assess|stars|judg|^rel$"
LIKE_A_RATING = re.compile(_RATING)
_LIKE_A_LABEL = re.compile(f"{_RATING}|click|ctr|vote|helpful|correct|purchas|conver|dwell|^score$")
_ONE_RATER = re.compile(r"(label|grade|rating|rater|judge|annotator|assessor)\d+")
_SEPARATORS = re.compile(r"(?<=.)[-_ ]")
_WORDS_FOR_GRADES = {"true": 1, "yes": 1, "relevant": 1, "false": 0, "no": 0, "irrelevant": 0}
_HIGHEST_GRADE = 1000
_ROWS_SAMPLED = 100  # for the decimal mark


@functools.lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return _SEPARATORS.sub("", name.lower())


class LabelledRow:
    """One row. Names match whatever their case and separators."""

    def __init__(self, data: Any, where: str) -> None:
        if not isinstance(data, Mapping):
            raise InputError(f'{where} is not an object such as {{"text": "…", "label": 1}}.')
        self.data, self.where = data, where
        self._values = {_key(name): value for name, value in data.items()}
        self.count_mark = self.score_mark = ""  # the decimal marks of its file, where they show

    def has(self, names: Names) -> bool:
        return self.get(names) is not None

    def names(self, names: Names) -> bool:
        """Whether it has such a column, even if that is null here."""
        return any(_key(name) in self._values for name in names)

    def unread_labels(self, read: Names, like: re.Pattern[str] = _LIKE_A_LABEL) -> list[str]:
        """Return the columns that look like labels, apart from those."""
        others = (name for name in self.data if _key(name) not in map(_key, read))
        return [name for name in others if like.search(_key(name))]

    def get(self, names: Names) -> Any:
        found = (self._values.get(_key(name)) for name in names)
        return next((value for value in found if value is not None), None)

    def need(self, names: Names) -> Any:
        if (value := self.get(names)) is None:
            raise InputError(
                f"{self.where} has no {names[0]!r}. It has: {', '.join(self.data) or 'nothing'}. "
                f"Name that column one of: {', '.join(names[:5])}."
            )
        return value

    def text(self, names: Names) -> str:
        return self._as_text(self.need(names), names)

    def texts(self, names: Names) -> list[str]:
        """Read one text, a list of them, or none."""
        value = self.get(names)
        listed = value if isinstance(value, list) else [] if value is None else [value]
        return [text for item in listed if (text := self._as_text(item, names))]

    def objects(self, name: str, each: str) -> list["LabelledRow"]:
        """Read a list of objects. Messages call one of them `each`."""
        if not isinstance(listed := self.need([name]), list):
            raise InputError(
                f"{self.where}: {name} must be a list, with an object for each {each}."
            )
        return [LabelledRow(one, f"{self.where}, {each} {n}") for n, one in enumerate(listed, 1)]

    def pair(self) -> tuple[str, str]:
        return self.text((*TEXT_A, *QUERY)), self.text((*TEXT_B, *TEXT))

    def filled(self, names: Names) -> str:
        if not (text := self.text(names)):
            raise InputError(f"{self.where} has an empty {names[0]}. Fill it in or remove the row.")
        return text

    def identifier(self, names: Names) -> str:
        return self.text(names) if self.has(names) else ""

    def grade(self) -> float:
        """A list has one for each rater, and gives their mean."""
        given = self.need(GRADE)
        return fmean(map(self._grade, given if given and isinstance(given, list) else [given]))

    def _grade(self, value: Any) -> float:
        number = read_number(_WORDS_FOR_GRADES.get(str(value).lower(), value))
        if number is None or number > _HIGHEST_GRADE:
            raise InputError(
                f"{self.where} has the label {value!r}. A ranking label is a number up to "
                f"{_HIGHEST_GRADE}: 0 for irrelevant, and more for better."
            )
        if not (number.is_integer() or self.has((*SURE_GRADE, "rating"))):
            raise InputError(
                f"{self.where} has the score {value!r}, which may be a search's and not a "
                "judgement. If it is one, name that column `label`."
            )
        return max(0, number)

    def number(self, names: Names, *, is_count: bool = False) -> float:
        value, mark = self.need(names), self.count_mark if is_count else ""
        number = read_number(
            _WORDS_FOR_GRADES.get(str(value).lower(), value), mark, is_count=is_count
        )
        if number is None or number < 0:
            raise InputError(f"{self.where} has {value!r} as {names[0]}. Write a number from 0 up.")
        return number

    def count(self, names: Names, default: int) -> int:
        is_blank = self.get(names) in (None, "")
        return default if is_blank else math.ceil(self.number(names, is_count=True))

    def asked(self, names: Names, context: Names, notices: list[str]) -> tuple[str, str] | None:
        """Return the question, and as JSON the columns that its search needs besides.

        A log has empty and overlong queries, which are left out with a notice.
        """
        text = self.text(names) if self.has(names) or not self.names(names) else ""
        if not 0 < len(text) <= MAX_QUERY_CHARACTERS:
            fault = f"over {MAX_QUERY_CHARACTERS:,} characters long" if text else "empty"
            notices.append(f"{self.where} was left out: its query is {fault}.")
            return None
        values = {name: _structured(self.get([name])) for name in context if self.has([name])}
        if missing := [name for name in context if name not in values and name != "vector"]:
            raise InputError(
                f"The search has {{{{{missing[0]}}}}}, and {self.where} has no such column. "
                f"It has: {', '.join(self.data)}. Add the column, or write a value in its place."
            )
        return " ".join(text.split()), json.dumps(values)

    def first_stage_score(self) -> float | None:
        """A cell with no digit, such as n/a, has none."""
        score = read_number(value := self.get(FIRST_STAGE), self.score_mark)
        if score is None and re.search(r"\d", str(value)):
            raise InputError(f"{self.where} has {value!r} as bm25. Write a number, or nothing.")
        return score

    def _as_text(self, value: Any, names: Names) -> str:
        if not isinstance(value, str | int | float):
            raise InputError(f"{self.where}: {names[0]} must be a text, not {str(value)[:60]}.")
        if isinstance(value, float) and value.is_integer():  # as pandas writes ids and labels
            value = int(value)
        return clean_text(str(value)).strip()


def _structured(value: Any) -> Any:
    """A table's cell has no type, so a list or an object stands in it as JSON."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def read_labelled_rows(path: Path | str, columns: Names = ()) -> Iterator[LabelledRow]:
    """Yield a file's rows, of which there must be some. `columns` name a table with no header."""
    rows = _rows(path, columns)
    first = list(itertools.islice(rows, _ROWS_SAMPLED))
    count_mark = decimal_mark(row.get(names) for row in first for names in (CLICKED, IMPRESSIONS))
    score_mark = decimal_mark(row.get(FIRST_STAGE) for row in first)
    for row in itertools.chain(first, rows):
        row.count_mark, row.score_mark = count_mark, score_mark
        yield row


def _rows(path: Path | str, columns: Names) -> Iterator[LabelledRow]:
    found = is_sheet = False
    # A filter that was left on after grading hides rows which still count.
    records = _without_totals(read_rows(path, expect=_HEADERS, columns=columns, keep_drafts=True))
    for data, where in itertools.chain.from_iterable(map(flat_rows, records)):
        if SHEET_MARK in data:
            is_sheet = True
            data = {name: unescaped(str(cell).removeprefix("'")) for name, cell in data.items()}
        row = LabelledRow(data, where)
        raters = [name for name in data if _ONE_RATER.fullmatch(_key(name))]
        if len(raters) > 1 and not row.names((*GRADE, *CLASS)):
            grades = [grade for grade in map(data.pop, raters) if grade not in (None, "")]
            row = LabelledRow(data | {"label": grades or ""}, where)
        if not (is_sheet and row.get(GRADE) == ""):  # a sheet may be graded in part
            found = True
            yield row
    if is_sheet and not found:
        raise InputError(
            f"{path} has no grades yet. Under `grade`, write 0 for irrelevant, 1 for partly "
            "relevant and 2 for relevant."
        )
    if not found:
        raise InputError(f"{path} has no rows. Give it a header and at least one labelled row.")


def _without_totals(rows: Iterator[Row]) -> Iterator[Row]:
    above: list[str] = []
    for row in rows:
        cells = [cell if isinstance(cell, str) else "?" for cell in row.data.values()]
        if not (any(cells) and is_total(cells, above)):
            above = cells
            yield row
