"""A light model's alignment of one pair, as words with offsets into the original texts."""

from typing import Any

import numpy as np

from rerank.errors import ModelError
from rerank.ranking.values import sigmoid
from rerank.scorers.light.scorer import LightScorer
from rerank.scorers.light.tokeniser import without_question_marks

_LINKS_PER_WORD = 3
_LEAST_WEIGHT = 0.05
# Attention always lands somewhere. A link counts only if its two words are at least this alike.
_LEAST_SIMILARITY = 0.35


def explain_pair(scorer: LightScorer, query: str, text: str, language: str) -> dict[str, Any]:
    scorer = scorer.in_language(language)
    query_words, window = scorer.query_words(query), scorer.best_window(query, text)
    query_spans = scorer.tokeniser.spans(without_question_marks(query))[: len(query_words)]
    text_spans = scorer.tokeniser.spans(text)[window.start : window.start + len(window.words)]
    weights, similarity = scorer.align(query_words, window.words)
    if weights is None:
        raise ModelError(
            f"{scorer.info.architecture} has no attention, so there is no alignment to show. "
            "Use decatt or abcnn3."
        )
    alignment, unmatched = [], []
    for i, query_span in enumerate(query_spans):
        word = {"query": query[slice(*query_span)], "query_span": list(query_span)}
        related = (weights[i] * (similarity[i] >= _LEAST_SIMILARITY))[: len(text_spans)]
        strongest = np.argsort(-related, kind="stable")[:_LINKS_PER_WORD]
        links = [j for j in strongest if related[j] >= _LEAST_WEIGHT]
        if not links and related.sum() >= _LEAST_WEIGHT:  # spread over many occurrences
            links = [strongest[0]]
        if not links:
            unmatched.append(word)
        for j in links:
            target = {"text": text[slice(*text_spans[j])], "text_span": list(text_spans[j])}
            alignment.append(word | target | {"weight": round(float(related[j]), 4)})
    scored = scorer.reads(language) and not scorer.cannot_read(query) and bool(text.strip())
    return {
        "alignment": alignment,
        "unmatched": unmatched,
        "window": [text_spans[0][0], text_spans[-1][1]] if text_spans else [0, 0],
        "logit": window.logit if scored else None,
        "relevance": sigmoid([window.logit])[0] if scored else None,
    }
