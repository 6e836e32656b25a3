"""An index in a released format must go on working. Never regenerate a fixture: add another."""

import json
import shutil
from pathlib import Path

import pytest
from elasticsearch import Elasticsearch

from rerank import Reranker, Searcher
from tests.encoders import Indifferent
from tests.indexer.support import ids, stored, write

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
    return restore(SERVER_FIXTURE, es_client, es_index)


def restore(fixture, es_client, es_index):
    """Put a saved index on the server, under this test's name."""
    saved = json.loads(fixture.read_text(encoding="utf-8").replace('"faq', f'"{es_index}'))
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


@pytest.fixture(params=["embedded", "server"])
def format_2(request, home):
    """The same records on each backend, with vectors from the default encoder."""
    place = {"index": "faq"}
    if request.param == "embedded":
        shutil.copytree(FIXTURE.with_name("index-v2"), home)
    else:
        place = {"index": home.name, "es": Elasticsearch(request.getfixturevalue("knn_url"))}
        restore(FIXTURE.with_name("server-index-v2.json"), place["es"], home.name)
    yield lambda model: Searcher(**place, reranker=Reranker(model))
    Searcher(**place).delete()


def test_a_format_2_index_answers_by_terms_and_by_vectors(format_2):
    plain, full = format_2("none"), format_2(Indifferent())
    assert ids(plain, "kx1382a") == ids(plain, "1382") == ["filter"]
    assert ids(plain, "C++") == ["sdk", "old-sdk"]
    assert ids(plain, "パスワード") == ids(plain, "發票") == ["account"]
    assert ids(plain, "rinsing", filters={"product": "kettle"}) == ["descale#s2"]

    ranking = full.ask("programming toolkit")
    assert (ranking[0].id.endswith("sdk"), ranking.notices) == (True, [])
    assert ranking[0].parts["vector"] > ranking[-1].parts["vector"]


def test_a_format_2_index_exports_and_takes_updates(format_2):
    searcher = format_2("none")
    assert stored(searcher)["descale"] == "Boil vinegar in it. Rinse it twice."
    report = searcher.add([{"id": "descale", "text": "Use citric acid."}])
    assert (report.encoded, ids(searcher, "rinsing citric")) == (1, ["descale"])
    assert searcher.info()["format"] == 2
    assert searcher.add(list(searcher.export()), replace=True).encoded == 0
    assert [searcher.info()[key] for key in ("records", "format", "dimension")] == [5, 4, 384]


@pytest.mark.parametrize("backend", ["embedded", "server"])
def test_a_format_3_index_answers_and_takes_updates(backend, request, home):
    if backend == "embedded":
        shutil.copytree(FIXTURE.with_name("index-v3"), home)
        searcher = Searcher("faq", reranker=Reranker("none"))
    else:
        server = map(request.getfixturevalue, ("es_client", "es_index"))
        searcher = restore(FIXTURE.with_name("server-index-v3.json"), *server)
    searcher.add([{"id": "new", "text": "A ket\xadtle."}])
    found = [ids(searcher, question) for question in ("thermostat", "车门", "发票", "kettle")]
    assert found == [["shy"], ["radicals"], ["spaced"], ["new"]]


FORMAT_4_FILES = {
    "pflege__a_md": "# Pflege\nDie Häuser stehen an der Straße.\n## Netz\nDas Wi-Fi ist frei.",
    "b_csv": "id,text\nja,クレジットカードで支払う\ntr,İZMİR",
}


@pytest.mark.parametrize("backend", ["embedded", "server"])
def test_a_format_4_index_answers_and_syncs(backend, request, home, tmp_path):
    """It has those files, loaded with a base URL from a folder that is gone."""
    if backend == "embedded":
        shutil.copytree(FIXTURE.with_name("index-v4"), home)
        searcher = Searcher("faq", reranker=Reranker("none"))
    else:
        server = map(request.getfixturevalue, ("es_client", "es_index"))
        searcher = restore(FIXTURE.with_name("server-index-v4.json"), *server)
    assert ids(searcher, "カード") + ids(searcher, "izmir") == ["ja", "tr"]
    both = ids(searcher, "Haus", filters={"folder": "pflege"}) + ids(searcher, "wifi")
    assert [record["id"] for record in searcher.read(both[0])] == both

    edited = {name: text.replace("frei", "teuer") for name, text in FORMAT_4_FILES.items()}
    report = searcher.add(write(tmp_path / "docs", **edited))
    assert (report.removed, searcher.info()["records"]) == (1, 4)
    [new] = searcher.read(ids(searcher, "teuer")[0], before=0)
    assert new["metadata"]["source"].startswith("https://docs.example/pflege/a.md")


def test_a_pattern_over_both_formats_searches_both(restored, es_client, es_index):
    Searcher(f"{es_index}-new", es=es_client).add([{"id": "n", "title": "Hours", "text": "Nine."}])
    both = Searcher(f"{es_index}*", es=es_client, reranker=Reranker("none"))
    assert set(ids(both, "hour")) == {"007", "n"}


def test_the_servers_own_features_read_only_the_text(es_client, es_index):
    Searcher(es_index, es=es_client).add([{"title": "Kettle", "text": "水壶 KX-1"}])
    [hit] = es_client.search(index=es_index, fields=["text"])["hits"]["hits"]
    assert hit["fields"] == {"text": ["水壶 KX-1"]}
