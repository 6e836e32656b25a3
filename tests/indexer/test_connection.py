"""Connection settings and refusals, against a stand-in that records what it is sent."""

import base64
import logging
import traceback

import pytest
from elasticsearch import Elasticsearch

from rerank import BackendError, ConfigError, Reranker, Searcher
from rerank.indexer.elastic.client import address, connect
from rerank.search.searcher import with_client
from rerank.settings import Settings, load_settings
from tests.indexer.support import ids
from tests.servers.node import free_port
from tests.servers.proxy import Reply, header_proxy

SECRET = "s3cr3t"
BASIC = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()


@pytest.fixture
def stand_in():
    with header_proxy("http://127.0.0.1:0") as server:
        server.requests = []
        server.reply = Reply.error(401, "security_exception", "unable to authenticate")
        server.handle = lambda request: server.requests.append(request) or server.reply
        yield server


@pytest.mark.parametrize(
    ("variables", "login", "header"),
    [
        ({"RERANK_ES_API_KEY": f"{SECRET}\n"}, "", f"ApiKey {SECRET}"),
        ({"RERANK_ES_API_KEY": f"ann:{SECRET}"}, "", BASIC.replace("Basic", "ApiKey")),
        ({"RERANK_ES_USERNAME": "ann", "RERANK_ES_PASSWORD": SECRET}, "", BASIC),
        ({}, f"ann:{SECRET}@", BASIC),
    ],
)
def test_credentials_are_sent_and_never_shown(
    stand_in, monkeypatch, caplog, variables, login, header
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    caplog.set_level(logging.DEBUG)
    url = stand_in.url.replace("//", f"//{login}")

    with pytest.raises(BackendError, match=r"401.*RERANK_ES_API_KEY") as caught:
        Searcher("faq", es=url).ask("kettle")

    assert stand_in.requests[0].headers["authorization"] == header
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    shown += repr(load_settings(es=url))
    assert SECRET not in shown
    assert header.split()[1] not in shown

    stand_in.reply = Reply.of(200, {})
    connect(load_settings(es=url), credentials=False).info()
    assert "authorization" not in stand_in.requests[-1].headers


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"es": f"ann:{SECRET}@127.0.0.1:9200"}, "must look like"),
        ({"es": f"http://ann:{SECRET}/x@127.0.0.1"}, "must look like"),
        ({"es": f"http://ann:{SECRET}#@127.0.0.1"}, "must look like"),
        ({"es": f"http://ann:{SECRET}@127.0.0.1", "es_api_key": SECRET}, "not both"),
        ({"es": "http://127.0.0.1", "es_api_key": f"{SECRET}\nx"}, "line break"),
        ({"es": "http://127.0.0.1", "es_password": SECRET}, "Set both"),
        ({"es": "https://127.0.0.1", "es_ca_certs": "missing.crt"}, "does not exist"),
        ({"es": "http://127.0.0.1", "es_fingerprint": "AB" * 32}, "https"),
        ({"es": "http://127.0.0.1", "es_cloud_id": "x"}, "either"),
        ({"es_cloud_id": "nonsense"}, "Cloud ID"),
    ],
)
def test_wrong_settings_are_named_without_their_secrets(settings, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        connect(Settings(**settings))
    assert SECRET not in str(caught.value)


def test_addresses_and_trust_reach_the_client():
    import certifi

    def node(**settings):
        return connect(Settings(**settings)).transport.node_pool.get().config

    cloud = "name:" + base64.b64encode(b"cloud.invalid$cluster$kibana").decode()
    assert node(es_cloud_id=cloud).host == "cluster.cloud.invalid"
    assert node(es="https://127.0.0.1", es_ca_certs=certifi.where()).ca_certs == certifi.where()
    assert node(es="https://[::1]", es_fingerprint="AB" * 32).ssl_assert_fingerprint == "AB" * 32
    several = connect(Settings(es="http://127.0.0.1/es/, http://127.0.0.2:9201"))
    assert address(several) == "http://127.0.0.1:80/es, http://127.0.0.2:9201"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply.error(403, "security_exception", "unauthorized"), r"403.*read privilege"),
        (
            Reply.error(400, "media_type_header_exception", "bad"),
            "Pass the URL in its place",
        ),
        (Reply.error(429, "circuit_breaking_exception", "too large"), r"overloaded.*circuit"),
        (Reply(200, b"<html>a login page</html>"), "did not answer in JSON"),
        (Reply(404, b"no such page"), "404"),
    ],
)
def test_a_refusal_names_its_cause(stand_in, reply, message):
    stand_in.reply = reply
    searcher = Searcher("faq", es=stand_in.url)
    for call in (lambda: searcher.ask("kettle"), lambda: searcher.add(["kettle"])):
        with pytest.raises(BackendError, match=message):
            call()


def test_https_to_a_plain_server_names_the_remedy(stand_in, monkeypatch):
    monkeypatch.setenv("RERANK_ES_TIMEOUT", "2")
    monkeypatch.setattr(
        stand_in, "finish_request", lambda sock, _: sock.sendall(sock.recv(9999)[5:])
    )
    with pytest.raises(BackendError, match="RERANK_ES_CA_CERTS"):
        Searcher("faq", es=stand_in.url.replace("http", "https")).ask("kettle")


def test_a_dead_node_is_passed_over(es_url, es_index):
    urls = f"http://127.0.0.1:{free_port()},{es_url}"
    searcher = Searcher(es_index, es=urls, reranker=Reranker("none"))
    searcher.add([{"id": "a", "text": "kettle"}])
    assert ids(searcher, "kettle") == ["a"]


def test_a_url_works_whatever_the_server_and_the_clients_version(server_url, es_index):
    searcher = Searcher(es_index, es=server_url, reranker=Reranker("none"))
    searcher.add([{"id": "a", "text": "kettle"}], replace=True)
    assert ids(searcher, "kettle") == ["a"]


def test_a_twin_searches_as_its_caller_in_one_request(proxied, es_proxy):
    proxied.add([{"id": "a", "text": "kettle"}])
    proxied.ask("kettle")
    requests = []
    es_proxy.handle = lambda request: requests.append(request) or es_proxy.forward(request)
    client = Elasticsearch(es_proxy.url).options(headers={"x-opaque-id": "ann"})

    assert ids(with_client(proxied, client), "kettle") == ids(proxied, "kettle") == ["a"]
    assert [request.headers.get("x-opaque-id") for request in requests] == ["ann", None]
