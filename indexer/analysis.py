"""What both backends search: a candidate's words, and its metadata as filter terms."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from typing import Any

from rerank.fields import folded, leaves
from rerank.indexer.limits import MAX_QUERY_WORDS
from rerank.indexer.records import StoredFields
from rerank.text.chinese import HAN, segment
from rerank.text.unicode import SURROGATE, normalised

# Han, kana and emoji count one by one, as they do in Elasticsearch's standard tokenizer.
_SINGLES = f"{HAN}\u3040-\u30ff\u00a9\u00ae\u2190-\u2bff\U0001f000-\U0001faff"
_WORD = re.compile(rf"[{_SINGLES}]|[^\W_{_SINGLES}]{{1,255}}")
_LONGEST_TERM = 200


def searchable(source: StoredFields) -> str:
    """Title and text as one BM25 field, as in the first stage that the models were tuned on."""
    title, text = source["title"], source["text"]
    return segment(f"{title}\n{text}" if title else text)


def searchable_query(query: str) -> tuple[str, list[str]]:
    # Before the cut, since NFKC can turn one sign into several words.
    query, notices = first_words(normalised("NFKC", query), MAX_QUERY_WORDS)
    return segment(query), notices


def first_words(query: str, limit: int) -> tuple[str, list[str]]:
    """Cut a question to `limit` words, with a notice if any were lost."""
    query = SURROGATE.sub(" ", query)
    beyond = next(itertools.islice(_WORD.finditer(query), limit, None), None)
    if beyond is None:
        return query, []
    return query[: beyond.start()], [f"BM25 used only the first {limit} words of the question."]


def filter_term(key: str, value: str) -> str:
    term = f"{folded(key)}={value}"
    if len(term) <= _LONGEST_TERM:
        return term
    # Engines refuse or drop very long terms.
    return hashlib.blake2b(term.encode(), digest_size=16).hexdigest()


def filter_value(value: object) -> str:
    """Spell a scalar as it is typed after `--filter key=`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def filter_terms(metadata: Mapping[str, Any]) -> list[str]:
    """Return a term for each scalar in metadata. Nested keys are dotted."""
    found = leaves(metadata)
    return [filter_term(key, filter_value(value)) for key, value in found if value is not None]
