"""The two stages together."""

import asyncio
import datetime
import io
import uuid

import numpy as np
import pytest

from rerank import InputError, Reranker, Searcher
from tests.indexer.support import ids, numbered, stored
from tests.servers.node import free_port


class LikesHighNumbers:
    def score(self, query, texts):
        return [float(text.split()[-1]) - 20 for text in texts]


@pytest.fixture
def ranked():
    searcher = Searcher("faq", reranker=Reranker(LikesHighNumbers(), first_stage_weight=0))
    searcher.add(numbered(30))
    return searcher


def test_pages_are_slices_of_one_reranked_list(ranked):
    assert ids(ranked, "filler", top_n=3) == ["29", "28", "27"]
    assert ids(ranked, "filler", top_n=2, offset=3) == ["26", "25"]
    assert ids(ranked, "filler", min_relevance=0.999) == ["29", "28", "27"]
    assert (
        asyncio.run(ranked.aask("filler", top_n=2, offset=3))
        == ranked.ask("filler", top_n=None)[3:5]
    )

    past_the_depth = ranked.ask("filler", depth=4, offset=3)
    assert len(past_the_depth) == 1
    assert "best 4 hits" in past_the_depth.notices[0]


def test_answered_is_about_the_question_and_not_the_page(ranked):
    assert ranked.ask("filler", offset=25).answered is True
    assert ranked.ask("3", depth=1).answered is False


@pytest.mark.parametrize(
    "options",
    [
        {"question": " "},
        {"question": None},
        {"top_n": -1},
        {"offset": 1.5},
        {"depth": 0},
        {"depth": 10_001},
        {"filters": "a=b"},
        {"filters": {"a": {"b": 1}}},
        {"filters": {"a": list(range(401))}},
    ],
)
def test_a_wrong_argument_is_named(ranked, options):
    with pytest.raises(InputError, match=next(iter(options)).removesuffix("s")):
        ranked.ask(**{"question": "filler", **options})


def test_python_values_become_json():
    searcher = Searcher("faq")
    metadata = {"on": datetime.date(2024, 1, 2), "v": np.arange(2), "n": np.float32(0.5), 1: (2,)}
    searcher.add([{"id": np.int64(7), "text": np.str_("kettle"), **metadata}])

    [record] = searcher.export()
    assert record["id"] == "7"
    assert record["metadata"] == {"on": "2024-01-02", "v": [0, 1], "n": 0.5, "1": [2]}
    with pytest.raises(InputError, match="type object is not JSON"):
        searcher.add([{"text": "kettle", "odd": object()}])
    with pytest.raises(InputError, match="list of records"):
        searcher.add({"text": "kettle"})


def test_a_python_value_finds_what_it_was_stored_as():
    searcher = Searcher("faq", reranker=Reranker("none"))
    key, day = uuid.uuid4(), datetime.date(2024, 1, 2)
    searcher.add([{"id": key, "text": "lid", "on": day, "n": 3}, {"id": 97.0, "text": True}])

    filters = {"on": day, "n": np.arange(4)}
    assert ids(searcher, "lid", filters=filters, depth=np.int64(5)) == [str(key)]
    assert stored(searcher)["97"] == "true"
    with pytest.raises(InputError, match="Pass an id"):
        searcher.remove(b"a")  # whose one item is 97
    assert searcher.remove(key) + searcher.remove(np.float64(97)) == [str(key), "97"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"es": ["http://127.0.0.1:9200"]}, "URLs between commas"),
        ({"reranker": "abcnn3"}, "must be a Reranker"),
        ({"index": 5}, "must be a name"),
    ],
)
def test_a_wrong_part_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        Searcher(**options)


def test_what_is_not_records_is_refused():
    with pytest.raises(InputError, match="not an open file"):
        Searcher("faq").add(io.StringIO('{"text": "kettle"}'))
    with pytest.raises(InputError, match="list of records"):
        Searcher("faq").add(None)
    with pytest.raises(InputError, match="need the path"):
        Searcher("faq").add(["kettle"], encoding="gbk")


def test_a_home_overrides_a_configured_server(tmp_path, monkeypatch):
    monkeypatch.setenv("RERANK_ES", f"http://127.0.0.1:{free_port()}")
    searcher = Searcher("faq", home=tmp_path)
    searcher.add(["kettle"])
    assert searcher.info()["location"] == str(tmp_path / "indexes/faq")


def test_add_reads_a_file_as_the_command_does(tmp_path):
    searcher = Searcher("faq")
    (tmp_path / "a.csv").write_text("1,kettle\n")
    (tmp_path / "b.json").write_text('{"faqs": [{"id": 2, "text": "pan"}], "more": [{"id": 3}]}')
    searcher.add(tmp_path / "a.csv", columns="id,text", field=None)
    report = searcher.add(tmp_path / "b.json")

    assert stored(searcher) == {"1": "kettle", "2": "pan"}
    assert "the list 'more' was not read" in report.notices[-1]


def test_add_takes_several_paths_and_checks_them_first(tmp_path, home):
    searcher = Searcher("faq")
    (tmp_path / "a.csv").write_text("id,text\n1,kettle\n2,pan\n")
    (tmp_path / "b.jsonl").write_text('{"id": 2, "text": "lid"}')
    with pytest.raises(InputError, match="no file or folder"):
        searcher.add([tmp_path / "a.csv", tmp_path / "missing.csv"])
    with pytest.raises(InputError, match="only Path objects"):
        searcher.add([tmp_path / "a.csv", "b.jsonl"])
    assert not home.exists()

    report = searcher.add(iter(sorted(tmp_path.iterdir())), overwrite=True)
    assert (stored(searcher), report.repeated) == ({"1": "kettle", "2": "lid"}, 1)


def test_a_dry_run_checks_every_record_and_stores_none(home):
    searcher = Searcher("faq")
    report = searcher.add(numbered(30), dry_run=True, replace=True)
    assert (report.stored, [record["id"] for record in report.preview]) == (30, list("01234"))
    with pytest.raises(InputError, match=r"0 were stored(.|\n)*record 31"):
        searcher.add([*numbered(30), 7], dry_run=True)
    assert not home.exists()


def test_a_short_page_says_what_cut_it():
    searcher = Searcher("faq", reranker=Reranker("none"))
    searcher.add(["A lid. A lid. A lid.", "A very big lid."], split="sentences")

    assert "best 3 hits" in searcher.ask("lid", top_n=2, depth=3, collapse=True).notices[0]
    assert searcher.ask("lid", top_n=2, depth=4, collapse=True).notices == []
    assert "the filters" in searcher.ask("lid", filters={"prodcut": "kettle"}).notices[0]


def test_splitting_cannot_multiply_metadata_without_bound():
    record = {"text": "A sentence. " * 2000, "html": "x" * 100_000}
    with pytest.raises(InputError, match="limit of 100,000,000"):
        Searcher("faq").add([record], split="sentences")


def test_collapse_keeps_one_passage_of_a_file(tmp_path):
    (tmp_path / "a.md").write_text("# A\n## One\nkettle\n## Two\nkettle")
    (tmp_path / "b.md").write_text("kettle")
    searcher = Searcher("faq", reranker=Reranker("none"))
    searcher.add(tmp_path)

    assert (len(ids(searcher, "kettle")), len(ids(searcher, "kettle", collapse=True))) == (3, 2)
