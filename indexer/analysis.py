"""What both backends search: a candidate's words, and its metadata as filter terms."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from rerank.fields import folded, leaves
from rerank.indexer import word_forms
from rerank.indexer.limits import MAX_QUERY_WORDS
from rerank.indexer.records import Origin, Record, StoredFields
from rerank.text.chinese import HAN, segment
from rerank.text.codes import CHAIN, whole_code
from rerank.text.markup import without_markup
from rerank.text.unicode import SURROGATE, normalised, without_lookalikes

# Han, kana and emoji count one by one, as they do in Elasticsearch's standard tokenizer.
_SINGLES = f"{HAN}\u3040-\u30ff\u00a9\u00ae\u2190-\u2bff\U0001f000-\U0001faff"
WORD = re.compile(rf"[{_SINGLES}]|[^\W_{_SINGLES}]{{1,255}}")
_LONGEST_TERM = 200
_HAN_CHARACTER = re.compile(f"[{HAN}]")
_SPACED_HAN = re.compile(f"(?<![{HAN}])[{HAN}](?:[ \u3000][{HAN}](?![{HAN}]))+")
_KANA = re.compile("[\u30a1-\u30fa\u30fc-\u30ff]+|[\u3041-\u309f]")  # as that tokenizer cuts them
# A joint beside a digit, a mark after a letter, or a dot that opens a word.
_SIGN_OF_A_CODE = re.compile(
    r"[-._/+#](?:(?<=[0-9][-._/])[A-Za-z0-9]|(?<=[A-Za-z][-._/])[0-9]|(?<=[A-Za-z]\+)\+"
    r"|(?<=[A-Za-z]#)(?!\w)|(?<![^\s(]\.)(?<=\.)[A-Za-z])"
)
_LONGEST_CODE = 64
_SPELT_WORD = re.compile(r"(?<![\w-])[a-z]{5,30}(?![\w-])")
_MOST_SPELT_WORDS = 8
# No user's filter can give a term that starts with a capital.
HAS_ORIGIN = "Origin"
ANY_DOCUMENT = "document=.*|[0-9a-f]{32}"  # the term of a `document`, which if long is a hash


def searchable(source: StoredFields, stamp: Mapping[str, Any]) -> str:
    """Title and text as one BM25 field, as in the first stage that the models were tuned on."""
    title, text, version = source["title"], source["text"], stamp["format"]
    if version > 1:
        title, text = without_markup(title), without_markup(text)
    whole = f"{title}\n{text}" if title else text
    return " ".join([with_terms(whole, version), *forms(whole, stamp)])


def forms(text: str, stamp: Mapping[str, Any]) -> list[str]:
    if stamp["format"] < 4:
        return []
    return word_forms.of_text(text if text.isascii() else without_lookalikes(text), stamp["stems"])


def searchable_query(query: str, stamp: Mapping[str, Any]) -> tuple[str, list[str]]:
    # Before the cut, since NFKC can turn one sign into several words.
    query, notices = first_words(normalised("NFKC", query), MAX_QUERY_WORDS)
    more = word_forms.of_query(query, stamp["stems"]) if stamp["format"] > 3 else []
    return with_terms(" ".join([query, *more]), stamp["format"]), notices


def ways_to_find(word: str, stamp: Mapping[str, Any]) -> list[str]:
    """A text has the word if it has all the terms of one of these."""
    ways = [with_terms(word, stamp["format"])]
    if stamp["format"] > 3:
        ways += word_forms.as_hyphenated([word] if word.isalpha() and word[3:] else [])
        ways.append(" ".join(word_forms.shared(word, stamp["stems"])))
    return list(filter(None, ways))


def with_terms(text: str, version: int = 2) -> str:
    """Return the text as the analyser of that format wants it, with its words between spaces."""
    text = word_forms.undotted(text) if version > 3 else text
    words = segment(as_read(text) if version > 2 else text)
    if version == 1:
        return words
    return " ".join([words if words.isascii() else _KANA.sub(r" \g<0> ", words), *codes(words)])


def as_read(text: str) -> str:
    """Add the words that a person sees, where a PDF or OCR put a space after every character."""
    if text.isascii():
        return text
    text = without_lookalikes(text)
    return "\n".join([text, *("".join(run.split()) for run in _SPACED_HAN.findall(text))])


def codes(text: str) -> list[str]:
    """Return one term for each code that an analyser would cut up, such as "KX-1382-A" or "C++"."""
    if not _SIGN_OF_A_CODE.search(text):
        return []
    tokens = filter(_SIGN_OF_A_CODE.search, text.split())
    wholes = (
        whole_code(chain) for token in tokens for chain in CHAIN.findall(token) if _is_code(chain)
    )
    return [whole if whole.isalnum() else word_forms.spelling(whole) for whole in wholes]


def _is_code(chain: str) -> bool:
    return len(chain) <= _LONGEST_CODE and _SIGN_OF_A_CODE.search(chain) is not None


def han_characters(text: str) -> str:
    return "" if text.isascii() else " ".join(dict.fromkeys(_HAN_CHARACTER.findall(text)))


def spelt_words(query: str) -> list[str]:
    """Return the words that may be misspelt. A code that is nearly right is another code."""
    return list(dict.fromkeys(_SPELT_WORD.findall(query.lower())))[:_MOST_SPELT_WORDS]


def edits_allowed(word: str) -> int:
    return 1 if len(word) < 8 else 2


def first_words(query: str, limit: int) -> tuple[str, list[str]]:
    """Cut a question to `limit` words, with a notice if any were lost."""
    query = SURROGATE.sub(" ", query)
    beyond = next(itertools.islice(WORD.finditer(query), limit, None), None)
    if beyond is None:
        return query, []
    return query[: beyond.start()], [f"BM25 used only the first {limit} words of the question."]


def filter_term(key: str, value: str) -> str:
    term = f"{folded(key)}={value}"
    if len(term) <= _LONGEST_TERM:
        return term
    # Engines refuse or drop very long terms.
    return hashlib.blake2b(term.encode(), digest_size=16).hexdigest()


def folder_prefixes(key: str, values: Sequence[str], stamp: Mapping[str, Any]) -> list[str]:
    """What a `document` term starts with in these folders. Earlier formats have no folder terms."""
    is_needed = key == "folder" and stamp["format"] < 4
    return [f"document={value}/" for value in values] if is_needed else []


def filter_value(value: object) -> str:
    """Spell a scalar as it is typed after `--filter key=`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def filter_terms(record: Record) -> list[str]:
    """Return the terms by which a filter, a sync or `read` finds a record."""
    terms = [filter_term(key, value) for key, value in filter_pairs(record)]
    if origin := record.origin:
        terms += [HAS_ORIGIN, source_term(origin.source)]
        terms += [passage_term(origin, origin.number)] if origin.kind == "passage" else []
    return terms


def filter_pairs(record: Record) -> list[tuple[str, str]]:
    """Each scalar in its metadata, with nested keys dotted, and each folder above its file."""
    found = leaves(record.metadata) if record.metadata else ()
    pairs = [(key, filter_value(value)) for key, value in found if value is not None]
    path = record.metadata.get("document") or (record.origin and unquote(record.origin.path))
    if isinstance(path, str) and "/" in path and "folder" not in record.metadata:
        pairs += [("folder", path[:at]) for at, sign in enumerate(path[:1000]) if sign == "/"]
    return pairs


def source_term(source: str) -> str:
    return f"Source={source}"


def passage_term(origin: Origin, number: int) -> str:
    return "Passage=" + filter_term(origin.source, f"{origin.path}/{number}")
