"""Where a record or a hit keeps its id and its text: the usual names, and dotted paths."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rerank.text.unicode import normalised

# Each list has its most certain name first.
ID_NAMES = ("_id", "id", "doc_id", "docid", "docno", "document_id", "编号", "編號")
QUESTION_NAMES = ("question", "questions", "问题", "問題")
TITLE_NAMES = (*QUESTION_NAMES, "title", "标题", "標題", "subject")
TEXT_NAMES = (
    "text", "answer", "answers", "content", "contents", "body", "passage", "page_content",
    "答案", "回答", "内容", "內容", "正文",
)  # fmt: skip
# The names below are `squeezed`. These two count in a file whose rows have none of those above.
PRODUCT_NAMES = (
    "name", "productname", "producttitle", "itemname", "posttitle", "headline", "titel", "nom",
    "nombre", "商品名称", "产品名称", "名称",
)  # fmt: skip
DESCRIPTION_NAMES = (
    "shortdescription", "summary", "description", "bodyhtml", "descriptionhtml", "longdescription",
    "productdescription", "itemdescription", "postcontent", "articlebody", "beschreibung",
    "descripción", "商品描述", "产品描述", "描述",
)  # fmt: skip
# The page that a person opens. A help centre's `url` is often its API's.
LINK_NAMES = (
    "htmlurl", "publicurl", "weburl", "permalink", "canonicalurl", "producturl", "url", "link",
)  # fmt: skip
_DETAIL = re.compile(r"(?:variant|seller)?sku|mpn|brand|vendor|colou?r|size|option\d?value\d?")
# A hit's text is all of these that it has, joined in this order. Adding a name would change the
# text of hits that are read today, so the names above count only for a hit with no more than a
# title here.
JOINED_TITLE_NAMES = ("title", "question")
JOINED_TEXT_NAMES = ("text", "answer", "content", "body")
JOINED_NAMES = (*JOINED_TITLE_NAMES, *JOINED_TEXT_NAMES)
_HIT_TITLES, _HIT_TEXTS = (*TITLE_NAMES, "name"), (*TEXT_NAMES, "description")
USUAL_NAMES = tuple(dict.fromkeys((*JOINED_NAMES, *_HIT_TEXTS, *_HIT_TITLES)))

BOOST = re.compile(r"\^([0-9]+(?:\.[0-9]+)?)$")  # after a field's name, as in "name^3"

_DEEPEST = 64  # ends the walk of a list that contains itself
_GAPS = re.compile(r"[\s-]+")


@functools.lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Make `Doc ID`, `doc-id` and `doc_id` the same name."""
    return _GAPS.sub("_", normalised("NFKC", name).strip().casefold())


@functools.lru_cache(maxsize=4096)
def squeezed(name: str) -> str:
    """Make `Body (HTML)`, `body_html` and `bodyHtml` the same name."""
    return "".join(filter(str.isalnum, folded(name)))


def is_detail(key: str) -> bool:
    """Whether shoppers search by this column of a catalogue, as well as by its words."""
    return _DETAIL.fullmatch(squeezed(key)) is not None


def link_of(metadata: Mapping[str, Any]) -> str:
    links = {squeezed(key): value for key, value in metadata.items() if isinstance(value, str)}
    return next(filter(None, map(links.get, LINK_NAMES)), "")


def key_named(keys: Sequence[str], names: Iterable[str]) -> str | None:
    """Return the key that is the first of these names, however it is spelled."""
    by_name = {folded(key): key for key in reversed(keys)}
    return next(
        (name if name in keys else by_name[name] for name in names if name in by_name), None
    )


def usual_paths(filled: Sequence[str]) -> Sequence[str]:
    """Given the keys under which a hit has text, return those to read when none was named."""
    text = key_named(filled, _HIT_TEXTS)
    if not text or any(name in filled for name in JOINED_TEXT_NAMES):
        return JOINED_NAMES
    titles = [name for name in JOINED_TITLE_NAMES if name in filled]
    return [*(titles or filter(None, [key_named(filled, _HIT_TITLES)])), text]


def without_boosts(fields: Iterable[str]) -> list[str]:
    return [BOOST.sub("", field) for field in fields]


def values_at(value: Any, path: str, depth: int = 0) -> list[Any]:
    """Follow a dotted path into objects, and into each item of a list. A key may hold a dot."""
    if depth > _DEEPEST:
        return []
    if isinstance(value, dict | Mapping):
        if path in value:
            return [value[path]]
        steps = ((path[:at], path[at + 1 :]) for at, mark in enumerate(path) if mark == ".")
        inner = [(value[key], rest) for key, rest in steps if key in value]
    else:
        inner = [(item, path) for item in value] if isinstance(value, list | tuple) else []
    return [found for item, rest in inner for found in values_at(item, rest, depth + 1)]


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each value that is neither an object nor a list, with its dotted path."""
    if isinstance(value, str) or not isinstance(value, dict | list | tuple | Mapping):
        yield path, value
    elif depth <= _DEEPEST and isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, path, depth + 1)
    elif depth <= _DEEPEST and isinstance(value, dict | Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else str(key), depth + 1)


def listed(names: Sequence[str], limit: int = 20) -> str:
    """Name the first few fields, for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(names[:limit]) or "none") + more
