"""What vectors cost: in encoding, on disk, in memory while loading, and in each question.

    python -m benchmarks.vector_costs --sizes 100000 1000000

The passages are those of benchmarks.indexing. The large indexes get random vectors, since real
ones would take hours; questions still go through the real encoder.
"""

import argparse
import dataclasses
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import indexing, peers
from benchmarks.passages import questions, write_passages
from benchmarks.suite import MINILM, print_header, print_row
from rerank import Searcher
from rerank.indexer.loading import Files, Loader
from rerank.indexer.vectors import Encoding
from rerank.ranking.candidates import with_similarities
from rerank.search.searcher import candidates_of, model_of
from rerank.settings import Settings
from rerank.vectors.cached_encoder import quantised
from rerank.vectors.encoder_files import ENGLISH
from rerank.vectors.index_vectors import IndexVectors

_ENCODED, _QUESTIONS, _QUESTIONS_OF_MINILM = 2_000, 200, 5


def with_random_vectors(file: Path, settings: Settings) -> indexing.Load:
    real, random = IndexVectors(settings).for_load(ENGLISH, None, []), np.random.default_rng(0)
    assert real
    dimension = real.encoding.dimension
    encoder = dataclasses.replace(
        real, encode=lambda texts, *_: list(quantised(random.normal(size=(len(texts), dimension))))
    )
    loader, index = Loader(), Searcher(settings).first_stage.index
    options = {"replace": False, "allow_errors": False, "upgrade": False}
    return lambda: loader.store(index, loader.read(Files([file])), lambda *_: encoder, **options)


def milliseconds(call: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - started)


def against_minilm(searcher: Searcher, settings: Settings) -> None:
    """Our side includes encoding the question."""
    encoders, minilm = IndexVectors(settings), peers.on_sentence_transformers(MINILM)
    encoding, times = Encoding.of(searcher.first_stage.index.stamp() or {}), []
    for question in questions(_QUESTIONS_OF_MINILM + 1):
        found = candidates_of(searcher, question, model_of(searcher.reranker), 100).found
        texts = [{"text": hit["_source"]["text"], "_score": hit["_score"]} for hit in found.hits]
        hits = with_similarities(texts[:100], found.similarities[:100], encoders.source(encoding))
        ours = milliseconds(encoders.question_vector, question, encoding, [])
        ours += milliseconds(searcher.reranker.rank, question, hits)
        times.append((ours, milliseconds(minilm, question, hits)))
    ours, theirs = np.median(times[1:], 0)
    print(
        f"\nRe-ranking 100 passages: {ours:.1f} ms. MiniLM-L6 takes {theirs / ours:.0f} times that."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rerank-vectors-") as home:
        file = Path(home, "passages.jsonl")
        write_passages(file, _ENCODED)
        spent = milliseconds(Searcher("real", home=home).add, file, vectors=True)
        print(
            f"Indexing with the default encoder: {1000 * _ENCODED / spent:.0f} passages per second."
        )
        print_header(
            [
                "passages",
                "bytes per record, without",
                "with",
                "anonymous MB while loading, without",
                "with",
                "ask p50 ms, without",
                "with",
            ]
        )
        for size in arguments.sizes:
            indexing.in_new_process(write_passages, file, size)
            both = [Settings(index=f"{name}-{size}", home=home) for name in ("without", "with")]
            loads = zip((indexing.ours, with_random_vectors), both, strict=True)
            memory = [indexing.watched(load, file, own)["anonymous"] for load, own in loads]
            searchers = list(map(Searcher, both))
            times = [
                [milliseconds(s.ask, q) for s in searchers] for q in questions(_QUESTIONS + 20)
            ]
            print_row(
                f"{size:,}",
                *(searcher.info()["bytes"] // size for searcher in searchers),
                *map(round, memory),
                *(f"{median:.1f}" for median in np.median(times[20:], 0)),
            )
        against_minilm(searchers[1], both[1])


if __name__ == "__main__":
    main()
