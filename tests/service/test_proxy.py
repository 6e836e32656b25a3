"""The search proxy, in front of a real server, and mostly through the official client."""

import pytest
from elasticsearch import BadRequestError, Elasticsearch, NotFoundError
from elasticsearch.helpers import scan

from rerank import Searcher
from tests.service.harness import KETTLE, RERANKED, Stars, ids, timeless


def test_the_official_client_gets_the_reranked_order(client, es_client, shop):
    assert ids(es_client.search(index=shop, query=KETTLE)) == list(range(10))
    reply = client.search(index=shop, query=KETTLE)
    assert ids(reply) == RERANKED[:10]
    assert reply.meta.headers["x-rerank"] == "reranked"
    assert reply["hits"]["max_score"] == reply["hits"]["hits"][0]["_score"]


@pytest.mark.parametrize("size", [5, 12, 40])
def test_pages_are_slices_of_one_order_with_falling_scores(client, shop, size):
    pages = [
        client.search(index=shop, query=KETTLE, from_=n, size=size) for n in range(0, 45, size)
    ]
    assert [number for page in pages for number in ids(page)] == RERANKED
    scores = [hit["_score"] for page in pages for hit in page["hits"]["hits"]]
    assert scores == sorted(scores, reverse=True)
    assert pages[-1].meta.headers["x-rerank"] == "skipped; reason=past-depth"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"source": False},
        {"source": {"includes": ["price"]}},
        {"source_excludes": ["name", "about.*"]},
        {"stored_fields": ["colour"]},
        {"fields": [{"field": "price"}], "docvalue_fields": [{"field": "colour"}]},
        {"fields": [{"field": "na*"}], "source": False},
        {"highlight": {"fields": {"name": {}}}, "version": True, "explain": True},
        {"aggregations": {"colours": {"terms": {"field": "colour"}}}, "typed_keys": True},
        {"track_total_hits": 3},
        {"rest_total_hits_as_int": True},
        {"collapse": {"field": "price"}},
        {"sort": [{"_score": {"order": "desc"}}]},
        {"sort": [{"_score": "DESC"}]},
    ],
    ids=str,
)
def test_all_but_order_and_scores_is_as_the_server_gives_it(client, es_client, shop, options):
    theirs = timeless(es_client.search(index=shop, query=KETTLE, size=12, **options))
    ours = timeless(client.search(index=shop, query=KETTLE, size=12, **options))
    theirs["hits"]["hits"].reverse()
    for reply in (theirs, ours):
        del reply["hits"]["max_score"]
        for hit in reply["hits"]["hits"]:
            del hit["_score"]
    assert ours == theirs


@pytest.mark.parametrize(
    "paths",
    [
        "hits.hits._id,hits.total",
        "hits.hits._source.p*,_shards.tot*",
        "**.price",
        "hits.*.value,hits.hits._source.tags",
        "hits.hits._source,-**.about,-**.tags,-hits.hits._source.reviews.says",
        "-hits,-took",
        "nothing",
    ],
)
def test_filter_path_filters_as_the_server_does(client, es_client, shop, paths):
    search = {"index": shop, "query": KETTLE, "size": 12, "filter_path": paths}
    theirs, ours = es_client.search(**search).body, client.search(**search)
    theirs.get("hits", {}).get("hits", []).reverse()
    assert ours.body == theirs
    assert ours.meta.headers["x-rerank"] == "reranked"


@pytest.mark.parametrize(
    "query",
    [
        {"match": {"about.body": {"query": "kettle"}}},
        {"match": {"name.english": {"query": "kettles"}}},
        {"match": {"blurb": {"query": "kettle"}}},
        {"multi_match": {"query": "kettle", "fields": ["nam*^2"]}},
        {"query_string": {"query": "name:kettle AND NOT colour:green"}},
        {"nested": {"path": "reviews", "query": {"match": {"reviews.says": {"query": "kettle"}}}}},
    ],
    ids=str,
)
def test_the_text_is_read_from_whatever_field_was_searched(client, shop, query):
    reply = client.search(index=shop, query=query, source=False)
    assert ids(reply) == RERANKED[:10]
    assert not any("fields" in hit for hit in reply["hits"]["hits"])


@pytest.mark.parametrize("source", ["", "&_source=false", "&_source_includes=document"])
def test_an_index_of_ours_is_read_by_title_and_text(serve, es_url, es_index, source):
    records = [{"id": 1, "title": "Kettle", "text": "水壶"}, {"id": 2, "text": "A kettle is hot *"}]
    Searcher(es_index, es=es_url).add(records)
    scorer = Stars()
    service = serve(scorer, es=es_url)
    for search, texts in (
        ("q=kettle", {"Kettle 水壶", "A kettle is hot *"}),
        ("q=title:kettle+text:kettle", {"Kettle 水壶", "A kettle is hot *"}),
        ("q=kettle&rerank_field=te*", {"水壶", "A kettle is hot *"}),
    ):
        target = f"/{es_index}/_search?{search}{source}"
        ours, theirs = (
            service.get(url).json()["hits"]["hits"] for url in (target, f"{target}&rerank_depth=0")
        )
        assert set(scorer.calls.pop()[1]) == texts
        theirs.sort(key=lambda hit: hit["_id"], reverse=True)
        assert [hit | {"_score": 0} for hit in ours] == [hit | {"_score": 0} for hit in theirs]


