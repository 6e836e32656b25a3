"""Checking a request against Elasticsearch's OpenAPI spec."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from jsonschema import Draft4Validator

_DOCS = Path(__file__).parents[2] / "docs/reference/http.md"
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
