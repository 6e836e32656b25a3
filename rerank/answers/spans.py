"""The spans of a passage that could be an answer, each with what it needs to be understood."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from rerank.answers.layout import FILLER, cells, plain_form, readable, readable_code, readable_row
from rerank.text.blocks import Block, parse_blocks
from rerank.text.chinese import HAN
from rerank.text.sentences import sentence_spans

Offsets = tuple[int, int]

LONGEST = 600  # characters of the passage, in one answer
_LONGEST_LABEL = 160
_SHORT_ITEM = 100
_STOP = re.compile(r"[.!?。！？…;；][\"'”’)）\]*_`]*$")
# The splitter takes longer than the model, so it gets only the stops that may be abbreviations'.
_SURE_STOP = re.compile(r"[.!?](?<=[a-z0-9)]{4}.)(?=\s+[A-Z])|。(?![。！？｡!?”’」』）》】)\]])")
_DOUBTFUL_STOP = re.compile(rf"[.!?][\"'”’)\]]*+\s++[^a-z]|[。！？｡].|[{HAN}][!?\r\n]|\u2029", re.S)
_STEP = re.compile(r"[(（]?\d{1,3}(?:[.)]\s|[、）])")
_BULLET = re.compile(r"^[*+•] ")
_REFERS_BACK = re.compile(
    r"(?:It|Its|They|Their|He|His|She|Her|This|These|That|Those|Such|Then|Otherwise|Instead"
    r"|However|But|Therefore|Thus|To do (?:this|so))\b|[他她它牠其这這此该該]|然后|否则|但|因此"
)
_TERM = re.compile(r"- ([^\n]{1,60}?)(?: ?[–—:] |：|$)")
_BARE_NUMBER = re.compile(r"(?:^|: |\| )[\d.,]+(?:$| \|)", re.MULTILINE)
_INTRODUCES = re.compile(r"[:：]$|\b(?:following|below|table)\b|[如以]下|下表", re.IGNORECASE)
_YES_OR_NO = re.compile(r"(?:Yes|No|Sure|是的?|不是|[不]?可以|不?能|不?会)[.!。！]$")


class Span(NamedTuple):
    text: str  # what the passage has from `start` to `end`, made readable
    start: int
    end: int
    key: str = ""  # what it is about: a row's first cell, or the line that names an entry
    lead_in: str = ""  # of its list or table, if it says little without that
    has_code: bool = False
    parts: range = range(0)  # which of its passage's


class _Part(NamedTuple):
    """A sentence, or a whole block of another kind."""

    kind: str  # a block's, or "label" for a line that only names what follows it
    start: int
    end: int
    text: str
    opens: bool = True  # it begins a line
    key: str = ""


class Passage:
    """Of a text, only the stretch `within` is cut into spans."""

    def __init__(self, text: str, within: Offsets) -> None:
        form, self._text, self._within = plain_form(text), text, within
        blocks = parse_blocks(form.replace(FILLER, " "), headed_tables="</th>" in text)
        self._parts = list(_parts(form, blocks, within))
        self.spans, self.stretch = self._spans(), form[slice(*within)]

    def _spans(self) -> list[Span]:
        """Code that nothing introduces stands alone, and a heading never does."""
        found, end = [], 0
        for at, part in enumerate(self._parts):
            is_lead_in = part.kind == "label" and self._kind(at + 1) in ("text", "label", "row")
            if not (
                is_lead_in or part.kind == "heading" or (part.kind == "code" and part.end <= end)
            ):
                last = self._last(head := self._head(at))
                found.append(self._joined(self._first(head, last), last))
                end = found[-1].end
        return list(dict.fromkeys(found))

    def opening(self) -> Span | None:
        """Return the passage from its start, as far as an answer may go."""
        if self._within[0]:
            return Passage(self._text, (0, 2 * LONGEST)).opening()
        first = next((at for at, part in enumerate(self._parts) if part.kind != "heading"), None)
        if first is None:
            return None
        last = first
        while self._kind(last + 1) not in ("", "heading") and self._fits(first, last + 1):
            last += 1
        return self._joined(first, last)

    def merged(self, one: Span, other: Span) -> Span | None:
        """Return two spans as one, if they meet in a paragraph and are not too long for that."""
        early, late = sorted((one.parts, other.parts), key=min)
        first, last = early[0], max(early[-1], late[-1])
        meet = late[0] in early or (late[0] == early.stop and not self._parts[late[0]].opens)
        return self._joined(first, last) if meet and self._fits(first, last) else None

    def _head(self, at: int) -> int:
        """A list item counts as one, if it is not too long."""
        head = at
        while self._kind(head) == "more":
            head -= 1
        return head if head >= 0 and self._fits(head, at) else at

    def _last(self, at: int) -> int:
        """Take in the rest of an item or of the steps, and the list or code that is introduced."""
        part, last = self._parts[at], at
        wanted = {"code", "more"}
        if part.kind == "label" or part.text.endswith((":", "：")):
            rows = itertools.takewhile(lambda own: own.kind == "row", self._parts[at + 1 :])
            wanted |= {"item", "row"} if self._fits(at, at + len(list(rows))) else {"item"}
        elif self._is_step(at) or (part.kind == "text" and self._is_step(at + 1)):
            wanted |= {"item"}
        leads_on = part.text.endswith((":", "：", "?", "？")) or _YES_OR_NO.match(part.text)
        if leads_on and self._kind(at + 1) in ("text", "label") and self._fits(at, at + 1):
            last += 1
        while part.kind != "row" and self._kind(last + 1) in wanted and self._fits(at, last + 1):
            last += 1
        return last

    def _first(self, at: int, last: int) -> int:
        """Take in the earlier steps, the line that names this one, or the sentence it refers to."""
        first, part = at, self._parts[at]
        if self._is_step(first):
            while self._kind(first - 1) in ("item", "more", "code") and self._fits(first - 1, last):
                first -= 1
        if not first or not self._fits(first - 1, last) or part.kind == "row":
            return first
        before = self._parts[first - 1]
        introduces = before.kind == "text" and before.text.endswith((":", "："))
        referred_to = not part.opens and (
            _REFERS_BACK.match(part.text) or _YES_OR_NO.match(before.text)
        )
        return first - bool(before.kind == "label" or introduces or referred_to)

    def _kind(self, at: int) -> str:
        return self._parts[at].kind if 0 <= at < len(self._parts) else ""

    def _is_step(self, at: int) -> bool:
        return self._kind(at) == "item" and bool(_STEP.match(self._parts[at].text))

    def _fits(self, first: int, last: int) -> bool:
        return self._parts[last].end - self._parts[first].start <= LONGEST

    def _joined(self, first: int, last: int) -> Span:
        text = self._parts[first].text
        for before, part in itertools.pairwise(self._parts[first : last + 1]):
            gap = "\n" if part.opens else " " * (part.start > before.end)
            text += gap + part.text
        own, parts = self._parts[first], self._parts[first : last + 1]
        labels = " ".join(p.text for p in itertools.takewhile(lambda p: p.kind == "label", parts))
        term = own.kind == "item" and _TERM.match(own.text)
        is_terse = len(text) < _SHORT_ITEM if own.kind == "item" else _BARE_NUMBER.search(text)
        lead_in = self._lead_in(first) if is_terse and own.kind in ("item", "row") else ""
        key = term[1] if term else own.key or labels
        has_code = any(part.kind == "code" for part in parts)
        return Span(text, own.start, parts[-1].end, key, lead_in, has_code, range(first, last + 1))

    def _lead_in(self, at: int) -> str:
        """Return the sentence that introduces a list or a table, which may have its unit."""
        for part in reversed(self._parts[:at]):
            if part.kind in ("text", "heading"):
                if len(part.text) <= LONGEST // 2 and _INTRODUCES.search(part.text):
                    return part.text
                if part.opens:  # its paragraph
                    break
        return ""


def _parts(form: str, found: list[Block], within: Offsets) -> Iterator[_Part]:
    names_of = functools.cache(cells)
    for number, block in enumerate(found, 1):
        kind, start, end, header = block.kind, block.start, block.end, block.header
        raw = form[start:end]
        if end <= within[0] or start >= within[1]:
            continue
        own = cells(raw) if kind == "row" else []
        if kind == "heading":
            yield _Part(kind, start, end, "")
        elif kind == "code":
            yield from _code(form, start, end)
        elif kind == "row" and len(text := readable_row(own, names_of(header))) <= 2 * LONGEST:
            yield from [_Part(kind, start, end, text, key=own[0])] if text else []
        elif kind == "text" and number < len(found) and _is_label(raw):
            yield from [_Part("label", start, end, text)] if (text := readable(raw)) else []
        else:
            start, end = max(start, within[0]), min(end, within[1])
            yield from _sentences(form, start, end, is_item=kind == "item")


def _is_label(text: str) -> bool:
    """Such as a function's signature, or a heading that has lost its marks."""
    if len(text) > _LONGEST_LABEL or ("\n" in text and not text.startswith("-")):
        return False
    is_call = text.endswith(")") and ". " not in text
    return is_call or not (_STOP.search(text) or text.endswith((":", "：")) or "。" in text)


