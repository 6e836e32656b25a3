"""Telling which format a text is in. Its content counts for more than its name."""

import re
from pathlib import PurePath

from rerank.indexer.readers.delimited import likeliest_dialect
from rerank.indexer.readers.json_rows import is_json, is_record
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
_NO_NAME = re.compile(r"[`*=<>{}\[\]]|::|;;|[^,;|]{41}")
_WRAPPER = re.compile(r'"(?:data"\s*:\s*\[|hits"\s*:)\s*\{')


def suffix_of(name: str) -> str:
    name = name.lower().removesuffix(".gz")
    return ".rst" if name.endswith(".rst.txt") else PurePath(name).suffix  # as Sphinx names them


def document_format(start: bytes, name: str) -> str | None:
    """Return one of `DOCUMENTS`, or None for a format that is read as a stream."""
    by_name = SUFFIXES.get(suffix_of(name))
    if start.startswith(b"%PDF-"):
        return "pdf"
    if start.startswith(b"PK\x03\x04"):
        is_word = by_name == "docx" or (by_name != "xlsx" and b"word/document" in start)
        return "docx" if is_word else None
    if not suffix_of(name) and _HTML_START.match(start):
        return "html"
    return by_name if by_name in DOCUMENTS else None


def detect_format(head: str, file: InputFile) -> str:
    by_name = SUFFIXES.get(suffix_of(file.name))
    if by_name in ("json", "jsonl") or _JSON_START.match(head):
        return _json_format(head, by_name, file)
    if by_name in ("csv", "tsv"):
        return by_name
    if file.delimiter or file.columns:
        return "csv"
    if _is_table(head, file):
        return "csv"
    if _MARKDOWN_HEADING.search(head) and by_name is None:
        return "markdown"
    return "lines" if _is_one_answer_per_line(head) else "text"


def _is_table(head: str, file: InputFile) -> bool:
    dialect = likeliest_dialect(head, file)
    if dialect.columns < 2 or dialect.known >= 2:
        return dialect.columns >= 2
    # Prose has a space after its commas, and starts a line with a tab only to indent it.
    first = head.lstrip("\n").partition("\n")[0]
    # Unless it is tabs that divide them, a .txt file's first cells must look like names.
    is_prose = (
        suffix_of(file.name) == ".txt" and dialect.delimiter != "\t" and _NO_NAME.search(first)
    )
    like_cells = not is_prose and (
        re.search(rf"\S{re.escape(dialect.delimiter)}[^\s\d]", first) and "\n" in head.strip()
    )
    return dialect.regular > 0.9 and bool(dialect.known or like_cells)


def _json_format(head: str, by_name: str | None, file: InputFile) -> str:
    first, _, rest = head.lstrip().partition("\n")
    second = rest.lstrip().partition("\n")[0]
    if is_record(first, file):
        return "jsonl"
    if not second:  # one value, or a first line longer than the sample
        wrapped = first.startswith("[") or _WRAPPER.search(first[:2000])
        return "jsonl" if by_name == "jsonl" and not wrapped else "json"
    if is_json(first.rstrip(", ")):
        return "jsonl"
    # Either an indented document, or JSON Lines whose first line is bad.
    if first.strip() in ("[", "{") or (_JSON_START.match(first) and first.startswith("[")):
        return "json"
    return "jsonl" if by_name == "jsonl" or (second.startswith("{") and is_json(second)) else "json"


def _is_one_answer_per_line(head: str) -> bool:
    """No blank line divides the text, and no line carries on the sentence before it."""
    lines = [line.strip() for line in head.strip().split("\n")]
    if len(lines) == 1 or not all(lines):
        return False
    carried_on = sum(line[0].islower() for line in lines)
    return lines[0][0].islower() or carried_on <= 0.2 * len(lines)
