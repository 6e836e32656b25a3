"""The stored format that both backends share: searchable words, filter terms and their version."""

import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rerank.errors import BackendError
from rerank.indexer.limits import MAX_QUERY_WORDS
from rerank.indexer.names import folded
from rerank.indexer.records import Source
from rerank.text.chinese import HAN, segment
from rerank.text.unicode import SURROGATE, normalised

FORMAT = 1
# jieba's search mode on Simplified Han runs; for all else lower case, accents folded, English
# stop words and English stems. Any change to what a text's terms are needs a new name.
ANALYSER = "english-jieba-1"

# Han, kana and emoji count one by one, as they do in Elasticsearch's standard tokenizer.
_SINGLES = f"{HAN}\u3040-\u30ff\u00a9\u00ae\u2190-\u2bff\U0001f000-\U0001faff"
_WORD = re.compile(rf"[{_SINGLES}]|[^\W_{_SINGLES}]{{1,255}}")
_LONGEST_TERM = 200


def check_format(name: str, stamp: Mapping[str, Any]) -> None:
    found = stamp.get("format"), stamp.get("analyser")
    if found != (FORMAT, ANALYSER):
        raise BackendError(
            f"The index {name!r} has format {found[0]} and analyser {found[1]!r}; this rerank "
            f"reads format {FORMAT} and {ANALYSER!r}. Upgrade rerank, or use another index name."
        )


def searchable(source: Source) -> str:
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


def filter_terms(value: Any, key: str = "") -> Iterator[str]:
    """Yield a term for each scalar in metadata. Nested keys are dotted."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from filter_terms(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for inner in value:
            yield from filter_terms(inner, key)
    elif value is not None:
        yield filter_term(key, filter_value(value))
