"""What shops, help centres and spreadsheets export beside their records: drafts, variants, sums."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rerank.fields import (
    DESCRIPTION_NAMES,
    LINK_NAMES,
    PRODUCT_NAMES,
    TEXT_NAMES,
    TITLE_NAMES,
    is_detail,
    squeezed,
)
from rerank.indexer.readers.rows import InputFile, Row

_YES, _NO = {"true", "yes", "1"}, {"false", "no", "0", "-1"}
_UNPUBLISHED = {"draft", "unpublished", "notpublished", "trash"}
# By name, the values that keep a page or a product from the public.
_DRAFT_MARKS = {
    "draft": _YES, "isdraft": _YES, "published": _NO, "ispublished": _NO,
    "publishedononlinestore": _NO, "status": _UNPUBLISHED, "state": _UNPUBLISHED,
    "poststatus": _UNPUBLISHED, "publishstatus": _UNPUBLISHED, "workflowstate": _UNPUBLISHED,
}  # fmt: skip
_MARK_NAMES = frozenset(_DRAFT_MARKS)
_GROUP_NAMES = frozenset(("handle", "urlhandle", "handleid", "productid", "itemgroupid"))
_WORDING = frozenset((*TITLE_NAMES, *TEXT_NAMES, *PRODUCT_NAMES, *DESCRIPTION_NAMES))
# What a variant takes from its product, unlike a price or a bar code.
_SHARED = _WORDING | {*_DRAFT_MARKS, *LINK_NAMES, "vendor", "brand", "type", "tags"}
_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:total[se]?|sum|summe|gesamt|totaal|итого|[合总總小][计計])\W*", re.I
)
_AMOUNT = re.compile(r"\W{0,3}\d[\d.,'’\s]*+(?P<unit>.*)")


def is_draft(fields: Mapping[str, Any]) -> bool:
    marks = _keys_among(tuple(fields), _MARK_NAMES)
    return any(str(fields[key]).lower() in _DRAFT_MARKS[squeezed(key)] for key in marks)


def published(rows: Iterable[Row], file: InputFile) -> Iterator[Row]:
    """Leave out drafts, and give a variant's row what only its product's first row says."""
    product: dict[str, Any] = {}
    for row in rows:
        data, keys = row.data, tuple(row.data)
        for group in _keys_among(keys, _GROUP_NAMES)[:1]:
            if any(data[key] for key in _keys_among(keys, _WORDING)):
                product = data
            # A row with no SKU or option only adds a picture.
            elif data[group] in ("", product.get(group)) and any(
                data[key] for key in filter(is_detail, keys)
            ):
                for key in _keys_among(keys, _SHARED):
                    data[key] = data[key] or product.get(key, "")
        if not (is_draft(data) and file.leaves_out(row.where, "draft")):
            yield row


def is_total(cells: Sequence[str], above: Sequence[str]) -> bool:
    """It says so, has only amounts, and lacks an id or a text that the row above it has."""
    start = next(at for at, cell in enumerate(cells) if cell)
    if not _TOTAL.fullmatch(cells[start]):
        return False
    amounts = [_AMOUNT.fullmatch(cell) for cell in cells[start + 1 :] if cell]
    if not all(amounts) or (amounts and all(one and one["unit"].isalpha() for one in amounts)):
        return False
    pairs = itertools.zip_longest(above, [*cells[:start], None, *cells[start + 1 :]], fillvalue="")
    return any(old and new is not None and not (new and _AMOUNT.match(old)) for old, new in pairs)


@functools.lru_cache(maxsize=1024)
def _keys_among(keys: tuple[str, ...], names: frozenset[str]) -> list[str]:
    return [key for key in keys if squeezed(key) in names]
