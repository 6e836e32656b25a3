"""Text within a line, written so that what a page shows apart never joins into another number."""

import re
from collections.abc import Sequence

from rerank.text.unicode import without_lookalikes

# Each stands for nothing, or between two digits for a sign. Unicode keeps them for internal use.
GAP, LOWERED, STAR = "\ufdd1", "\ufdd2", "\ufdd3"
_SIGNS = {GAP: " ", LOWERED: "_", STAR: "*"}
_SEAM = re.compile(rf"(?<=\d)([{GAP}-{STAR}]++)(?=\d)|[{GAP}-{STAR}]+")
_ONE_TERM = re.compile(r"[-+−]?(?:[\d.]+|[^\W\d]+)|\([^()]*\)|\W")
_NO_POWER = re.compile(r"st|nd|rd|th|er|re|ème|TM|\W*|\[.*\]")
# MathML's names, and then Word's. The parts are in the order in which each gives them.
_FORMULAS = {
    "msup": "{}^{}", "msub": "{}_{}", "msubsup": "{}_{}^{}", "mfrac": "{}/{}", "msqrt": "√{}",
    "mroot": "{}^(1/{})", "munder": "{}_{}", "munderover": "{}_{}^{}",
    "sSup": "{}^{}", "sSub": "{}_{}", "sSubSup": "{}_{}^{}", "f": "{}/{}", "limLow": "{}_{}",
    "sPre": "_{}^{} {}",
}  # fmt: skip


def settled(text: str) -> str:
    if text.isascii():
        return text
    return without_lookalikes(_SEAM.sub(lambda seam: _SIGNS[seam[1][0]] if seam[1] else "", text))


def tidy(text: str) -> str:
    return " ".join(settled(text).split())


def raised(text: str, *, is_note: bool = False) -> str:
    """10^4, and a footnote's mark as [2]. NFKC would turn a superscript digit into a plain one."""
    if mark := tidy(text):
        if not _NO_POWER.fullmatch(mark):
            mark = f"[{mark}]" if is_note else f"^{_grouped(mark)}"
        return f"{mark}{GAP}{' ' * text[-1].isspace()}"
    return text


def lowered(text: str) -> str:
    """H2O as people type it, but 1010_2."""
    return f"{LOWERED}{text}{GAP}"


def struck(text: str) -> str:
    return tidy(text) and f"~~{tidy(text)}~~ "


def formula(name: str, parts: Sequence[str]) -> str:
    """Write one element of an equation on a line."""
    if (form := _FORMULAS.get(name)) and form.count("{}") == len(parts):
        return GAP + form.format(*map(_grouped, parts)) + GAP
    if name == "msqrt":
        return formula(name, ["".join(parts)])
    if name == "rad" and len(parts) == 2:
        return formula("mroot", parts[::-1]) if parts[0] else formula("msqrt", parts[1:])
    separator = {"mtr": ", ", "mr": ", ", "mtable": "; ", "m": "; ", "eqArr": "; "}.get(name, GAP)
    return separator.join(parts)


def _grouped(text: str) -> str:
    text = tidy(text)
    return text if _ONE_TERM.fullmatch(text) else f"({text})"
