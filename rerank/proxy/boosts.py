"""A search's query taken apart into its question and its boosts, to learn the size of each."""

from typing import Any, NamedTuple

from rerank.proxy.query_text import SCORING_PARTS, Question, holds, reads_score

_BOOSTING = {"function_score": "query", "script_score": "query", "boosting": "positive"}
# Where a hit must match one of these, it adds the same to every score.
_CONSTANT = {"constant_score", "exists", "ids", "match_all", "range", "term", "terms"}
_LIMITS = {"max", "min"}
_SCORES_NOTHING: dict[str, Any] = {"bool": {"filter": [{"match_all": {}}]}}


class QueryParts(NamedTuple):
    text: Any  # the query without its boosts
    # "sum", "multiply", "max" or "min", as in `boost_mode`; "linear" if the boosts both add and
    # multiply; "unknown" if they cannot be put back on another text score.
    mode: str
    boosts: Any  # the query without its text's score, where `mode` alone does not say enough


def query_parts(query: Any, question: Question) -> QueryParts | None:
    """Return None if the query has no boosts."""
    modes: list[str] = []
    text, boosts = _apart(query, question, modes) if question.wordings else (None, None)
    if not modes:
        return None
    if {*_LIMITS, "unknown"}.intersection(modes):
        return QueryParts(text, modes[0] if len(modes) == 1 else "unknown", boosts)
    if set(modes) in ({"sum"}, {"multiply"}):
        return QueryParts(text, modes[0], None)
    return QueryParts(text, "linear", boosts)


def _apart(node: Any, question: Question, modes: list[str]) -> tuple[Any, Any]:
    """Return the node with only its text's score, and with only its boosts'."""
    kind = next(iter(node), "") if isinstance(node, dict) else ""
    if kind not in ("bool", "dis_max", *_BOOSTING) or not holds(node, question):
        return node, {"bool": {"filter": [node]}}
    spec = node[kind]
    if kind in _BOOSTING:
        inner = _BOOSTING[kind]
        text, boosts = _apart(spec.get(inner), question, modes)
        own = {key: spec[key] for key in spec if key not in (inner, "min_score")}
        modes.append(mode := _mode(kind, own))
        own |= {"boost_mode": "replace"} if mode in _LIMITS else {}
        return text, {kind: own | {inner: boosts}}
    text, boosts = dict(spec), dict(spec)
    for part in spec.keys() & SCORING_PARTS[kind]:
        text[part], boosts[part] = [], []
        for child in spec[part] if isinstance(spec[part], list) else [spec[part]]:
            is_constant = part == "must" and isinstance(child, dict) and child.keys() <= _CONSTANT
            if kind == "dis_max" or is_constant or holds(child, question):
                pair = _apart(child, question, modes)
            else:
                pair = _SCORES_NOTHING, child
                modes.append("sum")
            text[part].append(pair[0])
            boosts[part].append(pair[1])
    return {kind: text}, {kind: boosts}


def _mode(kind: str, options: dict[str, Any]) -> str:
    mode = str(options.get("boost_mode", "replace" if kind == "script_score" else "multiply"))
    is_plain = "boost" not in options and not reads_score(options)
    if mode in _LIMITS:
        return mode if is_plain else "unknown"
    return mode if mode == "multiply" or (mode == "sum" and is_plain) else "linear"
