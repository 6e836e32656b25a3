"""What holds on the embedded index and on Elasticsearch alike."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rerank import BackendError, IndexNotFoundError, InputError, Reranker, Searcher
from rerank.indexer import loading, stamp
from tests.indexer.support import EXAMPLES, flags, ids, numbered, stored


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(loading, "_RECORDS_PER_BATCH", 2)


def test_bm25_reads_title_and_text_with_stems(searcher):
    report = searcher.add(EXAMPLES / "faq.jsonl")

    assert report.stored == searcher.info()["records"] == 20
    assert ids(searcher, "DISHWASHERS") == ["kettle-clean"]
    assert ids(searcher, "rinsing vinegar")[0] == "descale"
    assert ids(searcher, "E-4471")[0] == "e-4471"
    assert len(ids(searcher, "kettle", depth=3)) == 3
    assert searcher.ask("snowflake")[0].hit["_source"] == {
        "title": "Can I toast frozen bread?",
        "text": "Yes. Press the snowflake button, and the toaster thaws the slice before it "
        "browns it.",
        "metadata": {"product": "toaster"},
        "document": "toaster-frozen",
    }
    for nothing in ("quasar", "???", "the", "\ud800"):
        ranking = searcher.ask(nothing)
        assert (list(ranking), ranking.answered) == ([], False)


def test_a_question_is_plain_text_of_any_length(searcher):
    searcher.add([{"id": "net", "text": "TCP/IP is safe in C++"}, {"id": "other", "text": "toast"}])

    assert ids(searcher, 'is TCP/IP "safe (C++) AND:') == ["net"]
    assert ids(searcher, "safe -toast NOT text:*") == ["other", "net"]
    for filler in (
        " ".join(f"w{n}" for n in range(3000)),
        "中华人民共和国" * 500,
        "㈠" * 2000,
        "🙂" * 2000,
    ):
        ranking = searcher.ask(f"toast {filler}")
        assert ranking[0].id == "other"
        assert "first 500 words" in ranking.notices[0]


def test_chinese_and_accents(searcher):
    texts = {
        "gpu": "RTX4090显卡的功耗很高",
        "return": "如何申请退货",
        "traditional": "請聯繫客戶服務",
        "warranty": "保修期是两年",
        "cafe": "我们的café很安静",
        "part": "cafeteria 的 caf 和 é",
        "wide": "型号ＡＢ１２",
        "reversed": "修保货退",
    }
    searcher.add({"id": key, "text": text} for key, text in texts.items())

    assert ids(searcher, "ＲＴＸ４０９０显卡") == ids(searcher, "rtx4090") == ["gpu"]
    assert ids(searcher, "如何申請退貨") == ["return"]
    assert ids(searcher, "ab12") == ["wide"]
    assert ids(searcher, "客户") == ["traditional"]
    assert ids(searcher, "保修") == ["warranty"]
    assert ids(searcher, "café") == ids(searcher, "cafe\u0301") == ids(searcher, "CAFE") == ["cafe"]
    assert stored(searcher) == texts


def test_add_updates_by_id_and_remove_names_what_was_there(searcher):
    searcher.add([{"id": 1, "text": "old kettle"}, {"id": "007", "text": "toaster"}])
    assert ids(searcher, "kettle") == ["1"]
    searcher.add([{"id": "1", "text": "new urn"}, {"id": "a/b c", "text": "pan"}])

    assert ids(searcher, "kettle") == []
    assert stored(searcher) == {"1": "new urn", "007": "toaster", "a/b c": "pan"}
    assert searcher.remove([1, "7", "a/b c"]) == ["1", "a/b c"]
    assert searcher.remove("1") == []
    assert stored(searcher) == {"007": "toaster"}


def test_records_without_ids_get_stable_ones(searcher):
    records = [{"text": "Yes.", "product": "kettle"}, {"text": "Yes.", "product": "toaster"}]
    searcher.add(records)
    searcher.add([dict(reversed(record.items())) for record in records])

    assert searcher.info()["records"] == 2


@pytest.mark.parametrize("between", [0, 3])
def test_a_repeated_id_is_reported_and_the_last_wins(searcher, small_batches, between):
    others = [{"id": f"x{n}", "text": "filler"} for n in range(between)]
    first, last = {"id": 1, "text": "One. Two. Three."}, {"id": "1", "text": "Last."}
    report = searcher.add([first, *others, last], split="sentences")

    assert (report.stored, report.repeated) == (between + 1, 1)
    assert f"record {between + 2}: duplicate id '1'" in report.notices[-1]
    assert stored(searcher)["1"] == "Last."
    assert searcher.info()["candidates"] == between + 1


def test_a_bad_record_is_named_and_the_others_load(searcher):
    records = [{"id": "a", "text": "x"}, {"id": "é" * 300, "text": "y"}, {"id": "c", "text": "z"}]
    with pytest.raises(InputError, match="record 2: its id has 600 bytes"):
        searcher.add(records)

    assert stored(searcher) == {"a": "x", "c": "z"}


def test_any_metadata_comes_back_unchanged(searcher):
    orders = {"version": 3, "routing": "x", "_op_type": "delete", "_index": "y", "pipeline": "z"}
    tags = ["2024-01-02", "word", {"a": [1, {"b": None}]}, "v" * 11_000, "语" * 11_000, [], {}, 1.5]
    metadata = [orders, {"": 1, "a.b": 2, "a": 3, "metadata": {"deep": 1}}]
    metadata += [{"tag": tag} for tag in tags] + [{f"key{n}": n} for n in range(1100)]
    records = [
        {"id": f"{n:04}", "title": "", "text": "kettle", "metadata": values}
        for n, values in enumerate(metadata)
    ]
    searcher.add(records)

    assert sorted(searcher.export(), key=lambda record: record["id"]) == records
    assert ids(searcher, "kettle", filters={"tag": "语" * 11_000}) == ["0006"]
    assert ids(searcher, "kettle", filters={"key1099": 1099}) == ["1109"]


def test_filters(searcher):
    searcher.add(
        [
            {"id": "a", "text": "lid", "Product": "kettle", "year": 2024, "tags": ["new", "sale"]},
            {"id": "b", "text": "lid", "product": "pan", "year": 2023.0, "shop": {"open": True}},
            {"id": "c", "text": "lid", "product": "urn", "year": "2024"},
            {"id": "d", "text": "cable", "product": "kettle"},
        ]
    )

    assert ids(searcher, "lid", filters={"product": "kettle"}) == ["a"]
    assert ids(searcher, "lid", filters={"product": ["kettle", "pan"]}) == ["a", "b"]
    assert ids(searcher, "lid", filters={"product": ["kettle", "pan"], "year": 2024}) == ["a"]
    assert ids(searcher, "lid", filters={"year": "2024"}) == ["a", "c"]
    assert ids(searcher, "lid", filters={"year": "2023", "shop.open": True}) == ["b"]
    assert ids(searcher, "lid", filters={"tags": "sale"}) == ["a"]
    assert ids(searcher, "lid", filters={"product": []}) == []
    assert ids(searcher, "lid", filters={"colour": "red"}) == []
    unfiltered, filtered = searcher.ask("lid"), searcher.ask("lid", filters={"tags": "new"})
    assert filtered[0].first_stage_score == pytest.approx(unfiltered[0].first_stage_score)


def test_sentences_know_their_document_and_never_go_stale(searcher):
    text = "  Dr. Lee boils water.   The lid\nis hot. 坏了。能修吗？"
    record = {"id": "doc", "title": "Care", "text": text, "metadata": {"k": "v"}}
    searcher.add([record, {"id": "other", "text": "Care is good. Take care."}], split="sentences")

    sources = [ranked.hit["_source"] for ranked in searcher.ask("care", filters={"k": "v"})]
    assert sorted(source["text"] for source in sources) == sorted(
        ["Dr. Lee boils water.", "The lid\nis hot.", "坏了。", "能修吗？"]
    )
    assert all(text[s["start"] : s["end"]] == s["text"] and s["document"] == "doc" for s in sources)
    assert len(ids(searcher, "care", collapse=True)) == 2
    assert record in list(searcher.export())
    assert (searcher.info()["records"], searcher.info()["candidates"]) == (2, 6)

    searcher.add([record | {"text": "Shorter now."}], split="sentences")
    assert ids(searcher, "care", filters={"k": "v"}) == ["doc#s1"]
    searcher.add([record])
    assert ids(searcher, "care", filters={"k": "v"}) == ["doc"]
    assert searcher.remove("other") == ["other"]
    assert searcher.info()["candidates"] == 1


def test_replace_swaps_all_or_nothing(searcher, small_batches):
    searcher.add(numbered(3, "old"))
    before = stored(searcher)

    def failing():
        yield from numbered(5, "new")
        assert stored(searcher) == before
        raise ValueError("the caller's own")

    with pytest.raises(ValueError, match=r"^the caller's own$"):
        searcher.add(failing(), replace=True)
    with pytest.raises(InputError, match="Nothing was replaced"):
        searcher.add([{"id": "n", "text": "new"}, 5], replace=True)
    with pytest.raises(InputError, match="no records"):
        searcher.add([{"text": " "}], replace=True, allow_errors=True)
    assert stored(searcher) == before

    report = searcher.add([{"id": "n", "text": "new"}, 5], replace=True, allow_errors=True)
    assert (report.failed, stored(searcher)) == (1, {"n": "new"})


def test_a_missing_index_is_an_error_and_stays_missing(searcher):
    searcher.add([])
    calls = [searcher.info, searcher.delete, lambda: searcher.remove("1"), lambda: stored(searcher)]
    for call in calls:
        with pytest.raises(IndexNotFoundError, match="no index named"):
            call()
    searcher.add(["kettle"])
    assert ids(searcher, "kettle")
    searcher.delete()
    with pytest.raises(IndexNotFoundError, match="rerank index FILE"):
        searcher.ask("kettle")


@pytest.mark.parametrize("name", ["../up", "/etc", "a/b", "..", "Upper", "*", "a,b", "x" * 300])
def test_an_index_name_stays_a_name(place, name, home):
    with pytest.raises(InputError, match="cannot name an index"):
        Searcher(**place | {"index": name}).add(["text"])
    assert not home.exists()


def test_two_writers_at_once_lose_nothing(place, searcher, small_batches):
    together = threading.Barrier(2)

    def load(prefix):
        together.wait()
        Searcher(**place).add({"id": f"{prefix}{n}", "text": "kettle"} for n in range(6))

    with ThreadPoolExecutor() as pool:
        list(pool.map(load, "ab"))
    assert len(stored(searcher)) == 12


def test_questions_during_swaps_see_one_whole_generation(place, searcher):
    def generation(number):
        return [{"id": f"{number}-{n}", "text": "kettle"} for n in range(5)]

    def swap():
        for number in (1, 2, 3):
            Searcher(**place).add(generation(number), replace=True)

    searcher.add(generation(0))
    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        while not swapping.done():
            found = ids(searcher, "kettle")
            assert found == [record["id"] for record in generation(found[0][0])]
        swapping.result()
    assert ids(searcher, "kettle")[0] == "3-0"


def test_kill_during_replace_leaves_the_old_index(place, searcher, home, request):
    def generations():
        if "es" in place:
            client = request.getfixturevalue("es_client")
            return list(client.indices.get_alias(index=f"{place['index']}*"))
        return list(home.glob("indexes/faq/data-*"))

    searcher.add([{"id": "old", "text": "kettle"}])
    command = [sys.executable, "-m", "rerank", "index", "-", "--replace", *flags(place)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as loader:
        lines = (json.dumps(record) + "\n" for record in numbered(3000, "kettle " * 80))
        loader.stdin.write("".join(lines).encode())
        loader.stdin.flush()  # and left open, so that the load cannot finish
        while len(generations()) < 2:
            assert loader.poll() is None
            time.sleep(0.05)
        loader.kill()

    assert ids(Searcher(**place, reranker=Reranker("none")), "kettle") == ["old"]
    searcher.add([{"id": "new", "text": "kettle"}], replace=True)
    assert ids(searcher, "kettle") == ["new"]
    assert len(generations()) == 1


@contextlib.contextmanager
def later_release():
    stamp.FORMATS.append({"format": 5, "analyser": "newer"})
    try:
        yield
    finally:
        stamp.FORMATS.pop()


def test_an_index_keeps_its_format_until_it_is_replaced(searcher):
    searcher.add(["kettle"])
    with later_release():
        searcher.add(["pan"])
        assert (searcher.info()["format"], searcher.info()["records"]) == (4, 2)
        searcher.add(["pan"], replace=True)
        assert searcher.info()["format"] == 5


def test_a_newer_format_is_refused_by_name(searcher):
    with later_release():
        searcher.add(["kettle"])

    for call in (lambda: searcher.ask("kettle"), lambda: searcher.add(["x"], replace=True)):
        with pytest.raises(BackendError, match=r"has format 5 .* Upgrade rerank"):
            call()


def test_markup_in_a_field_is_stored_as_typed_and_not_searched(searcher):
    styled = '<span style="font-weight: 400; color: #333">Rinse&nbsp;the <b>kettle</b></span>水壶'
    searcher.add([{"id": "a", "text": styled}, {"id": "b", "text": "The <table> element"}])
    assert ids(searcher, "font color span nbsp 333") == []
    assert ids(searcher, "rinse") == ids(searcher, "kettle") == ids(searcher, "水壶") == ["a"]
    assert ids(searcher, "table") == ["b"]
    assert stored(searcher)["a"] == styled


def test_text_that_only_looks_plain_is_found(searcher):
    searcher.add(
        [
            {"id": "shy", "text": "The thermo\xadstat is behind the panel."},
            {"id": "radicals", "text": "\u2ecb\u2ed4的保修期是三年。"},
            {"id": "kangxi", "text": "\u2f64户\u2f3f册在盒底。"},
            {"id": "spaced", "text": "发 票 在 订 单 完 成 后 寄 出 。"},
        ]
    )
    questions = ("thermostat", "thermo\xadstat", "车门", "手册", "发票")
    assert [ids(searcher, one) for one in questions] == [
        ["shy"],
        ["shy"],
        ["radicals"],
        ["kangxi"],
        ["spaced"],
    ]
