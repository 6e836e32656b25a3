"""Telling which format a text is in. Its content counts for more than its name."""

import re
from pathlib import PurePath
from typing import Any

from rerank.fields import squeezed
from rerank.indexer.readers.delimited import likeliest_dialect
from rerank.indexer.readers.json_stream import DECODER
from rerank.indexer.readers.rows import InputFile

SUFFIXES = {
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "tsv",
    ".tab": "tsv", ".xlsx": "xlsx", ".xlsm": "xlsx", ".md": "markdown", ".markdown": "markdown",
    ".txt": "text", ".mdx": "mdx", ".html": "html", ".htm": "html", ".xhtml": "html", ".rst": "rst",
    ".docx": "docx", ".pdf": "pdf",
}  # fmt: skip
DOCUMENTS = ("markdown", "mdx", "html", "rst", "docx", "pdf")

_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:\{\s*["}]|"|\]\s*$))')
_MARKDOWN_HEADING = re.compile(r"^#{1,6} \S", re.MULTILINE)
_HTML_START = re.compile(rb"\W*<(?:!doctype html|html)", re.IGNORECASE)


def suffix_of(name: str) -> str:
    name = name.lower().removesuffix(".gz")
    return ".rst" if name.endswith(".rst.txt") else PurePath(name).suffix  # as Sphinx names them


def document_format(start: bytes, name: str) -> str | None:
    """Return "xlsx" or one of `DOCUMENTS`, or None for a format that is read as a stream."""
    by_name = SUFFIXES.get(suffix_of(name))
    if start.startswith(b"%PDF-"):
        return "pdf"
    if start.startswith(b"PK\x03\x04"):
        is_word = by_name == "docx" or (by_name != "xlsx" and b"word/document" in start)
        return "docx" if is_word else "xlsx"
    if not suffix_of(name) and _HTML_START.match(start):
        return "html"
    return by_name if by_name in (*DOCUMENTS, "xlsx") else None


def detect_format(head: str, file: InputFile) -> str:
    by_name = SUFFIXES.get(suffix_of(file.name))
    if by_name in ("json", "jsonl") or _JSON_START.match(head):
        return "jsonl" if _is_json_lines(head, file) else "json"
    if by_name in ("csv", "tsv"):
        return by_name
    if file.delimiter or file.columns or _is_table(head, file):
        return "csv"
    if _MARKDOWN_HEADING.search(head) and by_name is None:
        return "markdown"
    return "lines" if _is_one_answer_per_line(head) else "text"


def _is_table(head: str, file: InputFile) -> bool:
    known, regular, columns, delimiter = likeliest_dialect(head, file)
    # Prose has a space after its commas, and starts a line with a tab only to indent it.
    names = rf'\n*\S.{{0,40}}(?<=[\w"]){re.escape(delimiter)}"?[^\W\d].*\n.'
    return columns >= 2 and (known >= 2 or (regular > 0.9 and bool(known or re.match(names, head))))


def _is_json_lines(head: str, file: InputFile) -> bool:
    """The reader of whole documents takes JSON Lines too, but it stops at the first bad line."""
    first, _, rest = head.lstrip().partition("\n")
    if not (second := rest.lstrip().partition("\n")[0]):  # a record, or a wrapper around records
        keys = (squeezed(key) for key, value in _object(first).items() if isinstance(value, str))
        return not file.text_names().isdisjoint(keys)
    is_opening = first.startswith("[") or first.rstrip().endswith(("[", "{"))
    return first.startswith('"') or bool(_object(first) or (_object(second) and not is_opening))


def _object(line: str) -> dict[str, Any]:
    try:
        value = DECODER.decode(line.rstrip(", "))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _is_one_answer_per_line(head: str) -> bool:
    """No blank line divides the text, and no line carries on the sentence before it."""
    lines = [line.strip() for line in head.strip().split("\n")]
    if len(lines) == 1 or not all(lines):
        return False
    carried_on = sum(line[0].islower() for line in lines)
    return lines[0][0].islower() or carried_on <= 0.2 * len(lines)
