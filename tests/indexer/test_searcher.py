"""The two stages together."""

import asyncio
import datetime

import numpy as np
import pytest

from rerank import InputError, Reranker, Searcher
from rerank.text.excerpts import best_sentence
from tests.indexer.support import ids, numbered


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
    assert ranked.ask("3").answered is False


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


@pytest.mark.parametrize(
    "relevance",
    [lambda _, texts: [None] * len(texts), lambda _, texts: [t.count("vinegar") for t in texts]],
)
def test_the_best_sentence_is_found_at_the_end_of_a_long_text(relevance):
    text = "Nothing to see here. " * 1000 + "Use vinegar today. The end."
    start, end = best_sentence("vinegar", text, relevance)
    assert text[start:end] == "Use vinegar today."
