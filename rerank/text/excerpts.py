"""The sentence of a long text that best answers a question."""

import re
from collections.abc import Callable, Sequence

from rerank.text.chinese import HAN
from rerank.text.sentences import Span, sentence_spans

Relevance = Callable[[str, list[str]], Sequence[float | None]]

# Splitting is far slower than scoring, so only the best stretch of a very long text is split.
_STRETCH = 5_000
_LONGEST_SENTENCE = 400
_WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]+")


def best_sentence(query: str, text: str, relevance: Relevance) -> Span:
    def best(spans: list[Span]) -> Span:
        texts = [text[start:end] for start, end in spans]
        scores = relevance(query, texts) if len(spans) > 1 else [1.0]
        if not any(scores):  # there is no model, or none for this script
            wanted = _words(query)
            scores = [sum(map(len, wanted & _words(part))) for part in texts]
        return max(zip(spans, scores, strict=True), key=lambda pair: pair[1] or 0)[0]

    start, end = best(_overlapping((0, len(text)), _STRETCH))
    sentences = [(start + first, start + last) for first, last in sentence_spans(text[start:end])]
    parts = [part for span in sentences for part in _overlapping(span, _LONGEST_SENTENCE)]
    return best(parts) if parts else (start, start)


def _overlapping(span: Span, size: int) -> list[Span]:
    start, end = span
    overlap = size // 5
    starts = range(start, max(start + 1, end - overlap), size - overlap)
    return [(first, min(first + size, end)) for first in starts]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
