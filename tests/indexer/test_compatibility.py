"""An index written in format 1 must go on working. Never regenerate the fixture: add another."""

import json
import shutil
from pathlib import Path

import pytest

from rerank import Reranker, Searcher
from tests.indexer.support import ids, stored

FIXTURE = Path(__file__).parents[1] / "fixtures/index-v1"
# What the server held after release 1 had loaded the index "faq", less the server's own settings.
SERVER_FIXTURE = FIXTURE.with_name("server-index-v1.json")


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


@pytest.fixture
def restored(es_client, es_index):
    """Release 1's index on the server, under this test's name."""
    saved = json.loads(SERVER_FIXTURE.read_text(encoding="utf-8").replace('"faq', f'"{es_index}'))
    documents = saved.pop("documents")
    es_client.indices.create(**saved)
    for identifier, document in documents.items():
        es_client.index(index=es_index, id=identifier, document=document)
    es_client.indices.refresh(index=es_index)
    return Searcher(es_index, es=es_client, reranker=Reranker("none"))


def test_a_format_1_index_on_the_server_answers_and_filters(restored):
    assert ids(restored, "rinsing") == ["descale#s2"]
    assert ids(restored, "CAFE") == ids(restored, "hour") == ["007"]
    assert ids(restored, "发票") == ids(restored, "發票") == ["warranty#s2"]
    assert ids(restored, "退貨") == ["returns"]

    question = "vinegar doors 发票"
    assert ids(restored, question, filters={"product": "toaster"}) == ["warranty#s2"]
    assert ids(restored, question, filters={"shop.open": True, "shop.floor": 2}) == ["007"]
    assert ids(restored, question, filters={"sales-note": "n" * 250}) == ["007"]
    assert len(restored.ask("descale", collapse=True)) == 1 < len(restored.ask("descale"))


def test_a_format_1_index_on_the_server_exports_whole_records(restored):
    records = {record["id"]: record for record in restored.export()}

    assert records.keys() == {"descale", "warranty", "007", "returns", "8e9a57dd17858f800e2b"}
    assert records["warranty"] == {
        "id": "warranty",
        "title": "保修期有多長？",
        "text": "水壺保修兩年。請保留發票。",
        "metadata": {"product": ["kettle", "toaster"]},
    }
    assert [restored.info()[key] for key in ("records", "candidates", "format")] == [5, 7, 1]


def test_a_format_1_index_on_the_server_takes_updates(restored, es_client, es_index):
    restored.add([{"id": "descale", "text": "Use citric acid."}, "running kettles"])
    assert ids(restored, "rinsing citric") == ["descale"]
    assert restored.remove(["warranty", "absent"]) == ["warranty"]
    assert restored.info()["candidates"] == 4

    restored.add([{"id": "new", "text": "kettle"}], replace=True)
    assert stored(restored) == {"new": "kettle"}
    assert len(es_client.indices.get(index=f"{es_index}*")) == 1
