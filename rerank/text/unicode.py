"""Unicode normalisation in linear time."""

import re
import unicodedata
from typing import Literal

# Normalising sorts each run of combining marks, in time quadratic in the run's length. A piece
# ends before a Latin or Han character, which never combines with what precedes it, if one is near.
_PIECE = re.compile(r"(?s).{1,200}[^\0-\u02ff\u4e00-\u9fff]{0,800}")
SURROGATE = re.compile("[\ud800-\udfff]")


def normalised(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    if len(text) <= 1000:
        return unicodedata.normalize(form, text)
    return _PIECE.sub(lambda piece: unicodedata.normalize(form, piece[0]), text)
