"""Quality in other languages with default settings, and how often the language is told rightly.

A set's file is named by its language, as de-xquad.jsonl.gz. `quality translated-sets` makes more.
A query that is cut keeps its two longest words, or its first four characters in Japanese.
"""

from pathlib import Path
from statistics import fmean

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import Remembered, figure, spread_over
from rerank import Reranker
from rerank.evaluation.labels.datasets import read_groups
from rerank.scorers.loading import load_scorer
from rerank.text.language import language_of

MMARCO = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"


def _cut(query: str, language: str) -> str:
    return query[:4] if language == "ja" else " ".join(sorted(query.split(), key=len)[-2:])


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "cache", "model")
    parser.add_argument("--folder", default="languages", help="under --data")
    parser.add_argument("--only", nargs="+", default=[""], help="how the sets' names start")
    parser.add_argument("--hits", type=int, default=50, help="re-rank so many of BM25's best")
    parser.add_argument("--peer", nargs="?", const=MMARCO, help="a cross-encoder; use --limit")
    given = parser.parse_args()
    scorer = load_scorer(given.model)
    rankers = {"BM25": Reranker("none"), Path(given.model).name: Reranker(scorer)}
    if given.peer:
        peer = Remembered(given.peer, given.cache)
        rankers[Path(given.peer).name] = Reranker(peer, first_stage_weight=0)
    print_header(["set", "pack", *rankers, "language right", "from two words"])
    with_pack = []
    for file in sorted((given.data / given.folder).glob("*.jsonl.gz")):
        name, language = file.name.partition(".")[0], file.name.partition("-")[0]
        if not name.startswith(tuple(given.only)):
            continue
        groups = spread_over(read_groups(file), given.limit)
        groups = [group.only(list(range(len(group.texts)))[: given.hits]) for group in groups]
        figures = [figure(name, groups, ranker) for ranker in rankers.values()] + [
            fmean(language_of(own.query, own.texts) == language for own in groups),
            fmean(language_of(_cut(own.query, language), own.texts) == language for own in groups),
        ]
        print_row(name, "yes" if scorer.reads(language) else "no", *figures)
        with_pack += [figures] * scorer.reads(language)
    print_row("mean", "yes", *map(fmean, zip(*with_pack, strict=True)))
