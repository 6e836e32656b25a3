import uuid
from contextlib import ExitStack

import pytest
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from rerank import Searcher
from tests.service.harness import Stars, running

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
FAQ = [
    ("descale", "How do I descale the kettle?", "Boil water with vinegar, then rinse it twice."),
    ("warranty", "How long is the warranty?", "The kettle has a warranty of two years."),
    ("password", "I forgot my password", "Choose Reset on the sign-in page to get a new password."),
    ("offer", "Kettle offers", "Kettle sale: a kettle, a second kettle, kettle warranty extra."),
    ("markup", f"Toaster {MARKUP}", f"🙂🙂 The toaster has a crumb tray. {MARKUP}"),
    ("return", "如何申请退货？", "收到商品七天内，可以在订单页面申请退货。"),
]


@pytest.fixture
def serve():
    """Start services that last until the end of the test."""
    with ExitStack() as stack:
        yield lambda *scorer, **options: stack.enter_context(running(*scorer, **options))


@pytest.fixture
def seen(es_proxy):
    """The requests that reach the server through `es_proxy`, but for a look at a field's type."""
    requests = []

    def handle(request):
        requests.extend([] if "/_mapping/field/" in request.path else [request])
        return es_proxy.forward(request)

    es_proxy.handle = handle
    return requests


@pytest.fixture(scope="package")
def faq_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faq")
    records = [{"id": key, "title": title, "text": text, "topic": key} for key, title, text in FAQ]
    Searcher("faq", home=folder).add(records)
    return str(folder)


@pytest.fixture(scope="package")
def faq_service(faq_home):
    """The shipped model, over an embedded index."""
    with running(index="faq", home=faq_home) as client:
        yield client


@pytest.fixture(scope="package")
def shop(es_client):
    """Somebody else's index. For "kettle", BM25's order is 0 to 29, and the stars rise with it."""
    name = f"test-shop-{uuid.uuid4().hex[:12]}"
    properties = {
        "name": {"type": "text", "fields": {"english": {"type": "text", "analyzer": "english"}}},
        "about": {"properties": {"body": {"type": "text"}}},
        "blurb": {"type": "alias", "path": "about.body"},
        "reviews": {"type": "nested", "properties": {"says": {"type": "text"}}},
        "colour": {"type": "keyword"},
        "price": {"type": "integer"},
    }
    es_client.indices.create(
        index=name,
        mappings={"dynamic": "false", "properties": properties},
        settings={"max_result_window": 200},
    )
    documents = []
    for number in range(30):
        text = f"kettle{' and' * number} {'*' * number}"
        source = {"name": text, "about": {"body": text}, "reviews": [{"says": text}]}
        source |= {"colour": ["red", "blue"][number % 2], "price": number, "serial": 10**30 + 1}
        documents.append({"_index": name, "_id": str(number), "_source": source | {"tags": []}})
    bulk(es_client, documents, refresh=True)
    yield name
    es_client.indices.delete(index=name)


@pytest.fixture(scope="package")
def proxy(es_url):
    """Re-ranks the best 12 by their stars alone."""
    with running(Stars(), es=es_url, depth=12) as client:
        yield client


@pytest.fixture(scope="package")
def client(proxy):
    with Elasticsearch(str(proxy.base_url), request_timeout=120) as client:
        yield client
