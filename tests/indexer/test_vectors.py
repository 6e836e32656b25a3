"""An index with vectors: embedded, on a server with kNN search, and on one without."""

import json
import os
import shutil
import uuid
from pathlib import Path

import pytest

from rerank import InputError, ModelError, Reranker, Searcher, evaluate
from rerank.indexer.embedded import searching, vector_files
from rerank.indexer.records import Record
from rerank.vectors import cached_encoder
from rerank.vectors.encoder_files import ENGLISH, MULTILINGUAL
from rerank.vectors.index_vectors import default_encoder
from rerank.vectors.sentence_encoder import SentenceEncoder
from tests.encoders import Indifferent, save_encoder
from tests.indexer.support import EXAMPLES, ids, numbered, stored
from tests.ranking.support import run_python
from tests.servers.proxy import Reply

RECORDS = [
    {"id": "descale", "text": "Descale the kettle.", "shop": "north"},
    {"id": "chalk", "text": "Chalky water.", "shop": "south"},
    {"id": "warranty", "text": "The kettle has a warranty. Keep the parcel.", "shop": "north"},
]
FILLER = numbered(300)  # so that a search is not widened to every record


@pytest.fixture
def encoder(tmp_path):
    return save_encoder(tmp_path / "encoder")


@pytest.fixture(params=["embedded", "server"])
def new_searcher(request):
    url = {"server": "server_url"}.get(request.param)
    place = {"index": f"test-{uuid.uuid4().hex[:12]}", "es": url and request.getfixturevalue(url)}
    yield lambda: Searcher(**place, reranker=Reranker(Indifferent(), first_stage_weight=0))
    if url:
        Searcher(**place).delete()


@pytest.fixture
def searcher(new_searcher, encoder):
    searcher = new_searcher()
    searcher.add(RECORDS + FILLER, vectors=encoder)
    return searcher


def test_vectors_order_bm25s_hits_and_count_toward_relevance(searcher):
    for question, best in (("kettle limescale", "descale"), ("kettle guarantee", "warranty")):
        ranking = searcher.ask(question)
        assert ranking[0].id == best
        assert ranking[0].parts["vector"] > ranking[1].parts["vector"]
        assert ranking[0].relevance > ranking[1].relevance


def test_the_nearest_join_bm25s_hits_within_the_filters(searcher):
    assert ids(searcher, "limescale")[:2] == ["chalk", "descale"]
    assert ids(searcher, "limescale", filters={"shop": "north"}, depth=1)[0] == "descale"
    assert ids(searcher, "limescale", filters={"shop": "west"}) == []
    searcher.remove("chalk")
    assert ids(searcher, "limescale", depth=1) == ["descale"]


def test_a_hit_that_bm25_ranks_too_low_keeps_its_own_score(searcher):
    question = "kettle guarantee guarantee"
    scores = {hit.id: hit.first_stage_score for hit in searcher.ask(question)}
    both = searcher.ask(question, depth=1)
    assert [(hit.id, hit.index) for hit in both] == [("warranty", 1), ("descale", 0)]
    assert both[0].first_stage_score == pytest.approx(scores["warranty"]) and scores["warranty"] > 0


def test_a_server_without_vector_search_says_so(es_proxy, es_index, encoder):
    def without_plugin(sent):
        if sent.method == "PUT" and b'"rerank_knn":' in sent.body:
            return Reply.error(400, "mapper_parsing_exception", "No handler for type")
        return es_proxy.forward(sent)

    es_proxy.handle = without_plugin
    searcher = Searcher(es_index, es=es_proxy.url)
    assert "cannot search vectors" in searcher.add(RECORDS, vectors=encoder).notices[-1]
    assert searcher.info()["vector_search"] is False


def test_a_synced_file_encodes_only_its_new_texts(new_searcher, encoder, tmp_path):
    searcher, file = new_searcher(), tmp_path / "a.jsonl"
    for records in (RECORDS[:1], RECORDS):
        file.write_text("\n".join(map(json.dumps, records + FILLER)))
        report = searcher.add(file, vectors=encoder)
    assert (report.encoded, ids(searcher, "limescale")[0]) == (2, "chalk")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_an_embedded_indexs_vectors_are_private_until_they_are_shared(home, encoder):
    def modes():
        return {path.stat().st_mode & 0o777 for path in home.glob("indexes/faq/*/*.npy")}

    Searcher("faq").add(RECORDS[:1], vectors=encoder)
    assert modes() == {0o600}
    for path in home.glob("indexes/faq/*/*.npy"):
        path.chmod(0o640)
    Searcher("faq").add(RECORDS[1:])
    assert modes() == {0o640}


