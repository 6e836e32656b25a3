"""The checker must be able to fail. The real spec is not in the repository, so this is a toy."""

import json

import pytest

from tests.service.es_spec import Sent, Spec

MATCH = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
BODY = {
    "allOf": [
        {"type": "object", "properties": {"size": {"type": "number"}}},
        {"properties": {"match": {"additionalProperties": {"$ref": "#/components/schemas/One"}}}},
    ]
}
SEARCH = {"requestBody": {"content": {"application/json": {"schema": BODY}}}}
SPEC = Spec(
    {
        "paths": {"/{index}/_search": {"post": SEARCH}},
        "components": {"schemas": {"One": {"oneOf": [MATCH, {"type": "array", "items": MATCH}]}}},
    }
)


@pytest.mark.parametrize(
    ("target", "body", "fault"),
    [
        ("/a/_search?pretty", {"size": 1, "match": {"title": [{"query": "q"}]}}, None),
        ("/a/_search", {"size": "1"}, "body.size: '1' is not of type 'number'"),
        ("/a/_search", {"match": {"a": {"query": "q", "x": 1}}}, "body.match.a: unknown key 'x'"),
        ("/a/_search", {"match": {"a": {}}}, "body.match.a: 'query' is a required property"),
        ("/a/_search?sise=1", {}, "unknown parameter sise"),
        ("/a/_find", {}, "the spec has no such operation"),
    ],
)
def test_faults_are_found(target, body, fault):
    _, faults = SPEC.check(Sent("POST", target, json.dumps(body).encode()))
    assert faults == ([fault] if fault else [])
