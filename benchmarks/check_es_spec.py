"""Check every kind of request that rerank sends against Elasticsearch's OpenAPI spec.

    python -m benchmarks.check_es_spec SPEC.json [--es URL]

It records the indexer and the service at work on a real server, and adds the requests of
docs/service.md. The spec is in output/openapi of github.com/elastic/elasticsearch-specification.
"""

import argparse
import json
import re
import sys
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from elasticsearch import Elasticsearch
from jsonschema import Draft4Validator

from rerank import Reranker, Searcher
from tests.servers.opensearch import cluster, installed_prefix
from tests.servers.proxy import header_proxy
from tests.service.harness import Stars, running

_DOCS = Path(__file__).parents[1] / "docs/service.md"
_COMMON_PARAMETERS = {"error_trace", "filter_path", "human", "pretty"}


class Sent(NamedTuple):
    method: str
    target: str
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Spec:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    def check(self, sent: Sent) -> tuple[str, list[str]]:
        """Return the request's operation, and what is wrong with the request."""
        path, _, query = sent.target.partition("?")
        body = _parsed(path, sent.body)
        template = self._template(sent.method.lower(), path, body)
        if template is None:
            return f"{sent.method} {path}", ["the spec has no such operation"]
        operation = self._document["paths"][template][sent.method.lower()]
        known = {self._resolved(given)["name"] for given in operation.get("parameters", [])}
        unknown = dict(parse_qsl(query, True)).keys() - known - _COMMON_PARAMETERS
        faults = [f"unknown parameter {name}" for name in unknown]
        if body is not None:
            faults += self._body_faults(template, operation, body)
        return f"{sent.method} {template}", faults

    def _template(self, method: str, path: str, body: Any) -> str | None:
        fitting = [
            template
            for template, operations in self._document["paths"].items()
            if method in operations
            and re.fullmatch(re.sub(r"\{\w+\}", "[^/_][^/]*", template), path)
        ]
        if isinstance(body, dict) and "service" in body:  # the services' paths differ only in name
            own = f"{{{body['service'].replace('_', '')}_inference_id}}"
            fitting = [template for template in fitting if template.endswith(own)]
        return fitting[0] if fitting else None

    def _body_faults(self, template: str, operation: dict[str, Any], body: Any) -> list[str]:
        if "requestBody" not in operation:
            return ["the operation takes no body"]
        schema = self._resolved(operation["requestBody"])["content"]["application/json"]["schema"]
        if template.endswith("_bulk"):  # the spec lets any object pass for an action
            schema, body = {"type": "array", "items": schema["items"]["oneOf"][0]}, _actions(body)
        if "custom_inference_id" in template:  # the spec says object; the server reads a string
            settings = body["service_settings"]
            settings["request"] = {"content": settings["request"]}
        return self._faults(body, schema, "body")

    def _faults(self, value: Any, schema: dict[str, Any], where: str) -> list[str]:
        """As JSON Schema, but alternatives may overlap, and a key must be one that is named."""
        merged = self._merged(schema)
        if choices := merged.pop("oneOf", None) or merged.pop("anyOf", None):
            tried = [self._faults(value, {"allOf": [merged, one]}, where) for one in choices]
            return min(tried, key=lambda faults: (len(faults), "is not of type" in str(faults)))
        inner = {
            key: merged.pop(key, None) for key in ("properties", "additionalProperties", "items")
        }
        faults = [
            f"{where}: {error.message}" for error in Draft4Validator(merged).iter_errors(value)
        ]
        if isinstance(value, list) and inner["items"]:
            for position, item in enumerate(value):
                faults += self._faults(item, inner["items"], f"{where}[{position}]")
        for key, item in value.items() if isinstance(value, dict) else ():
            if own := (inner["properties"] or {}).get(key) or inner["additionalProperties"]:
                # The spec writes "any JSON value" as an object without properties.
                if own is not True and own != {"type": "object"}:
                    faults += self._faults(item, own, f"{where}.{key}")
            elif inner["properties"] and not where.endswith(".terms"):  # its keys are field names
                faults.append(f"{where}: unknown key {key!r}")
        return faults

    def _merged(self, schema: dict[str, Any]) -> dict[str, Any]:
        merged = dict(self._resolved(schema))
        for part in map(self._merged, merged.pop("allOf", [])):
            properties = merged.get("properties", {}) | part.get("properties", {})
            required = merged.get("required", []) + part.get("required", [])
            merged |= part | {"properties": properties, "required": required}
        return merged

    def _resolved(self, node: dict[str, Any]) -> dict[str, Any]:
        while "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            node = self._document["components"][section][name]
        return node


