"""`index` and `ask` on real manuals: the passage, the answer, and questions that have none.

The manuals are those that Debian's python3-doc and postgresql-doc install.
"""

import re
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from benchmarks.command import parser_for, print_header, print_row
from rerank import Reranker, Searcher
from rerank.search.as_json import text_start

MANUALS = {"python": "python3-doc/html", "postgresql": "postgresql-doc-*/html"}
SYSTEMS = {"BM25": ("none", False), "default": ("decatt", False), "`--vectors`": ("decatt", True)}
FIGURES = ("right passage first", "in the top 5", "right answer", "of those, kept", "refused")


def outcomes(searcher: Searcher, question: dict[str, Any]) -> dict[str, bool]:
    """An answer is right if it matches the pattern, read with the title that it is shown with."""
    ranking = searcher.ask(question["ask"])
    if "right" not in question:
        return {"refused": ranking.answered is False}

    def is_right(text: str) -> bool:
        return bool(re.search(question["right"], " ".join(text.split())))

    passages, best = [is_right(hit.text) for hit in ranking], ranking.answer
    right = best is not None and is_right(f"{best.hit.text[: text_start(best.hit)]} {best.text}")
    found = {"right passage first": any(passages[:1]), "in the top 5": any(passages)}
    kept = {"of those, kept": ranking.answered is not False} if right else {}
    return found | {"right answer": right} | kept


def main() -> None:
    parser = parser_for(__doc__, "limit")
    parser.add_argument("--docs", type=Path, default=Path("/usr/share/doc"))
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    given = parser.parse_args()
    questions = tomllib.loads(Path(__file__).with_name("document_questions.toml").read_text())
    print_header(["manual", "system", *FIGURES])
    with tempfile.TemporaryDirectory() as home:
        for manual, pattern in MANUALS.items():
            for system in given.systems:
                model, vectors = SYSTEMS[system]
                searcher = Searcher(manual, home=home, reranker=Reranker(model))
                if vectors or system == given.systems[0]:
                    searcher.add(max(given.docs.glob(pattern)), vectors=vectors)
                each = [
                    outcomes(searcher, question) for question in questions[manual][: given.limit]
                ]
                columns = ([own[name] for own in each if name in own] for name in FIGURES)
                print_row(manual, system, *(f"{sum(one)} of {len(one)}" for one in columns))
