"""Finding what the user typed, and the fields it is matched against, in a search's query."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rerank.fields import leaves
from rerank.limits import MAX_QUERY_CHARACTERS
from rerank.ranking.blend import FirstStageKind

_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
_MANY_FIELDS = ("multi_match", "combined_fields")
# Where each compound query keeps the clauses that score. Filters and negations are not the
# question, and `pinned` and `rule` are absent because their order is the point of them.
SCORING_PARTS = {
    "bool": ("must", "should"),
    "boosting": ("positive",),
    "dis_max": ("queries",),
    "function_score": ("query",),
    "hybrid": ("queries",),
    "nested": ("query",),
    "script_score": ("query",),
}

_VECTOR_CLAUSES = {"knn", "neural", "neural_sparse", "semantic", "sparse_vector", "text_expansion"}
_VECTOR_FUNCTION = re.compile("cosineSimilarity|dotProduct|l[12]norm|knn_score")
_READS_SCORE = re.compile(r"\b_score\b")

_SIGN = r"(?P<negated>NOT\s+|[-!])?\+?"
_VALUE = r'(?P<value>"[^"]*"|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}|[^\s()]+)(?:[~^][\d.]*)?'
_TERMS = {
    "query_string": re.compile(rf"{_SIGN}(?:(?P<field>[\w.*@]+):\s*)?{_VALUE}"),
    "simple_query_string": re.compile(rf"(?P<negated>-)?\+?(?P<field>){_VALUE}"),
}
_OPERATORS = {"AND", "OR", "&&", "||", "|", "+"}
_MARKUP = re.compile(r'[~^][\d.]*$|["*\\]')


class QueryText(NamedTuple):
    text: str
    fields: list[str]


def find_query_text(query: Any) -> QueryText:
    """Of several texts the longest is the question: the others tend to be a brand or a tag."""
    found = [clause for clause in _clauses(query) if any(map(str.isalnum, clause.text))]
    text = max((clause.text for clause in found), key=len, default="")
    return QueryText(text, _named(clause for clause in found if clause.text == text))


def first_stage_of(body: dict[str, Any]) -> FirstStageKind:
    """Say what scores a search's hits."""
    retriever = body.get("retriever")
    kinds = {step for path, _ in leaves(retriever) for step in path.split(".")}
    query = body.get("query")
    if not (body.get("knn") or kinds & _VECTOR_CLAUSES or _scores_by_vectors(query)):
        return "hybrid" if "rrf" in kinds else "bm25"
    return "hybrid" if "standard" in kinds or _scores_by_words(query) else "vector"


def uses_vectors(script: Any) -> bool:
    return any(_VECTOR_FUNCTION.search(str(value)) for _, value in leaves(script))


def _scoring_clauses(query: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """A malformed query yields nothing, and so goes to the server for its own error."""
    if isinstance(query, list):
        for item in query:
            yield from _scoring_clauses(item)
    for kind, spec in query.items() if isinstance(query, dict) else ():
        if isinstance(spec, dict):
            for part in SCORING_PARTS.get(kind, ()):
                yield from _scoring_clauses(spec.get(part))
            yield kind, spec


def _scores_by_vectors(query: Any) -> bool:
    return any(
        kind in _VECTOR_CLAUSES or uses_vectors(spec.get("script"))
        for kind, spec in _scoring_clauses(query)
    )


def _scores_by_words(query: Any) -> bool:
    """A script's own query only picks the hits, unless the script reads `_score`."""
    scripts = [spec.get("script") for _, spec in _scoring_clauses(query)]
    replaced = any(uses_vectors(one) and not _READS_SCORE.search(str(one)) for one in scripts)
    return not replaced and any(_clauses(query))


def _named(clauses: Iterable[QueryText]) -> list[str]:
    names = (field.partition("^")[0] for clause in clauses for field in clause.fields)
    return list(dict.fromkeys(name for name in names if name.strip("*.")))


def _clauses(query: Any) -> Iterator[QueryText]:
    for kind, spec in _scoring_clauses(query):
        yield from _leaf(kind, spec)


def _leaf(kind: str, spec: dict[str, Any]) -> Iterator[QueryText]:
    if kind in _ONE_FIELD:
        for field, given in spec.items():
            text = given.get("query") if isinstance(given, dict) else given
            if isinstance(text, str):
                yield QueryText(text, [field])
    elif isinstance(text := spec.get("query"), str):
        given = spec.get("fields") or spec.get("default_field")
        fields = [f for f in (given if isinstance(given, list) else [given]) if isinstance(f, str)]
        if kind in _MANY_FIELDS:
            yield QueryText(text, fields)
        elif kind in _TERMS:
            words: dict[str, list[str]] = {}
            for field, word in _terms(_TERMS[kind], text[:MAX_QUERY_CHARACTERS], ""):
                words.setdefault(field, []).append(word)
            for field, its_words in words.items():
                yield QueryText(" ".join(its_words), [field] if field else fields)


def _terms(syntax: re.Pattern[str], text: str, default_field: str) -> Iterator[tuple[str, str]]:
    """Yield each wanted word or phrase with its field, without operators, ranges and boosts."""
    for term in syntax.finditer(text):
        field, value = term["field"] or default_field, term["value"]
        if term["negated"] or value in _OPERATORS or value[0] in "[{<>" or field == "_exists_":
            continue
        if value[0] == "(":
            yield from _terms(syntax, value[1:-1], field)
        else:
            yield field, _MARKUP.sub("", value)
