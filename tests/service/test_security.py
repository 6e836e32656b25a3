"""The library and the proxy against Elasticsearch with TLS and security on."""

import hashlib
import os
import ssl

import pytest
import trustme
from elasticsearch import AuthenticationException, AuthorizationException
from playwright.sync_api import expect

from rerank import BackendError, Searcher
from rerank.indexer.elastic.client import connect
from rerank.settings import Settings
from tests.servers.choice import chosen_kind
from tests.servers.elasticsearch import node_of
from tests.servers.node import ADMIN
from tests.service.harness import Stars
from tests.service.test_page import ask, browser, page  # noqa: F401 (fixtures)

pytestmark = pytest.mark.skipif(
    chosen_kind() in (None, "opensearch") or "RERANK_TEST_ES_URL" in os.environ,
    reason="starts an Elasticsearch of its own",
)

READER = ("reader", "only-for-tests")
AUTHORITY = trustme.CA()
MATCH = {"match": {"text": "kettle"}}


@pytest.fixture(scope="module")
def secured():
    """Settings that reach a cluster with the indexes faq and secret, and a key that may write."""
    with node_of(chosen_kind(), AUTHORITY) as node, AUTHORITY.cert_pem.tempfile() as certificate:
        where = {"es": node.url, "es_ca_certs": certificate}
        admin = connect(Settings(**where, es_username=ADMIN[0], es_password=ADMIN[1]))
        for name in ("faq", "secret"):
            Searcher(name, es=admin).add([{"id": n, "text": "kettle" + "*" * n} for n in (1, 2)])
        admin.security.put_role(name="reader", indices=[{"names": ["faq"], "privileges": ["read"]}])
        admin.security.put_user(username=READER[0], password=READER[1], roles=["reader"])
        # The privileges that the docs name for loading.
        rights = {"indices": [{"names": ["new*"], "privileges": ["read", "write", "manage"]}]}
        key = admin.security.create_api_key(name="loader", role_descriptors={"loader": rights})
        yield where, key["encoded"]


def searcher_with(monkeypatch, index, **settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"RERANK_{name.upper()}", value)
    return Searcher(index)


def test_an_api_key_with_the_documented_privileges_loads_and_searches(secured, monkeypatch):
    where, key = secured
    searcher = searcher_with(monkeypatch, "new", **where, es_api_key=key)
    searcher.add(["A kettle."])
    searcher.add([{"id": "a", "text": "Another kettle."}], replace=True)
    assert [hit.id for hit in searcher.ask("kettle")] == ["a"]
    assert searcher.info()["records"] == 1
    searcher.delete()


def test_a_reader_searches_and_is_told_why_it_cannot_load(secured, monkeypatch):
    login = {"es_username": READER[0], "es_password": READER[1]}
    searcher = searcher_with(monkeypatch, "faq", **secured[0], **login)
    assert len(searcher.ask("kettle")) == 2
    with pytest.raises(BackendError, match=r"403.*write and manage"):
        searcher.add(["more"])
    with pytest.raises(BackendError, match=r"403.*read privilege"):
        Searcher("secret").ask("kettle")
    with pytest.raises(BackendError, match=r"401.*RERANK_ES_PASSWORD"):
        searcher_with(monkeypatch, "faq", es_password="wrong").ask("kettle")


def test_the_proxy_grants_no_more_than_the_callers_credentials(secured, serve):
    configured = {"es_username": ADMIN[0], "es_password": ADMIN[1]}
    service = serve(Stars(), **secured[0], **configured, index="faq", forward="all")
    nobody = connect(Settings(es=str(service.base_url)))
    reader = nobody.options(basic_auth=READER)

    reply = service.post("/faq/_search", json={"query": MATCH, "_source": False}, auth=READER)
    assert [hit["_id"] for hit in reply.json()["hits"]["hits"]] == ["2", "1"]
    assert service.post("/ask", json={"query": "kettle"}, auth=READER).status_code == 200
    assert service.post("/ask", json={"query": "kettle"}).status_code == 401
    for call in (
        lambda client: client.search(index="secret", query=MATCH),
        lambda client: client.get(index="secret", id="1"),
        lambda client: client.delete(index="faq", id="1"),
    ):
        with pytest.raises(AuthorizationException, match="security_exception"):
            call(reader)
        with pytest.raises(AuthenticationException) as caught:
            call(nobody)
        assert "Basic" in caught.value.meta.headers["www-authenticate"]
    searches = [{"index": "faq"}, {"query": MATCH}, {"index": "secret"}, {"query": MATCH}]
    assert [one["status"] for one in reader.msearch(searches=searches)["responses"]] == [200, 403]


def test_a_certificate_is_trusted_by_its_cas_fingerprint_or_not_at_all(secured, serve, monkeypatch):
    url = secured[0]["es"]
    right = hashlib.sha256(ssl.PEM_cert_to_DER_cert(AUTHORITY.cert_pem.bytes().decode()))
    for fingerprint, status in ((right.hexdigest(), 200), ("ab" * 32, 502), (None, 502)):
        reply = serve(Stars(), es=url, es_fingerprint=fingerprint).get("/faq/_count", auth=READER)
        assert reply.status_code == status
        assert status == 200 or "RERANK_ES_FINGERPRINT" in reply.text
    login = {"es_username": READER[0], "es_password": READER[1]}
    searcher = searcher_with(monkeypatch, "faq", es=url, es_fingerprint=right.hexdigest(), **login)
    assert len(searcher.ask("kettle")) == 2


def test_the_page_asks_with_the_credentials_that_are_typed_into_it(secured, serve, page):  # noqa: F811
    where, loaders_key = secured
    page.goto(str(serve(**where, index="faq").base_url))
    user, secret = map(page.get_by_label, ("Elasticsearch user", "Password or API key"))

    def sign_in(name, password):
        user.fill(name)
        secret.fill(password)
        page.get_by_role("button", name="Sign in").click()

    ask(page, "kettle")
    expect(page.get_by_role("alert")).to_contain_text("Sign in to Elasticsearch")
    for login, fault in (
        (("reader", "wrong"), "not accept"),
        (("", loaders_key), "read privilege"),
    ):
        sign_in(*login)
        expect(page.get_by_role("alert")).to_contain_text(fault)
        expect(page.locator("#lead")).to_be_hidden()
    sign_in(*READER)
    expect(page.locator("#answer")).to_contain_text("kettle")
    expect(page.locator("#after .hit")).to_have_count(2)
    assert READER[1] not in page.url
