"""Search templates. The cluster renders one, and the result is planned as any other search."""

from collections.abc import Mapping
from typing import Any

from rerank.proxy.wire import dump
from rerank.service.gateway.cluster import Caller

# These mean the same to `_search`. Others, such as `size`, are ignored beside a template.
_SAME_FOR_A_SEARCH = {
    "allow_no_indices", "allow_partial_search_results", "ccs_minimize_roundtrips", "error_trace",
    "expand_wildcards", "filter_path", "format", "human", "ignore_throttled", "ignore_unavailable",
    "max_concurrent_searches", "preference", "pretty", "request_cache", "rest_total_hits_as_int",
    "routing", "scroll", "search_pipeline", "search_type", "typed_keys",
}  # fmt: skip
_OVERRIDING = ("explain", "profile")  # the request's own, given or not, replace the template's


async def rendered(
    caller: Caller, parameters: Mapping[str, str], request: dict[str, Any]
) -> dict[str, Any] | None:
    """Return None if the template has to run on the cluster, which then gives its own error."""
    if any(not name.startswith("rerank_") for name in parameters.keys() - _SAME_FOR_A_SEARCH):
        return None
    reply = await caller.ask("POST", "/_render/template", dump(request), is_lines=False)
    if not isinstance(search := (reply.json() or {}).get("template_output"), dict):
        return None
    search = {key: value for key, value in search.items() if key not in _OVERRIDING}
    return search | {key: request[key] for key in _OVERRIDING if key in request}


def as_template(search: dict[str, Any]) -> dict[str, Any]:
    """The search goes in as a parameter, so that braces in a question stay text."""
    return {"source": "{{#toJson}}search{{/toJson}}", "params": {"search": search}}
