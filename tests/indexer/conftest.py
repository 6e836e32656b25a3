import sys

import pytest

from rerank import Reranker, Searcher
from rerank.indexer.elastic import faults


@pytest.fixture(params=["embedded", "elasticsearch"])
def place(request):
    """Where a new index goes, as keyword arguments for Searcher."""
    if request.param == "embedded":
        return {"index": "faq"}
    index, url = map(request.getfixturevalue, ("es_index", "server_url"))
    return {"index": index, "es": url}


@pytest.fixture
def searcher(place):
    return Searcher(**place, reranker=Reranker("none"))


@pytest.fixture
def proxied(es_proxy, es_index, monkeypatch):
    """A searcher behind `es_proxy`, which does not wait between its attempts."""
    monkeypatch.setattr(faults, "WRITE_PAUSES", (0, 0, 0))
    return Searcher(es_index, es=es_proxy.url, reranker=Reranker("none"))


@pytest.fixture
def parsed_here(monkeypatch):
    """Spare each load the start of a parser's process."""
    monkeypatch.setattr(sys, "frozen", True, raising=False)
