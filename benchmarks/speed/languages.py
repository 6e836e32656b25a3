"""What a language costs: a call's time beside English's for as many words, and a pack's memory.

Both languages rank unseen sentences of SQuAD's articles, cut to the same number of words.
"""

import itertools
import tracemalloc
from pathlib import Path

from benchmarks.checkouts import PAUSE, Worker, compared
from benchmarks.command import parser_for, print_header, print_row
from benchmarks.speed._texts import Work
from rerank.evaluation.labels.datasets import read_groups
from rerank.scorers.light.folder import SHIPPED_ROOT
from rerank.scorers.loading import load_scorer

_WORDS = 16
_NEW_MODEL = "reranker = rerank.Reranker(model); reranker.rank(*work)"
_CALL = "[hit.score for hit in reranker.rank(*work)[:10]]"


def _calls(file: Path, size: int) -> list[Work]:
    queries = {text: group.query for group in read_groups(file) for text in group.texts}
    texts = [text for text in queries if len(text.split()) >= _WORDS][:900]
    hits = [{"text": " ".join(text.split()[:_WORDS]), "_score": 1} for text in texts]
    return [(queries[texts[at]], hits[at : at + size]) for at in range(0, len(texts) - size, size)]


def main() -> None:
    parser = parser_for(__doc__, "data", "model")
    parser.add_argument("--sets", nargs="+", default=["de-xquad", "ru-xquad", "ar-xquad"])
    parser.add_argument("--passes", type=int, default=4)
    given = parser.parse_args()
    english = _calls(given.data / "suite/en/squad.jsonl.gz", 100)
    print_header(["set", "ms", "CPU ms", "English, ms", "to English", "in CPU time"])
    with Worker() as own, Worker() as other:
        for name in given.sets:
            warm_up, *calls = zip(
                _calls(given.data / f"languages/{name}.jsonl.gz", 100), english, strict=False
            )
            rounds = []
            for works in itertools.chain(*[[warm_up, *calls]] * given.passes):
                code = _NEW_MODEL if works is warm_up else _CALL
                turns = zip((own, other), works, strict=True)
                spent = [one.run(code, PAUSE, model=given.model, work=work) for one, work in turns]
                rounds += [spent] * (works is not warm_up)
            print_row(name, *compared(rounds, 1000))
    print_header(["pack", "file, MB", "loaded, MB"])
    scorer = load_scorer(given.model)
    for file in sorted(SHIPPED_ROOT.glob("languages/*.pack")):
        tracemalloc.start()
        lexicon = scorer.in_language(file.stem).tokeniser.lexicon
        lexicon.describe(["word"])
        # Without the cache of words that have been seen, whose rows take no memory until used.
        cache = (
            tracemalloc.Filter(False, "*/light/*table.py"),
            tracemalloc.Filter(False, "*/kernel_*"),
        )
        held = tracemalloc.take_snapshot().filter_traces(cache).statistics("filename")
        tracemalloc.stop()
        print_row(
            file.stem, *(f"{n / 1e6:.1f}" for n in (file.stat().st_size, sum(s.size for s in held)))
        )
