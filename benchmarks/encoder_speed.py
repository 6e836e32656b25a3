"""The time of `Reranker(encoder=True)` beside MiniLM-L6, and its cache under a skewed load.

    python -m benchmarks.encoder_speed --data DIR

The two take turns on the same 100 hits. Every timed question is new to the encoder. "Cold" is a
call whose texts it has never seen; "warm" has them all in the cache. The last table is
the default encoder's rate, run in several ways. It includes OpenVINO if that is installed.
"""

import functools
import importlib.util
import itertools
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import peers
from benchmarks.scale import timed
from benchmarks.speed import seconds_of
from benchmarks.suite import MINILM, parser_for, print_header, print_row, read_set
from benchmarks.texts import KINDS, Texts
from rerank.limits import usable_cores
from rerank.ranking.reranker import configured_reranker
from rerank.scorers.base import in_threads
from rerank.settings import Settings
from rerank.vectors.cached_encoder import HIT_TOKENS
from rerank.vectors.encoder_files import ENGLISH, EncoderFiles, fetch_encoder, find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder

_ROUNDS = {"sentences": 15, "abstracts": 4}
_CALLS, _ENCODED = 2000, 20


def beside_minilm(data: Path, home: str) -> None:
    torch.set_num_threads(usable_cores())
    ours = configured_reranker(Settings(home=home, encoder=True))
    minilm = peers.on_sentence_transformers(MINILM)
    encoder = ours.cascade.encoder.scorer
    print_header(["100 hits", "cold ms", "warm ms", "MiniLM-L6 ms", "over cold", "over warm"])
    for kind, rounds in _ROUNDS.items():
        texts, times = Texts(data, KINDS[kind]), []
        ours.rank(*texts.warm_up)
        minilm(texts.warm_up[0], texts.warm_up[1][:2])
        for work in next(texts.passes(100))[:rounds]:
            own = []
            for rank in (ours.rank, ours.rank, minilm):
                encoder.question.cache_clear()
                own.append(seconds_of(rank, work))
            times.append(own)
        cold, warm, peer = np.array(times).T
        medians = (f"{1000 * np.median(own):,.1f}" for own in (cold, warm, peer))
        print_row(kind, *medians, *(f"{np.median(peer / own):.0f}×" for own in (cold, warm)))


def replay(data: Path, home: str) -> None:
    """The question of rank r is asked in proportion to 1 / r, starting from an empty cache."""
    groups, encoded, real = read_set(data, "squad"), itertools.count(), SentenceEncoder.encode
    ours = configured_reranker(Settings(home=home, encoder=True))

    def counted(self: SentenceEncoder, texts: list[str], **options: Any) -> np.ndarray:
        if not options.get("questions"):
            next(encoded)
        return real(self, texts, **options)

    SentenceEncoder.encode = counted
    shares = 1 / np.arange(1, len(groups) + 1)
    drawn = np.random.default_rng(0).choice(len(groups), _CALLS, p=shares / shares.sum())
    print_header(["calls", "hit rate", "p50 ms", "p95 ms"])
    for start, end in itertools.pairwise((0, 100, 500, _CALLS)):
        before, asked = next(encoded), [groups[at] for at in drawn[start:end]]
        times = [1000 * seconds_of(ours.rank, (group.query, group.hits())) for group in asked]
        wanted = sum(min(_ENCODED, len(group.texts)) for group in asked)
        rate = 1 - (next(encoded) - before - 1) / wanted
        latency = (f"{value:.1f}" for value in np.percentile(times, [50, 95]))
        print_row(f"{start + 1:,} to {end:,}", f"{rate:.0%}", *latency)


def rates(data: Path, home: str) -> None:
    """The ways take turns on the same texts, each with all the cores."""
    files = find_encoder(ENGLISH)
    exact = fetch_encoder(ENGLISH, files.revision, [*files.files[:-1], "onnx/model.onnx"])
    ours, floats = SentenceEncoder(files), SentenceEncoder(exact)

    def as_hits(encoder: SentenceEncoder, tokens: int = HIT_TOKENS) -> Callable[[list[str]], Any]:
        return lambda texts: in_threads(
            lambda text: encoder.encode([text], most_tokens=tokens), texts, usable_cores()
        )

    ways = {
        "batches, 256 tokens": ours.encode,
        "one by one, 256 tokens": as_hits(ours, 256),
        f"one by one, {HIT_TOKENS} tokens": as_hits(ours),
        "the same in float32": as_hits(floats),
    }
    if importlib.util.find_spec("openvino"):
        ways["OpenVINO, 8 bits"] = as_hits(_on_openvino(files))
        ways["OpenVINO, its own precision"] = as_hits(_on_openvino(exact))
    print_header(["20 texts", "texts a second", *list(ways)[1:]])
    for kind in _ROUNDS:
        times = []
        for _, hits in next(Texts(data, KINDS[kind]).passes(_ENCODED))[:8]:
            texts = [hit["text"] for hit in hits]
            times.append([timed(functools.partial(way, texts)) for way in ways.values()])
        first, *others = np.array(times[1:]).T
        ratios = (f"{np.median(first / own):.2f}×" for own in others)
        print_row(kind, f"{_ENCODED / np.median(first):,.0f}", *ratios)


def _on_openvino(files: EncoderFiles) -> SentenceEncoder:
    import openvino

    options = {"NUM_STREAMS": usable_cores()}
    model = openvino.Core().compile_model(files.folder / files.files[-1], "CPU", options)
    encoder, own = SentenceEncoder(files), threading.local()

    def states(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        own.request = getattr(own, "request", None) or model.create_infer_request()
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        return own.request.infer(inputs)[0]

    encoder._states = states
    return encoder


if __name__ == "__main__":
    folder = parser_for(__doc__).parse_args().data
    for part in (beside_minilm, replay, rates):
        with tempfile.TemporaryDirectory() as scratch:
            part(folder, scratch)