def test_a_server_that_keeps_every_field_in_source_takes_vectors(
    knn_url, es_proxy, es_client, es_index, encoder
):
    def as_serverless(sent):
        if sent.method == "PUT" and b'"excludes"' in sent.body:
            return Reply.error(400, "mapper_parsing_exception", "[excludes] is not allowed")
        return es_proxy.forward(sent)

    es_proxy.handle = as_serverless
    searcher = Searcher(es_index, es=es_proxy.url, reranker=Reranker(Indifferent()))
    searcher.add(RECORDS + FILLER, vectors=encoder)
    [index] = es_client.indices.get_mapping(index=es_index).values()
    assert "_source" not in index["mappings"] and searcher.info()["vector_search"]
    assert ids(searcher, "limescale")[0] == "chalk"
    assert "rerank_" not in json.dumps([searcher.ask("kettle")[0].hit, *searcher.export()])


def test_later_loads_keep_vectors_and_encode_only_new_texts(searcher, new_searcher):
    later, changed = new_searcher(), {"id": "chalk", "text": "Kettle shipping."}
    assert later.add([RECORDS[0], changed]).encoded == 1
    assert ids(later, "kettle delivery")[0] == "chalk"
    assert later.add([*RECORDS[::2], {**changed, "id": "moved"}], replace=True).encoded == 0
    assert ids(later, "kettle delivery")[0] == "moved"
    assert later.add(RECORDS[::2], split="sentences").encoded == 2
    assert ids(later, "guarantee kettle")[0] == "warranty#s1"


def test_an_index_gains_changes_and_loses_vectors_and_keeps_its_records(new_searcher, encoder):
    searcher = new_searcher()
    searcher.add(RECORDS[:2])
    searcher.add(RECORDS[2:], split="sentences")
    before = sorted(searcher.export(), key=str)

    report = searcher.add([], vectors=encoder)
    assert (report.rebuilt, report.encoded, report.stored) == (3, 4, 0)
    assert sorted(searcher.export(), key=str) == before
    assert ids(searcher, "guarantee kettle")[0] == "warranty#s1"
    assert searcher.add([], vectors=True).rebuilt == 0

    wider = save_encoder(encoder.with_name("wider"), dimension=16)
    searcher.add([{"id": "warranty", "text": "A guarantee."}], vectors=wider)
    assert [searcher.info()[key] for key in ("dimension", "candidates")] == [16, 3]

    searcher.add([], vectors=False)
    assert "encoder" not in searcher.info() and len(stored(searcher)) == 3
    assert "vector" not in searcher.ask("kettle")[0].parts


def test_a_reader_notices_that_another_process_changed_the_encoder(searcher, new_searcher, encoder):
    assert ids(searcher, "kettle guarantee")[0] == "warranty"
    new_searcher().add(RECORDS, vectors=save_encoder(encoder.with_name("w"), 16), replace=True)
    ranking = searcher.ask("kettle guarantee")
    assert (ranking[0].id, ranking.notices) == ("warranty", [])


def test_vectors_are_in_no_result_and_no_export(searcher, new_searcher):
    assert searcher.ask("kettle limescale")[0].hit["_source"] == {
        "title": "",
        "text": "Descale the kettle.",
        "metadata": {"shop": "north"},
        "document": "descale",
    }
    assert "rerank_" not in json.dumps(list(searcher.export()))


@pytest.mark.parametrize("fault", [shutil.rmtree, lambda folder: save_encoder(folder, 16)])
def test_a_missing_or_changed_encoder_stops_a_load_and_not_a_question(
    searcher, new_searcher, encoder, fault
):
    fault(encoder)
    with pytest.raises(ModelError, match=r"missing or has changed.*--encoder"):
        new_searcher().add([{"id": "new", "text": "kettle"}])
    ranking = new_searcher().ask("kettle")
    assert sorted(hit.id for hit in ranking) == ["descale", "warranty"]
    assert len(ranking.notices) == 1 and "vectors were not used" in ranking.notices[0]


