"""Finding what the user typed, and the fields it is matched against, in a search's query."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rerank.fields import leaves
from rerank.limits import MAX_FIELDS, MAX_QUERY_CHARACTERS
from rerank.proxy.filter_path import matches
from rerank.ranking.candidates import FirstStageKind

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
FUSING_RETRIEVERS = ("rrf", "linear")
_SLIGHT_BOOST = 0.1

_VECTOR_CLAUSES = {"knn", "neural", "neural_sparse", "semantic", "sparse_vector", "text_expansion"}
_TEXT_TO_EMBED = re.compile(r"query|.*\.(model_text|query_text)")
_VECTOR_FUNCTION = re.compile("cosineSimilarity|dotProduct|l[12]norm|knn_score")
_READS_SCORE = re.compile(r"\b_score\b")

_WORD = re.compile(r"\w+")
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


class Question(NamedTuple):
    text: str = ""
    fields: Sequence[str] = ()  # that it is matched against
    wordings: frozenset[str] = frozenset()  # the texts of its clauses
    is_ambiguous: bool = False  # another text is as likely to be the user's
    scores: bool = True  # or else its clauses only pick the hits


class _Clause(NamedTuple):
    kind: str
    spec: dict[str, Any]
    decides: bool  # whether it has a say in which documents match
    boost: float  # that of the queries around it. 0 if one of them drops its score
    path: str  # of the `nested` query around it


def whole_query(body: dict[str, Any]) -> list[Any]:
    """Return all that scores a search's hits, as queries."""
    knn = body.get("knn")
    nearest = [{"knn": one} for one in (knn if isinstance(knn, list) else [knn])]
    return [body.get("query"), *nearest, *_retrieved(body.get("retriever"))]


def find_question(query: Any, named: Sequence[str] = (), given: str | None = None) -> Question:
    """Choose among a query's texts, unless the caller has `given` the question.

    The user's is one that scores, then one in the `named` fields, then one that decides the match.
    """
    found, asked = [], None if given is None else _words(given)
    for clause in _scoring_clauses(query):
        for one, options in _texts(clause):
            boost = clause.boost * _boost(options)
            is_given = asked is not None and _words(one.text) == asked
            merits = is_given, boost > 0, _is_in(one, named), clause.decides, boost > _SLIGHT_BOOST
            found += [(merits, one)] * any(map(str.isalnum, one.text))
    if not found:
        return Question(given or "")
    best = max(merits for merits, _ in found)
    likeliest = [one for merits, one in found if merits == best]
    chosen = max(likeliest, key=lambda one: len(one.text))
    # Its words anywhere, or some of them in the same field, as in a clause for each word.
    words, fields = _words(chosen.text), _named([chosen])[:MAX_FIELDS]
    own = [
        one
        for _, one in found
        if (its := _words(one.text)) == words or (its < words and fields and _is_in(one, fields))
    ]
    is_unplaced = given is not None and not best[0]  # so any of them may stand for it
    own += likeliest * is_unplaced
    text, wordings = chosen.text if given is None else given, frozenset(one.text for one in own)
    is_ambiguous = not wordings.issuperset(one.text for one in likeliest)
    return Question(text, _named(own), wordings, is_ambiguous, best[1] or is_unplaced)


def holds(query: Any, question: Question) -> bool:
    texts = (one.text for clause in _scoring_clauses(query) for one, _ in _texts(clause))
    return not question.wordings.isdisjoint(texts)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _is_in(one: QueryText, named: Sequence[str]) -> bool:
    """`title.english` counts as `title`. A text that names no field is matched against all."""
    fields = _named([one])
    return not (named and fields) or any(
        matches(name, field) or matches(field, name) or field.startswith(f"{name}.")
        for field in fields
        for name in named[:MAX_FIELDS]
    )


def find_query_vector(body: dict[str, Any], field: str | None) -> list[float] | None:
    """Return the vector that a search compares with this field, in a `knn` or in a script."""
    for kind, spec, *_ in _scoring_clauses(whole_query(body)) if field else ():
        vectors = [spec.get("query_vector")] if kind == "knn" and spec.get("field") == field else []
        if kind == "knn" and isinstance(by_field := spec.get(field or ""), dict):  # OpenSearch's
            vectors.append(by_field.get("vector"))
        if uses_vectors(script := spec.get("script")) and isinstance(script, dict):
            named = re.search(f"""['"]{re.escape(field or "")}['"]""", str(script.get("source")))
            own = script.get("params")
            vectors += own.values() if named and isinstance(own, dict) else ()
        for vector in vectors:
            if isinstance(vector, list) and {*map(type, vector)} in ({float}, {int}, {float, int}):
                return vector
    return None


def first_stage_of(body: dict[str, Any]) -> FirstStageKind:
    """Say what scores a search's hits."""
    retriever = body.get("retriever")
    kinds = {step for path, _ in leaves(retriever) for step in path.split(".")}
    query = whole_query(body)
    if not (body.get("knn") or kinds & _VECTOR_CLAUSES or scores_by_vectors(query)):
        # The short form of `linear` fuses word and vector searches that it makes itself.
        is_short = any(path.endswith("linear.query") for path, _ in leaves(retriever))
        return "hybrid" if "rrf" in kinds or is_short else "bm25"
    hidden = "standard" in kinds and not any(_retrieved(retriever))  # in a retriever we don't know
    return "hybrid" if hidden or _scores_by_words(query) else "vector"


def uses_vectors(script: Any) -> bool:
    return any(_VECTOR_FUNCTION.search(str(value)) for _, value in leaves(script))