def test_in_another_index_only_the_field_searched_is_read(serve, es_url, es_client, es_index):
    es_client.index(index=es_index, document={"title": "Tea", "text": "kettle"}, refresh=True)
    scorer = Stars()
    reply = serve(scorer, es=es_url).get(f"/{es_index}/_search?q=text:kettle&_source=false")
    assert "fields" not in reply.json()["hits"]["hits"][0]
    assert scorer.calls == [("kettle", ["kettle"])]


def test_a_get_without_a_body_and_a_compressed_post(proxy, shop):
    reply = proxy.get(f"/{shop}/_search?q=kettle&df=name&from=1&size=2&pretty")
    assert ids(reply.json()) == RERANKED[1:3]
    assert reply.text.startswith("{\n")
    with Elasticsearch(str(proxy.base_url), http_compress=True) as client:
        assert ids(client.search(index=shop, q="name:kettle")) == RERANKED[:10]
        assert (
            ids(client.search(index=f"{shop}*,<{shop}{{now/d}}*>", query=KETTLE)) == RERANKED[:10]
        )


def test_the_official_client_reaches_opensearch_through_it(serve, server_url, shop):
    service = serve(Stars(), es=server_url, opensearch=True, depth=12)
    with Elasticsearch(str(service.base_url)) as client:
        assert ids(client.search(index=shop, query=KETTLE)) == RERANKED[:10]


def test_parameters_name_the_question_the_field_and_the_depth(client, shop):
    reply = client.perform_request(
        "POST",
        f"/{shop}/_search",
        params={"rerank_query": "any kettle?", "rerank_field": "about.body", "rerank_depth": 3},
        headers={"accept": "application/json", "content-type": "application/json"},
        body={"query": {"range": {"price": {"gte": 20}}}, "size": 5},
    )
    assert ids(reply) == [22, 21, 20, 23, 24]


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("sort", {"query": KETTLE, "sort": [{"price": {"order": "desc"}}]}),
        ("no-query-text", {"query": {"term": {"colour": {"value": "red"}}}}),
        ("no-query-text", {}),
        ("no-hits", {"query": KETTLE, "size": 0}),
        ("no-hits", {"query": {"match": {"name": {"query": "zebra"}}}}),
        ("no-text", {"query": {"simple_query_string": {"query": "kettle"}}}),
        ("rescore", {"query": KETTLE, "rescore": {"query": {"rescore_query": KETTLE}}}),
        ("no-text", {"query": KETTLE, "stored_fields": "_none_"}),
    ],
)
def test_what_cannot_be_reranked_is_the_servers_own_reply(client, es_client, shop, reason, options):
    reply = client.search(index=shop, **options)
    assert timeless(reply) == timeless(es_client.search(index=shop, **options))
    assert reply.meta.headers["x-rerank"] == f"skipped; reason={reason}"


def test_a_scroll_runs_to_its_end(client, shop):
    hits = scan(client, {"query": KETTLE}, index=shop, size=8, scroll="30s", preserve_order=True)
    assert [int(hit["_id"]) for hit in hits] == list(range(30))


def test_other_formats_pass_through(proxy, shop):
    reply = proxy.get(f"/{shop}/_search?q=name:kettle&format=yaml")
    assert reply.text.startswith("---")
    assert reply.headers["x-rerank"] == "skipped; reason=not-json"


@pytest.mark.parametrize(("depth", "reason"), [(0, "disabled"), (201, "cluster-error")])
def test_no_depth_or_one_past_the_result_window_gives_bm25(proxy, shop, depth, reason):
    reply = proxy.post(f"/{shop}/_search?rerank_depth={depth}", json={"query": KETTLE})
    assert ids(reply.json()) == list(range(10))
    assert reply.headers["x-rerank"] == f"skipped; reason={reason}"


def test_the_servers_errors_reach_the_client(client, shop):
    with pytest.raises(NotFoundError, match="index_not_found"):
        client.search(index=f"{shop}-missing", query=KETTLE)
    with pytest.raises(BadRequestError, match="Result window is too large"):
        client.search(index=shop, query=KETTLE, size=500)


@pytest.mark.parametrize("parameter", ["rerank_depth=-1", "rerank_depth=1001", "rerank_feild=x"])
def test_a_bad_parameter_is_named_in_the_servers_error_shape(proxy, shop, parameter):
    reply = proxy.get(f"/{shop}/_search?q=kettle&{parameter}")
    assert reply.status_code == reply.json()["status"] in (400, 422)
    assert parameter.partition("=")[0] in reply.json()["error"]["root_cause"][0]["reason"]
