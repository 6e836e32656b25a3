"""Sets in more languages, frozen as the suite is, from two manuals that people translated.

    apt-get download gnome-user-docs debian-faq-{de,fr,it,ja,ko,nl,pt,ru}
    for package in *.deb; do dpkg -x $package ROOT; done
    python -m benchmarks.quality translated-sets ROOT DIR/translated

A question of the Debian FAQ must find its answer, and a GNOME Help page's summary its page.
"""

import gzip
import json
import math
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lxml import etree, html

from benchmarks.command import parser_for
from rerank.text.stems import stem_ids

_CANDIDATES, _FEWEST_QUESTIONS, _MOST_QUESTIONS = 50, 100, 200
_K1, _B = 1.2, 0.75
_MALLARD = "{http://projectmallard.org/1.0/}"
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")


def _text(*elements: etree._Element) -> str:
    return " ".join(" ".join("".join(map(str, own.itertext())) for own in elements).split())


def faq_entries(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.glob("*.html")):
        for section in html.parse(path).getroot().find_class("section"):
            title, *body = section
            question = _text(title).partition(" ")[2]  # without its number
            if answer := _text(*(own for own in body if own.get("class") != "section")):
                yield question, answer


def help_pages(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield those whose summary, and most of whose paragraphs, are translated."""
    for path in sorted(folder.glob("*.page")):
        own, english = (
            [_text(part) for part in etree.parse(page).iter(f"{_MALLARD}desc", f"{_MALLARD}p")]
            for page in (path, folder.parents[1] / "C" / folder.name / path.name)
        )
        translated = [text for text in own if text not in english]
        if len(translated) > max(2, 0.7 * len(own)) and translated[0] == own[0]:
            yield own[0], " ".join(own[1:])


def _terms(text: str, language: str) -> list[int]:
    """Stems, or pairs of characters in Japanese and Korean."""
    words = []
    for word in re.findall(r"\w+", text.lower()):
        pairs = [word[at : at + 2] for at in range(max(1, len(word) - 1))]
        words += pairs if _UNSPACED.search(word) else [word]
    return stem_ids(words, language).tolist()


def frozen(pairs: list[tuple[str, str]], language: str) -> Iterator[dict[str, object]]:
    counts = [Counter(_terms(text, language)) for _, text in pairs]
    holding = Counter(term for own in counts for term in own)
    idf = {term: math.log(1 + (len(pairs) - n + 0.5) / (n + 0.5)) for term, n in holding.items()}
    mean = sum(own.total() for own in counts) / len(counts)
    shuffled = random.Random(0).sample(range(len(pairs)), len(pairs))
    for right in shuffled[:_MOST_QUESTIONS]:
        asked = _terms(pairs[right][0], language)
        scores = [
            sum(idf[term] * own[term] / (own[term] + norm) for term in asked if term in own)
            for own in counts
            for norm in [_K1 * (1 - _B + _B * own.total() / mean)]
        ]
        best = sorted(shuffled, key=lambda at: -scores[at])[:_CANDIDATES]
        candidates = [
            {"id": str(at), "text": pairs[at][1], "label": int(at == right), "bm25": scores[at]}
            for at in best
            if scores[at]
        ]
        if candidates:
            yield {"id": right, "query": pairs[right][0], "grades": [1], "candidates": candidates}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    share = arguments.root / "usr/share"
    sets = {f"{own.name}-debian": faq_entries(own) for own in share.glob("doc/debian/FAQ/??")}
    sets |= {
        f"{own.parent.name}-gnome": help_pages(own) for own in share.glob("help/??/gnome-help")
    }
    for name, entries in sorted(sets.items()):
        if len(pairs := list(entries)) >= _FEWEST_QUESTIONS:
            lines = "".join(f"{json.dumps(line)}\n" for line in frozen(pairs, name[:2]))
            (arguments.out / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