def _retrieved(retriever: Any) -> Iterator[Any]:
    """Other retrievers, such as `rule` and `text_similarity_reranker`, set their own order."""
    for kind, spec in retriever.items() if isinstance(retriever, dict) else ():
        if not isinstance(spec, dict):
            continue
        if kind in ("standard", "knn"):
            yield spec.get("query") if kind == "standard" else {"knn": spec}
        elif kind == "retriever":  # one with a weight
            yield from _retrieved(spec)
        elif kind in FUSING_RETRIEVERS:
            yield {"multi_match": spec}  # the short form, with `query` and `fields`
            for inner in spec["retrievers"] if isinstance(spec.get("retrievers"), list) else ():
                yield from _retrieved(inner)


def _scoring_clauses(
    query: Any, decides: bool = True, boost: float = 1, path: str = ""
) -> Iterator[_Clause]:
    """A malformed query yields nothing, and so goes to the server for its own error."""
    if isinstance(query, list):
        for item in query:
            yield from _scoring_clauses(item, decides, boost, path)
    for kind, spec in query.items() if isinstance(query, dict) else ():
        if isinstance(spec, dict):
            inner = str(spec.get("path")) if kind == "nested" else path
            for part in SCORING_PARTS.get(kind, ()):
                needed = decides and not (part == "should" and _only_adds_to_score(spec))
                factor = 0 if _drops_score(kind, spec) else _boost(spec)
                yield from _scoring_clauses(spec.get(part), needed, boost * factor, inner)
            yield _Clause(kind, spec, decides, boost, path)


def _drops_score(kind: str, spec: dict[str, Any]) -> bool:
    """Whether a compound query ignores its own query's score, for something other than vectors."""
    if kind == "nested":
        return spec.get("score_mode") == "none"
    if kind != "script_score" and spec.get("boost_mode") != "replace":
        return False
    functions = {key: spec[key] for key in spec if key != "query"}
    return not (reads_score(functions) or uses_vectors(functions))


def reads_score(functions: Any) -> bool:
    """A stored script may."""
    return any(
        path.endswith("script.id") or _READS_SCORE.search(str(value))
        for path, value in leaves(functions)
    )


def _only_adds_to_score(boolean: dict[str, Any]) -> bool:
    """Whether a bool query's `should` is optional."""
    least = boolean.get("minimum_should_match")
    return bool(boolean.get("must") or boolean.get("filter")) and least in (None, 0, "0")


def _boost(options: Any) -> float:
    given = options.get("boost") if isinstance(options, dict) else None
    return min(given, 1e9) if isinstance(given, int | float) and given >= 0 else 1


def scores_by_vectors(query: Any) -> bool:
    return any(
        clause.kind in _VECTOR_CLAUSES or uses_vectors(clause.spec.get("script"))
        for clause in _scoring_clauses(query)
    )


def _scores_by_words(query: Any) -> bool:
    """A script's own query only picks the hits, unless the script reads `_score`."""
    clauses = list(_scoring_clauses(query))
    scripts = [clause.spec.get("script") for clause in clauses]
    replaced = any(uses_vectors(one) and not _READS_SCORE.search(str(one)) for one in scripts)
    of_words = (clause for clause in clauses if clause.kind not in _VECTOR_CLAUSES)
    return not replaced and any(any(_leaf(clause.kind, clause.spec)) for clause in of_words)


def _named(clauses: Iterable[QueryText]) -> list[str]:
    names = (field.partition("^")[0] for clause in clauses for field in clause.fields)
    return list(dict.fromkeys(name for name in names if name.strip("*.")))


def _texts(clause: _Clause) -> Iterator[tuple[QueryText, Any]]:
    """Inside `nested`, words that name no field are matched against the child's fields alone."""
    for one, options in _leaf(clause.kind, clause.spec):
        if clause.path and clause.kind not in _VECTOR_CLAUSES and not _named([one]):
            one = one._replace(fields=[f"{clause.path}.*"])
        yield one, options


def _leaf(kind: str, spec: dict[str, Any]) -> Iterator[tuple[QueryText, Any]]:
    """Yield each text of one clause, with the options that go with it."""
    if kind in _ONE_FIELD:
        for field, given in spec.items():
            text = given.get("query") if isinstance(given, dict) else given
            if isinstance(text, str):
                yield QueryText(text, [field]), given
    elif kind in _VECTOR_CLAUSES:
        # Only a semantic_text field holds text. The others hold what a model made of it.
        fields = [spec["field"]] if kind == "semantic" and type(spec.get("field")) is str else []
        for path, text in leaves({key: spec[key] for key in spec if key != "filter"}):
            if isinstance(text, str) and _TEXT_TO_EMBED.fullmatch(path):
                yield QueryText(text, fields), spec
    elif isinstance(spec.get("query"), str):
        yield from ((found, spec) for found in _over_fields(kind, spec))


def _over_fields(kind: str, spec: dict[str, Any]) -> Iterator[QueryText]:
    text, given = spec["query"], spec.get("fields") or spec.get("default_field")
    fields = [f for f in (given if isinstance(given, list) else [given]) if isinstance(f, str)]
    if kind in _MANY_FIELDS:
        yield QueryText(text, fields)
    elif kind in _TERMS:
        words: dict[str, list[str]] = {}
        for field, word in _terms(_TERMS[kind], text[:MAX_QUERY_CHARACTERS], ""):
            words.setdefault(field, []).append(word)
        for field, its_words in words.items():
            # In `saw brand:makita`, the word with a field of its own only narrows the search.
            if not field or words.get("", its_words) == its_words:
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
