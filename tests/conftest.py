import os
import uuid

import pytest

from rerank import Reranker
from tests.servers.choice import chosen_kind, started
from tests.servers.proxy import header_proxy


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark the tests that need the server. Under xdist one worker takes all, so one is started."""
    for item in items:
        # Some tests choose their fixtures by a parameter.
        chosen = (
            set(map(str, item.callspec.params.values())) if hasattr(item, "callspec") else set()
        )
        on_server = "server_url" in item.fixturenames or chosen & {"elasticsearch", "server"}
        if on_server:
            item.add_marker(pytest.mark.server)
        if config.pluginmanager.hasplugin("xdist"):
            item.add_marker(pytest.mark.xdist_group("server" if on_server else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_user(tmp_path_factory):
    """Keep the tests away from the indexes and the cluster of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("RERANK_") and not name.startswith("RERANK_TEST_"):
                patch.delenv(name)
        patch.setenv("RERANK_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("XDG_DATA_HOME", os.environ["RERANK_HOME"])  # for `Settings()` itself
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
    """The server itself: RERANK_TEST_ES_URL, or one that lives for the session."""
    if url := os.environ.get("RERANK_TEST_ES_URL"):
        yield url
    elif kind := chosen_kind():
        with started(kind) as node:
            yield node.url
    else:
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up("no search server: use tests/run, which fetches one, or set RERANK_TEST_ES_URL")


@pytest.fixture(scope="session")
def server_kind(server_url):
    from rerank.indexer.elastic.client import connect
    from rerank.settings import Settings

    version = connect(Settings(es=server_url)).info()["version"]
    return version.get("distribution") or f"elasticsearch-{version['number'].partition('.')[0]}"


@pytest.fixture(scope="session")
def es_url(server_url, server_kind):
    """A URL that the unmodified official client can use."""
    import elasticsearch

    if server_kind in ("elasticsearch-9", f"elasticsearch-{elasticsearch.__version__[0]}"):
        yield server_url
    else:
        with header_proxy(server_url) as proxy:
            yield proxy.url


@pytest.fixture(scope="session")
def knn_url(es_url, server_kind):
    """The same, for tests of what only Elasticsearch has: dense_vector, retrievers and `_pit`."""
    if server_kind == "opensearch":
        pytest.skip("needs Elasticsearch")
    return es_url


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
