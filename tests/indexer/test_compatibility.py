"""An index written in format 1 must go on working. Never regenerate the fixture: add another."""

import shutil
from pathlib import Path

from rerank import Reranker, Searcher
from tests.indexer.support import ids, stored

FIXTURE = Path(__file__).parents[1] / "fixtures/index-v1"


def test_a_format_1_index_answers_exports_and_takes_updates(home):
    shutil.copytree(FIXTURE, home)
    searcher = Searcher("faq", reranker=Reranker("none"))

    assert ids(searcher, "rinsing", filters={"product": "kettle"}) == ["descale#s2"]
    assert ids(searcher, "CAFE", filters={"shop.open": True}) == ["007#s1"]
    assert ids(searcher, "保修") == ["warranty#s1"]
    assert stored(searcher)["descale"] == "Boil vinegar in it. Rinse it twice."

    searcher.add([{"id": "descale", "text": "Use citric acid."}])
    assert ids(searcher, "rinsing citric") == ["descale"]
    assert searcher.info()["records"] == 3


def test_generated_ids_do_not_change():
    """If they did, loading an old file again would double its records."""
    searcher = Searcher("faq")
    searcher.add(["running kettles"])
    assert list(stored(searcher)) == ["8e9a57dd17858f800e2b"]
