"""Word's styles, and the automatic numbers that it works out only when it shows a document."""

import functools
import re
from typing import Any

from rerank.indexer.readers.numerals import numeral

Element = Any

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_LONGEST_CHAIN = 20  # styles may be based on each other in a ring
_NUMERALS = {
    "decimalZero": "01", "lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i",
    "upperRoman": "I", "chineseCounting": "一", "chineseCountingThousand": "一",
    "taiwaneseCounting": "一", "taiwaneseCountingThousand": "一", "japaneseCounting": "一",
    "ideographTraditional": "甲", "decimalEnclosedCircle": "①", "decimalEnclosedCircleChinese": "①",
}  # fmt: skip


def value(element: Element, path: str) -> str | None:
    """Return the value of a setting such as "pPr/pStyle". One that is only present is "1"."""
    for name in path.split("/"):  # `find` takes several times as long
        element = None if element is None else next(element.iterchildren(W + name), None)
    return None if element is None else element.get(f"{W}val", "1")


def is_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


class Styles:
    def __init__(self, root: Element) -> None:
        self._by_id = {style.get(f"{W}styleId"): style for style in root.iter(f"{W}style")}
        self.inherited = functools.cache(self._inherited)

    def setting(self, element: Element, style: str | None, path: str) -> str | None:
        return value(element, path) or next(iter(self.inherited(style, path)), None)

    def form_of_run(self, run: Element) -> str:
        """Return "hidden", "struck", "superscript" or "subscript", or else anything."""
        properties = run[0] if len(run) and run[0].tag == f"{W}rPr" else ()
        own = {one.tag.removeprefix(W): one.get(f"{W}val", "1") for one in properties}
        for name in ("vanish", "vertAlign") if "rStyle" in own else ():
            own.setdefault(name, self.setting(None, own["rStyle"], f"rPr/{name}"))
        if is_on(own.get("vanish")):
            return "hidden"
        return "struck" if is_on(own.get("strike")) else own.get("vertAlign") or ""

    def _inherited(self, style: str | None, path: str) -> list[str]:
        """Return a setting's values in a style and in those that it is based on."""
        found = []
        for _ in range(_LONGEST_CHAIN):
            if style is None or (element := self._by_id.get(style)) is None:
                break
            found.append(value(element, path))
            style = value(element, "basedOn")
        return list(filter(None, found))


class Numbering:
    """Give it the paragraphs in order."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        self._lists = {one.get(f"{W}numId"): one for one in root.iter(f"{W}num")}
        self._kinds = {one.get(f"{W}abstractNumId"): one for one in root.iter(f"{W}abstractNum")}
        self._counts: dict[str | None, dict[int, int]] = {}  # lists of one kind count together
        self._begun: set[tuple[str, int]] = set()
        self._levels = functools.cache(self._find_levels)

    def next(self, paragraph: Element, style: str | None) -> tuple[str, int] | None:
        """Return its marker, such as "2.2" or "-", and its depth."""
        name = self._styles.setting(paragraph, style, "pPr/numPr/numId")
        if name is None or name not in self._lists:
            return None
        kind, levels, restarts = self._levels(name)
        linked = (at for at, level in levels.items() if style and value(level, "pStyle") == style)
        depth = int(self._styles.setting(paragraph, style, "pPr/numPr/ilvl") or next(linked, 0))
        if depth not in levels:
            return None
        counts = self._counts.setdefault(kind, {})
        for at in range(depth):
            counts.setdefault(at, restarts.get(at, int(value(levels.get(at), "start") or 0)))
        if depth not in counts or (depth in restarts and (name, depth) not in self._begun):
            counts[depth] = restarts.get(depth, int(value(levels[depth], "start") or 0)) - 1
        self._begun.add((name, depth))
        counts[depth] += 1
        for at in [at for at in counts if at > depth]:
            if depth < int(value(levels.get(at), "lvlRestart") or at):
                del counts[at]
        return _marker(levels, counts, depth), depth

    def _find_levels(self, name: str) -> tuple[str | None, dict[int, Element], dict[int, int]]:
        """Return a list's kind, its levels, and the numbers at which it starts them again."""
        own = self._lists[name]
        kind = value(own, "abstractNumId")
        if link := value(self._kinds.get(kind), "numStyleLink"):
            linked = self._styles.setting(None, link, "pPr/numPr/numId")
            kind = value(self._lists.get(linked), "abstractNumId")
        levels = {
            int(level.get(f"{W}ilvl", 0)): level
            for source in (self._kinds.get(kind, own), own)
            for level in source.iter(f"{W}lvl")
        }
        restarts = {
            int(one.get(f"{W}ilvl", 0)): int(start)
            for one in own.iter(f"{W}lvlOverride")
            if (start := value(one, "startOverride"))
        }
        return kind, {at: level for at, level in levels.items() if 0 <= at < 9}, restarts


def _marker(levels: dict[int, Element], counts: dict[int, int], depth: int) -> str:
    def number(found: re.Match[str]) -> str:
        at = int(found[1]) - 1
        form = "" if is_on(value(levels[depth], "isLgl")) else value(levels.get(at), "numFmt")
        if form in ("none", "bullet") or at not in counts:
            return ""
        return numeral(counts[at], _NUMERALS.get(form or "", "1"))

    if value(levels[depth], "numFmt") == "bullet":
        return "-"
    text = levels[depth].find(f"{W}lvlText")
    return re.sub("%([1-9])", number, "" if text is None else text.get(f"{W}val", ""))
