"""`index` and `ask` on real manuals, and how often `answer` holds a labelled answer.

    python -m benchmarks.documents --data DIR

The manuals are those that Debian's python3-doc and postgresql-doc install.
"""

import re
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path

from benchmarks.suite import parser_for, print_header, print_row
from rerank import Reranker, Searcher
from rerank.data.judgements import beir_file, read_questions
from rerank.indexer.readers import read_rows

MANUALS = {"python": "python3-doc/html", "postgresql": "postgresql-doc-*/html"}
SYSTEMS = {"BM25": ("none", False), "default": ("decatt", False), "`--vectors`": ("decatt", True)}


def manuals(docs: Path, home: str, systems: list[str]) -> None:
    questions = tomllib.loads(Path(__file__).with_name("document_questions.toml").read_text())
    print_header(["manual", "system", "right at 1", "in the top 5", "kept", "turned away"])
    for manual, pattern in MANUALS.items():
        for system in systems:
            model, vectors = SYSTEMS[system]
            searcher = Searcher(manual, home=home, reranker=Reranker(model))
            if vectors or system == systems[0]:
                searcher.add(max(docs.glob(pattern)), vectors=vectors)
            counts = defaultdict(list)
            for question in questions[manual]:
                ranking = searcher.ask(question["ask"])
                if pattern_of_right := question.get("right"):
                    texts = (" ".join(hit.text.split()) for hit in ranking)
                    right = [bool(re.search(pattern_of_right, text)) for text in texts]
                    counts["first"].append(any(right[:1]))
                    counts["top"].append(any(right))
                    counts["kept"].append(ranking.answered is not False)
                else:
                    counts["away"].append(ranking.answered is False)
            print_row(manual, system, *(f"{sum(one)} of {len(one)}" for one in counts.values()))


def squad(folder: Path, home: str, split: str, most: int | None) -> None:
    questions = read_questions(folder, None, split)[:most]
    answers = {
        row.data["_id"]: row.data["answers"] for row in read_rows(beir_file(folder, "queries"))
    }
    wanted = {document for question in questions for document in question.grades}
    paragraphs = (row.data for row in read_rows(beir_file(folder, "corpus")))
    searcher = Searcher("squad", home=home)
    searcher.add(paragraph for paragraph in paragraphs if paragraph["_id"] in wanted)
    holds = []
    for question in questions:
        for best in searcher.ask(question.text, top_n=1):
            if best.id in question.grades:
                holds.append(any(answer in best.answer.text for answer in answers[question.id]))
    print_header(["SQuAD questions", "right paragraph first", "of those, `answer` holds it"])
    print_row(str(len(questions)), len(holds) / len(questions), sum(holds) / len(holds))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--docs", type=Path, default=Path("/usr/share/doc"))
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--split", default="dev", help="SQuAD's")
    parser.add_argument("--questions", type=int, help="the most of SQuAD's")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        squad(given.data / "squad", home, given.split, given.questions)
        manuals(given.docs, home, given.systems)


if __name__ == "__main__":
    main()
