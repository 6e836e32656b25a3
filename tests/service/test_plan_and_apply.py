"""The proxy's two pure halves, with no server between them."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank import Reranker
from rerank.proxy.fetching import Fetched
from rerank.proxy.planning import plan_search
from rerank.proxy.rewriting import apply_ranking, written
from rerank.proxy.wire import dump, parse_reply
from rerank.settings import Settings
from tests.service.harness import Stars


def test_a_search_is_widened_and_its_page_cut_and_no_argument_changes():
    parameters = {"rerank_depth": "3", "routing": "a", "filter_path": "took,hits"}
    body = {"query": {"match": {"about.body": "kettle"}}, "from": 1, "size": 3}
    hits = [{"_id": n, "_score": 1.0, "fields": {"about.body": ["*" * n]}} for n in range(1, 5)]
    result = {"took": 4, "timed_out": False, "hits": {"max_score": 1.0, "hits": hits}}
    before = copy.deepcopy([parameters, body, result])

    plan = plan_search(parameters, body, Settings())
    wider = body | {"from": 0, "size": 4, "fields": [{"field": "about.body"}]}
    assert plan.wider_search() == ({"routing": "a"}, wider)
    ranking = Reranker(Stars()).rank(plan.text, hits[:3], field=plan.fields.text)
    reply = json.loads(written(apply_ranking(plan, result, ranking, 2)[0], parameters))

    assert (list(reply), reply["took"]) == (["took", "hits"], 6)
    assert [hit["_id"] for hit in reply["hits"]["hits"]] == [2, 1, 4]
    assert not any("fields" in hit for hit in reply["hits"]["hits"])
    assert [parameters, body, result] == before


def test_asking_through_fields_leaves_the_first_plan_as_it_was():
    plan = plan_search({"q": "name:kettle"}, {}, Settings())
    assert plan.with_fields_option().wider_search().body["fields"] == [{"field": "name"}]
    assert "fields" not in plan.wider_search().body


def test_with_no_field_named_or_searched_a_hit_is_read_as_rank_reads_it():
    plan = plan_search({"q": "kettle"}, {}, Settings()).with_fields_option()
    assert {"field": "page_content"} in plan.wider_search().body["fields"]

    fields = {"title": ["a"], "page_content": ["b"]}
    assert plan.fields.text({"fields": fields}) == ["a", "b"]
    assert plan.fields.text({"fields": fields | {"body": ["c"]}}) == ["a", "c"]


@pytest.mark.parametrize("offset", range(3))
@pytest.mark.parametrize("value", [-(2**63) - 1, 2**64, "\ud800", None, 1e-7, "é"])
def test_a_documents_values_pass_through_unchanged(offset, value):
    document = {"k" * offset: value}
    assert repr(json.loads(dump(parse_reply(json.dumps(document).encode())))) == repr(document)


def test_a_number_that_no_double_holds_is_not_written_as_null():
    with pytest.raises(ValueError, match="range"):
        dump(parse_reply(b'{"size": 1e999}'))


_VALUES = st.sampled_from(["a", "b c", "", " ", None, 1, ["a", "d"], {"en": "e"}])
_SOURCES = st.fixed_dictionaries({}, optional=dict.fromkeys(["title", "text"], _VALUES))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(_SOURCES, max_size=2))
def test_the_candidates_have_the_texts_that_each_hit_gives_alone(sources):
    query = {"multi_match": {"query": "kettle", "fields": ["title", "text"]}}
    plan = plan_search({}, {"query": query}, Settings())
    hits = [{"_index": "shop", "_id": "1", "_score": 2.0, "_source": own} for own in sources]
    found = Fetched(plan, {"hits": {"hits": hits}}).candidates().hits
    expected = [" ".join(filter(None, plan.fields.text(hit))) for hit in hits]
    assert [own.text for own in found] == [text if text.strip() else "" for text in expected]