def documented_requests() -> list[Sent]:
    blocks = re.findall(r"```http\n(\w+) (\S+)\n(.*?)```", _DOCS.read_text("utf-8"), re.DOTALL)
    return [Sent(method, target, body.encode()) for method, target, body in blocks]


def recorded_requests(server: str) -> list[Sent]:
    sent: list[Sent] = []
    name = f"rerank-spec-{uuid.uuid4().hex[:8]}"
    with header_proxy(server) as watched, header_proxy(server) as unwatched:

        def record(request: Any) -> Any:
            sent.append(Sent(request.method, request.path, request.body))
            return watched.forward(request)

        watched.handle = record
        client = Elasticsearch(unwatched.url)
        try:
            _use_own_index(watched.url, name)
            _use_foreign_index(watched.url, f"{name}-foreign", client)
        finally:
            for index in client.indices.get_alias(index=f"{name}*").body:
                client.indices.delete(index=index)
    return sent


def _use_own_index(url: str, name: str) -> None:
    searcher = Searcher(name, es=url, reranker=Reranker("none"))
    records = [{"id": n, "text": "Boil it. Rinse it.", "product": "kettle"} for n in range(3)]
    searcher.add(records)
    searcher.add(records, split="sentences")
    searcher.add(records, replace=True)
    searcher.ask("rinse", filters={"product": "kettle"})
    with running(Stars(), es=url) as service:
        service.get(f"/{name}/_search?q=rinse&_source=false").raise_for_status()
    searcher.info()
    list(searcher.export())
    searcher.remove([1])
    searcher.delete()


def _use_foreign_index(url: str, name: str, client: Elasticsearch) -> None:
    nested = {"type": "nested", "properties": {"says": {"type": "text"}}}
    client.indices.create(index=name, mappings={"properties": {"reviews": nested}})
    document = {"body": "a kettle", "reviews": [{"says": "kettle"}], "price": 1}
    client.index(index=name, document=document, refresh=True)
    fields = ("body", "reviews.says")
    searcher = Searcher(name, es=url, field=fields, reranker=Reranker("none"))
    searcher.ask("kettle", filters={"price": 1, "body": "a kettle", "reviews.says": "kettle"})
    searcher.info()
    list(searcher.export())
    with running(Stars(), es=url, index=name, field=fields) as service:
        search = {"query": {"match": {"body": {"query": "kettle"}}}, "_source": False, "from": 1}
        service.post(f"/{name}/_search", json=search).raise_for_status()
        service.get(f"/{name}/_search?q=kettle&size=3").raise_for_status()
        service.post("/ask", json={"query": "kettle"}).raise_for_status()


def _parsed(path: str, body: bytes) -> Any:
    if path.endswith("_bulk"):
        return [json.loads(line) for line in body.splitlines()]
    return json.loads(body) if body else None


def _actions(lines: list[Any]) -> list[Any]:
    actions, remaining = [], iter(lines)
    for action in remaining:
        actions.append(action)
        if "delete" not in action:
            next(remaining)  # its document
    return actions


def _report(spec: Spec, requests: list[Sent]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for sent in requests:
        operation, faults = spec.check(sent)
        counts[operation] += 1
        yield from (f"{operation}: {fault}" for fault in faults)
    for operation, count in sorted(counts.items()):
        print(f"{count:4}  {operation}")


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("spec", type=Path)
    parser.add_argument("--es", help="a server to use; by default the tests' OpenSearch is started")
    arguments = parser.parse_args()
    spec = Spec(json.loads(arguments.spec.read_bytes()))
    with ExitStack() as stack:
        if not (server := arguments.es):
            prefix = installed_prefix() or parser.error("give --es or set RERANK_TEST_OPENSEARCH")
            server = stack.enter_context(cluster(prefix))[0].url
        requests = documented_requests() + recorded_requests(server)
    faults = sorted(set(_report(spec, requests)))
    print(*faults, f"{len(requests)} requests, {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