def _code(form: str, start: int, end: int) -> Iterator[_Part]:
    """Of a long listing, the first lines leave room for the sentence that introduces it."""
    if is_cut := end - start > LONGEST * 2 // 3:
        end = max(form.rfind("\n", start + LONGEST // 4, start + LONGEST * 2 // 3), 0) or (
            start + LONGEST * 2 // 3
        )
    if text := readable_code(form[start:end]):
        yield _Part("code", start, end, text + "\n…" * is_cut)


def _sentences(form: str, start: int, end: int, *, is_item: bool) -> Iterator[_Part]:
    """An item's sentences after its first are of the kind "more"."""
    raw = form[start:end].replace(FILLER, " ")
    marker = len(raw.split(None, 1)[0]) if is_item and " " in raw[:9] else 0
    edges = [marker, *(stop.end() for stop in _SURE_STOP.finditer(raw, marker)), len(raw)]
    spans = [
        (edge + first, edge + last)
        for edge, following in itertools.pairwise(edges)
        for first, last in _sentence_spans(raw[edge:following])
    ]
    if marker and spans:
        spans[0] = (0, spans[0][1])
    opens = True
    for first, last in (one for span in spans for one in overlapping(raw, span)):
        if any(map(str.isalnum, text := readable(form[start + first : start + last]))):
            kind = "text" if not is_item else "item" if opens else "more"
            yield _Part(kind, start + first, start + last, _BULLET.sub("- ", text), opens)
            opens = False


def _sentence_spans(text: str) -> list[Offsets]:
    if _DOUBTFUL_STOP.search(text):
        return sentence_spans(text)
    return [(len(text) - len(text.lstrip()), len(text.rstrip()))] if text.strip() else []


def overlapping(text: str, span: Offsets, size: int = LONGEST) -> list[Offsets]:
    """Cover the span with parts of at most that size, cut at a space where one is near."""
    (start, end), overlap, parts = span, size // 5, []
    while end - start > size:
        last = max(text.rfind(" ", start + size - overlap, start + size), 0) or start + size
        parts.append((start, last))
        start = text.find(" ", last - overlap, last) + 1 or last - overlap
    return [*parts, (start, end)]