def test_a_question_that_the_encoder_cannot_read_gets_no_vectors(searcher):
    assert "outside the vocabulary" in searcher.ask("水壶 kettle 保修").notices[0]


def test_a_load_that_is_killed_loses_neither_records_nor_its_work(
    searcher, new_searcher, monkeypatch
):
    monkeypatch.setattr(cached_encoder, "_TEXTS_PER_STEP", 10)
    real, new = SentenceEncoder.encode, numbered(30, "parcel")
    seen = []

    def dying(self, texts, **options):
        seen.extend(text for text in texts if "parcel" in text)
        if len(seen) > 20:
            raise KeyboardInterrupt
        return real(self, texts, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SentenceEncoder, "encode", dying)
        new_searcher().add(new, replace=True)
    assert len(stored(searcher)) == 303
    assert new_searcher().add(new, replace=True).encoded == 10


def test_evaluate_compares_the_vectors_with_plain_bm25(searcher, tmp_path):
    path = tmp_path / "queries.jsonl"
    path.write_text(json.dumps({"query": "limescale", "relevant_ids": ["chalk"]}))
    report = evaluate(path, searcher.reranker, searcher=searcher)
    assert [system.metrics["mrr"] for system in report.systems] == [0, 1]


def test_a_scan_of_many_files_finds_what_passes_a_broad_filter(encoder, monkeypatch, home):
    monkeypatch.setattr(vector_files, "_VECTORS_PER_FILE", 50)
    monkeypatch.setattr(searching, "_FEW_CANDIDATES", 5)
    searcher = Searcher("faq", reranker=Reranker(Indifferent(), first_stage_weight=0))
    for start in range(0, 400, 20):
        rows = [{"id": n, "text": f"chalky {n}", "shop": "south"} for n in range(start, start + 10)]
        rows += [
            {"id": f"f{n}", "text": f"filler {n}", "shop": "north"}
            for n in range(start, start + 25)
        ]
        searcher.add(rows + RECORDS, vectors=encoder)
    assert ids(searcher, "limescale", filters={"shop": "north"}, depth=1) == ["descale"]
    assert len(list(home.glob("**/*.keys.npy"))) <= searcher.info()["candidates"] / 50 + 1


def test_vectors_of_changed_texts_do_not_pile_up(encoder, home):
    searcher = Searcher("faq")
    for round_ in range(8):
        searcher.add(numbered(200, f"kettle {round_}"), vectors=encoder)
    [generation] = home.glob("indexes/faq/data-*")
    assert 200 <= len(vector_files.VectorFiles(generation)) <= 500


def test_a_format_1_index_gains_vectors(home, encoder):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/index-v1", home)
    searcher = Searcher("faq")
    before = list(searcher.export())
    assert "--no-vectors" in searcher.info()["upgrade"]
    searcher.add([], vectors=encoder)
    assert list(searcher.export()) == before
    assert (searcher.info()["format"], "upgrade" in searcher.info()) == (4, False)


@pytest.mark.parametrize("name", ["nowhere", "./no/such/folder", str(EXAMPLES)])
def test_what_is_no_encoder_is_refused_before_an_index_appears(name, home):
    with pytest.raises(ModelError, match=r"encoder|Cannot load"):
        Searcher("faq").add(RECORDS, vectors=name)
    assert not list(home.glob("indexes/*/"))
    with pytest.raises(InputError, match="vectors must be"):
        Searcher("faq").add(RECORDS, vectors=384)


def test_the_default_encoder_suits_the_corpus():
    english, chinese = Record("1", "", "A kettle.", {}), Record("2", "水壶", "", {})
    assert default_encoder([english] * 99 + [chinese]) == ENGLISH
    assert default_encoder([english] * 9 + [chinese]) == MULTILINGUAL


def test_the_default_encoder_needs_no_torch_and_once_downloaded_no_network():
    run_python(f"""
        import sys
        from rerank import Searcher
        Searcher("faq").add({str(EXAMPLES / "faq.jsonl")!r}, vectors=True)
        assert "torch" not in sys.modules
    """)
    run_python("""
        import os
        os.environ["HF_HUB_OFFLINE"] = "1"
        from rerank import Searcher
        ranking = Searcher("faq").ask("I want my money back")
        assert (ranking[0].id, ranking.answered, ranking.notices) == ("returns", True, []), ranking
        assert not Searcher("faq").ask("who won the 1998 World Cup?").answered
    """)
