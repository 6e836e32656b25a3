"""A `Searcher` gives the same results through an object that passes its calls on."""

import copy

import pytest

from rerank import Reranker, Searcher
from tests.encoders import save_encoder
from tests.ranking.support import KETTLE


class Wrapper:
    def __init__(self, inner, passed):
        self.inner, self.passed = inner, passed

    def rank(self, query, hits, *, field=None, top_n=None, min_relevance=None, timeout=None):
        return self.inner.rank(query, self.passed(hits), field=field)


@pytest.mark.parametrize("passed", [lambda hits: hits, copy.deepcopy])
def test_relaxation_spelling_vectors_and_answers_all_remain(passed, tmp_path):
    Searcher("faq").add(KETTLE, vectors=save_encoder(tmp_path))
    inner = Reranker()
    plain, wrapped = (Searcher("faq", reranker=own) for own in (inner, Wrapper(inner, passed)))
    for question in ("warrenty", "chalky", "kettle guarantee"):
        ranking = wrapped.ask(question)
        assert ranking == plain.ask(question)
        assert ranking.to_dict() == plain.ask(question).to_dict()
    assert "vector" in ranking[0].parts
    assert list(ranking[0].hit) == ["_id", "_score", "_source"]
