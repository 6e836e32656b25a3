"""A labelled set's questions as different first stages would hand them over."""

import functools
import hashlib
import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from rerank.evaluation.labels.groups import Group
from rerank.evaluation.metrics import relevant_grades
from rerank.ranking.candidates import Candidates, FirstStageKind, read_candidates
from rerank.text.chinese import has_han
from rerank.vectors.encoder_files import ENGLISH, MULTILINGUAL, find_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder
from rerank.vectors.source import EncoderInfo

# The first is the one that rerank itself would use, and so also gives the similarities.
ENCODERS = {
    "en": (ENGLISH, "ibm-granite/granite-embedding-30m-english"),
    "other": (MULTILINGUAL, "ibm-granite/granite-embedding-107m-multilingual"),
}
QUESTIONS, DEPTH, FEW = 120, 25, (2, 3, 5, 10)
_TOKENS, _RRF_OFFSET, _HINT = 128, 60, 0.06
_LONG_WORD = re.compile(r"\b[a-zA-Z]{5,}\b")


class Case(NamedTuple):
    condition: str
    group: Group  # in the first stage's order. Bare texts have no scores
    stated: FirstStageKind = "bm25"  # which is also what a caller who says nothing gets

    def hits(self) -> Candidates:
        scores = self.group.first_stage_scores
        hits = replace(self.group, first_stage_scores=scores or [0] * len(self.group.texts)).hits()
        if not scores:
            hits.hits = read_candidates(self.group.texts).hits
        hits.first_stage = self.stated
        return hits


def cases(groups: list[Group], cache: Path | None) -> Iterator[Case]:
    """kNN searches the best texts of all the set's questions, as it would a corpus.

    :param cache: for the encoders' cosines. Without one, there are only keyword searches.
    """
    corpus = sorted({text for group in groups for text in group.texts[:DEPTH]})
    questions = [group.query for group in groups]
    names = ENCODERS["en" if sum(map(has_han, questions)) < len(groups) / 2 else "other"]
    cosines = [_cosines(name, questions, corpus, cache) for name in names] if cache else []
    # Sorted, as words are drawn from it and a set's order differs from run to run.
    counts = Counter(sorted(w for text in corpus for w in set(_LONG_WORD.findall(text.lower()))))
    random = Random(0)
    for number, group in enumerate(groups):
        group = replace(group, grades=relevant_grades(group), text_ids=None, metadata=None)
        yield from _by_words(group, counts, random)
        if cosines:
            each = [dict(zip(corpus, own[number].tolist(), strict=True)) for own in cosines]
            yield from _by_vectors(group, each, EncoderInfo(names[0], True), random)


def _by_words(group: Group, counts: Counter[str], random: Random) -> Iterator[Case]:
    best = group.only(range(min(DEPTH, len(group.texts))))
    yield Case("BM25", group)
    yield Case("BM25, bare", _bare(best))
    yield Case("shuffled", _shuffled(best, random))
    few = best.only(range(min(random.choice(FEW), len(best.texts))))
    yield Case("a few by BM25", random.choice([few, _bare(few)]))
    yield Case("a few, shuffled", _shuffled(few, random))
    # The search understood these questions, so its hits are those of the clean one.
    if not (words := _LONG_WORD.findall(query := group.query)):
        return
    one, rarest = random.choice(words), min(words, key=lambda word: counts[word.lower()])
    other = random.choice([*list(counts)[:: len(counts) // 50 + 1], *["cozzie"] * 50])
    start, _, last = query.rstrip("?. ").rpartition(" ")
    mistyped = {
        "one typo": query.replace(one, _typo(one, random)),
        "typos": _LONG_WORD.sub(lambda word: _typo(word[0], random), query),
        "a prefix": f"{start} {last[: max(3, len(last) // 2)]}".strip(),
        "a synonym": query.replace(rarest, other),
    }
    for condition, typed in mistyped.items():
        yield Case(condition, replace(random.choice([best, best, _bare(best)]), query=typed))


def _by_vectors(
    group: Group, cosines: list[dict[str, float]], ours: EncoderInfo, random: Random
) -> Iterator[Case]:
    labels = dict(zip(group.texts, group.labels or [], strict=True))

    def best_by(scores: dict[str, float]) -> Group:
        texts = sorted(scores, key=scores.__getitem__, reverse=True)[:DEPTH]
        own = [labels.get(text, 0) for text in texts]
        return Group(group.query, texts, own, [scores[t] for t in texts], grades=group.grades)

    def with_vectors(own: Group) -> Group:
        return replace(own, cosines=[cosines[0][text] for text in own.texts], encoder=ours)

    best = group.only(range(min(DEPTH, len(group.texts))))
    yield Case("BM25, with vectors", with_vectors(random.choice([best, best, _bare(best)])))
    yield Case("shuffled, with vectors", with_vectors(_shuffled(best, random)))
    for number, own in enumerate(cosines, 1):
        nearest, fused = best_by({t: (1 + c) / 2 for t, c in own.items()}), Counter[str]()
        for texts in (best.texts, nearest.texts):
            fused.update({text: 1 / (_RRF_OFFSET + at) for at, text in enumerate(texts, 1)})
        orders: dict[FirstStageKind, Group] = {"vector": nearest, "hybrid": best_by(fused)}
        for (kind, found), name in zip(orders.items(), ("kNN", "RRF"), strict=True):
            yield Case(f"{name} {number}, bare", _bare(found))
            said = random.choice([(found, kind), (_bare(found), kind), (found, "bm25")])
            yield Case(f"{name}, stated or with scores", *said)
            found, stated = random.choice([(found, kind), (_bare(found), "bm25")])
            yield Case(f"{name}, with vectors", with_vectors(found), stated)
        yield Case("a few by kNN", _bare(nearest.only(range(random.choice(FEW)))))
    # Large embedding models beat these small ones. Both together, with a hint, stand in for one.
    hinted = {t: cosines[0][t] + 2 * cosines[1][t] + _HINT * bool(labels.get(t)) for t in own}
    yield Case("a simulated stronger kNN", _bare(best_by(hinted)))


def _bare(group: Group) -> Group:
    return replace(group, first_stage_scores=None)


def _shuffled(group: Group, random: Random) -> Group:
    return _bare(group.only(random.sample(range(len(group.texts)), len(group.texts))))


def _typo(word: str, random: Random) -> str:
    at, letter = random.randrange(1, len(word) - 1), random.choice(string.ascii_lowercase)
    pair = word[at : at + 2]
    wrong = random.choice([pair[::-1], pair[1], letter + pair, letter + pair[1]])
    return word[:at] + wrong + word[at + 2 :]


def _cosines(name: str, questions: list[str], corpus: list[str], cache: Path) -> np.ndarray:
    """Return (questions, texts)."""
    key = hashlib.sha256(repr((name, questions, corpus)).encode()).hexdigest()[:16]
    if not (file := cache / f"cosines-{key}.npy").exists():
        encoder = _encoder(name)
        cache.mkdir(parents=True, exist_ok=True)
        np.save(file, encoder.encode(questions, questions=True) @ encoder.encode(corpus).T)
    return np.load(file)


@functools.cache
def _encoder(name: str) -> SentenceEncoder:
    return SentenceEncoder(find_encoder(name), int8=True, max_tokens=_TOKENS)
