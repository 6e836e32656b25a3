"""Replays what Elasticsearch would send after the requests in docs/reference/http.md."""

import json
from string import Template
from urllib.parse import urlsplit

import pytest

from tests.service.es_spec import documented_requests
from tests.service.harness import Stars

REQUESTS = [request.json() for request in documented_requests()]
ENDPOINTS = [body for body in REQUESTS if "service" in body]


def call(service, endpoint, query, texts):
    """Return the scores by index, sending and reading as that kind of endpoint does."""
    settings = endpoint["service_settings"]
    path = urlsplit(settings["url"])._replace(scheme="", netloc="").geturl()
    if endpoint["service"] == "hugging_face":
        headers = {"Authorization": f"Bearer {settings['api_key']}"}
        reply = service.post(path, json={"texts": texts, "query": query}, headers=headers)
        return [(result["index"], result["score"]) for result in reply.raise_for_status().json()]
    secrets = settings["secret_parameters"]
    headers = {name: Template(v).substitute(secrets) for name, v in settings["headers"].items()}
    body = Template(settings["request"]).substitute(
        query=json.dumps(query), input=json.dumps(texts)
    )
    reply = service.post(path, content=body, headers=headers).raise_for_status().json()
    columns = []
    for name in ("reranked_index", "relevance_score"):
        array, key = settings["response"]["json_parser"][name].removeprefix("$.").split("[*].")
        columns.append([result[key] for result in reply[array]])
    return list(zip(*columns, strict=True))


@pytest.mark.parametrize("kind", ["hugging_face", "custom"])
def test_registration_then_a_whole_window(serve, kind):
    (endpoint,) = [body for body in ENDPOINTS if body["service"] == kind]
    (search,) = [
        body["retriever"]["text_similarity_reranker"] for body in REQUESTS if "retriever" in body
    ]
    service = serve(Stars(), api_key="KEY")
    assert [index for index, _ in call(service, endpoint, "test query", ["how big"])] == [0]

    texts = ["", *(f"a {'*' * number}" for number in range(1, search["rank_window_size"]))]
    window = call(service, endpoint, search["inference_text"], texts)
    assert [index for index, _ in window] == list(reversed(range(len(texts))))
    # ES|QL sends 20 rows at a time, and compares scores across requests.
    rows = call(service, endpoint, search["inference_text"], texts[20:40])
    assert {(20 + index, score) for index, score in rows} <= set(window)
