import os
import uuid

import pytest

from rerank import Reranker
from tests.servers.elasticsearch import downloaded_zip, node_from
from tests.servers.opensearch import cluster, installed_prefix
from tests.servers.proxy import header_proxy


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under pytest-xdist, one worker takes every test that needs the server, so one is started."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            on_server = "server_url" in item.fixturenames or item.path.parent.name in (
                "indexer",
                "service",
            )
            item.add_marker(pytest.mark.xdist_group("server" if on_server else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_user(tmp_path_factory):
    """Keep the tests away from the indexes and the cluster of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("RERANK_") and not name.startswith("RERANK_TEST_"):
                patch.delenv(name)
        patch.setenv("RERANK_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("RERANK_CONFIG", os.devnull)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A RERANK_HOME for this test alone."""
    folder = tmp_path_factory.getbasetemp() / f"home-{uuid.uuid4().hex}"
    monkeypatch.setenv("RERANK_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def server_url():
    """The server itself: RERANK_TEST_ES_URL, or an OpenSearch that lives for the session."""
    if url := os.environ.get("RERANK_TEST_ES_URL"):
        yield url
    elif prefix := installed_prefix():
        with cluster(prefix) as (node,):
            yield node.url
    else:
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up(
            "no search server: set RERANK_TEST_ES_URL, or set RERANK_TEST_OPENSEARCH to a "
            "conda prefix that holds opensearch"
        )


@pytest.fixture(scope="session")
def es_url(server_url):
    """A URL that the unmodified official client can use."""
    if os.environ.get("RERANK_TEST_ES_URL"):
        yield server_url
    else:
        with header_proxy(server_url) as proxy:
            yield proxy.url


@pytest.fixture(scope="session")
def knn_url():
    """A server that has dense_vector: RERANK_TEST_ES_URL, or an Elasticsearch for the session."""
    if url := os.environ.get("RERANK_TEST_ES_URL"):
        yield url
    elif archive := downloaded_zip():
        with node_from(archive) as node, header_proxy(node.url) as proxy:
            yield proxy.url
    else:
        pytest.skip("no Elasticsearch: tests/run fetches one where it finds Maven and a JDK")


@pytest.fixture(scope="session")
def es_client(es_url):
    from elasticsearch import Elasticsearch

    with Elasticsearch(es_url, request_timeout=60) as client:
        yield client


@pytest.fixture
def es_index(es_client):
    """An unused index name. Every index whose name starts with it is deleted afterwards."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    for index in es_client.indices.get_alias(index=f"{name}*"):
        es_client.indices.delete(index=index)


@pytest.fixture
def es_proxy(server_url):
    """A proxy in front of the server, for this test alone to watch or to disturb."""
    with header_proxy(server_url) as proxy:
        yield proxy


@pytest.fixture(scope="session", params=["decatt", "abcnn3"])
def model(request):
    return request.param


@pytest.fixture(scope="session")
def reranker(model):
    return Reranker(model)
