"""Indexes that rerank did not create."""

import uuid

import pytest

from rerank import BackendError, InputError, Reranker, Searcher
from rerank.indexer.elastic.mapping import MappedFields
from rerank.search.as_json import results_json
from tests.indexer.support import ids, stored
from tests.servers.proxy import Reply

TEXT = {"type": "text"}
MAPPING = {
    "properties": {
        "name": TEXT | {"copy_to": "all", "fields": {"en": TEXT | {"analyzer": "english"}}},
        "faq": {"properties": {"body": TEXT | {"copy_to": "all"}}},
        "replies": {"type": "nested", "properties": {"says": TEXT, "by": {"type": "keyword"}}},
        "all": TEXT,
        "label": {"type": "alias", "path": "name"},
        "shop": TEXT | {"fields": {"raw": {"type": "keyword"}}},
        "year": {"type": "integer"},
    }
}
DOCUMENTS = {
    "a": {"name": "Kettles", "faq": {"body": "Use vinegar"}, "shop": "Old Town", "year": 2024},
    "b": {"name": "Toaster", "faq": {"body": ["No vinegar", "Shake it"]}, "shop": "Town"},
    "c": {"name": "Pan", "replies": [{"says": "Soak it", "by": "ann"}, {"says": "Scrub"}]},
}


@pytest.fixture(scope="module")
def theirs(es_client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    es_client.indices.create(index=name, mappings=MAPPING)
    for identifier, document in DOCUMENTS.items():
        es_client.index(index=name, id=identifier, document=document, refresh=True)
    yield name
    es_client.indices.delete(index=name)


@pytest.fixture
def search(theirs, es_client):
    return lambda *field: Searcher(theirs, es=es_client, field=field, reranker=Reranker("none"))


@pytest.mark.parametrize(
    ("fields", "question", "text"),
    [
        (["name", "faq.body"], "toaster", "Toaster No vinegar Shake it"),
        (["name.en"], "kettle", "Kettles"),
        (["label"], "pan", "Pan"),
        (["all"], "kettles", "Use vinegar Kettles"),
        (["replies.says"], "scrub", "Soak it Scrub"),
    ],
)
def test_any_kind_of_text_field_is_searched_and_read(search, fields, question, text):
    [ranked] = search(*fields).ask(question)
    assert ranked.text == text
    assert ranked.hit["_source"] == DOCUMENTS[ranked.id]


def test_filters_use_the_mapping(search):
    searcher = search("name", "faq.body")

    assert ids(searcher, "vinegar", filters={"shop": "Town"}) == ["b"]
    assert ids(searcher, "vinegar", filters={"year": 2024, "name": "kettles"}) == ["a"]
    assert ids(searcher, "vinegar pan", filters={"replies.by": "ann"}) == ["c"]
    with pytest.raises(InputError, match=r"no field 'colour' to filter on.*shop"):
        searcher.ask("vinegar", filters={"colour": "red"})


@pytest.mark.parametrize("fields", [[], ["name", "bdy"], ["year"], ["faq"]])
def test_a_wrong_field_lists_those_in_the_mapping(search, fields):
    with pytest.raises(InputError, match=r"--field one or more of: .*faq\.body"):
        search(*fields).ask("vinegar")


def test_a_pasted_page_stays_under_the_clause_limit(search):
    ranking = search("name", "faq.body", "shop").ask("pan " + "w 水" * 1000)
    assert ranking[0].id == "c"
    assert "first 166 words" in ranking.notices[0]


def test_export_and_info(search):
    assert stored(search("faq.body")) == {"a": "Use vinegar", "b": "No vinegar\nShake it", "c": ""}
    info = search().info()
    assert (info["records"], info["read_only"], info["fields"]["year"]) == (3, True, "integer")


def test_it_is_never_written_or_deleted(theirs, es_proxy):
    methods = set()
    es_proxy.handle = lambda request: methods.add(request.method) or es_proxy.forward(request)
    searcher = Searcher(theirs, es=es_proxy.url, field="name")

    for change in (
        lambda: searcher.add(["new"]),
        lambda: searcher.add(["new"], replace=True),
        lambda: searcher.remove("a"),
        searcher.delete,
    ):
        with pytest.raises(BackendError, match="did not create"):
            change()
    assert methods == {"GET"}


def test_replacing_spares_lookalikes_and_keeps_the_users_aliases(proxied, es_client, es_index):
    proxied.add(["old"])
    [(live, index)] = es_client.indices.get_mapping(index=es_index).items()
    copy = f"{es_index}-rerank-0123456789ab"
    es_client.indices.create(index=copy, mappings={"_meta": index["mappings"]["_meta"]})
    es_client.indices.put_alias(index=live, name=f"{es_index}-site")

    proxied.add([{"id": "new", "text": "boiled kettles"}], replace=True)

    assert es_client.indices.exists(index=copy)
    found = es_client.search(index=f"{es_index}-site", query={"match": {"text": "kettle"}})
    assert [hit["_id"] for hit in found["hits"]["hits"]] == ["new"]


def test_a_key_that_cannot_see_mappings_can_still_ask(theirs, proxied, es_proxy, es_index):
    proxied.add([{"id": "ours", "text": "kettle"}])
    refusal = Reply.error(403, "security_exception", "unauthorized")
    es_proxy.handle = lambda r: refusal if "_mapping" in r.path else es_proxy.forward(r)
    foreign = Searcher(theirs, es=es_proxy.url, field="name.en", reranker=Reranker("none"))

    assert ids(proxied, "kettle") == ["ours"]
    assert [ranked.text for ranked in foreign.ask("kettle")] == ["Kettles"]


def test_only_the_stamp_makes_an_index_ours(es_client, es_index):
    like_ours = {"title": "T", "text": "kettle", "metadata": {}, "document": "manual"}
    for identifier in "ab":
        es_client.index(index=es_index, id=identifier, document=like_ours, refresh=True)
    searcher = Searcher(es_index, es=es_client, field="text", reranker=Reranker("none"))

    results = results_json(searcher.ask("kettle", collapse=True))["results"]
    assert [(r["document"], r["metadata"]) for r in results] == [("a", like_ours), ("b", like_ours)]


def test_a_field_that_others_are_copied_to_is_read_itself_too(es_client, es_index):
    properties = {"tags": {"type": "text", "copy_to": "body"}, "body": {"type": "text"}}
    es_client.indices.create(index=es_index, mappings={"properties": properties})
    es_client.index(index=es_index, document={"tags": "tea", "body": "kettle"}, refresh=True)
    [hit] = Searcher(es_index, es=es_client, field="body").ask("kettle")
    assert hit.text.split() == ["kettle", "tea"]


def test_a_semantic_text_field_is_text():
    mapped = MappedFields({"body": "semantic_text"})  # the test servers have no inference module
    assert mapped.source_paths("docs", ["body"]) == ["body"]
