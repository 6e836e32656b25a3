"""Unicode normalisation in linear time."""

import re
import unicodedata
from typing import Literal

# Normalising sorts each run of combining marks, in time quadratic in the run's length. A piece
# ends before a Latin or Han character, which never combines with what precedes it, if one is near.
_PIECE = re.compile(r"(?s).{1,200}[^\0-\u02ff\u4e00-\u9fff]{0,800}")
SURROGATE = re.compile("[\ud800-\udfff]")
INVISIBLE = "\u00ad\u2060\ufeff"  # a soft hyphen, and the two word joiners
_LOOKALIKE = re.compile(f"[{INVISIBLE}\u2e81-\u2ef3\u2f00-\u2fd5\ufb00-\ufb06]")
# Unicode's Equivalent_Unified_Ideograph from U+2E81 on. NFKC knows only the Kangxi radicals.
_IDEOGRAPHS = (
    "厂乛乚乙亻冂𠘨刀刂卜㔾小小兀尣尢𡯂巳幺彑彐忄心扌攵\u2e9a旡日月歺母民氵氺灬爫爫丬牛犭"
    "王𤴔目示礻𥫗糹纟罓罒㓁冗𦉫羊𦍌𦍋耂肀聿肉𦥑艹艹艹虎衤覀西见角𧢲讠贝𧾷车辶辶辶邑钅"
    "長镸长门𨸏阝雨青韦页风飞食𩙿飠饣𩠐马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟"
)
_RADICALS = {chr(code): ideograph for code, ideograph in enumerate(_IDEOGRAPHS, 0x2E81)}


def normalised(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    if len(text) <= 1000:
        return unicodedata.normalize(form, text)
    return _PIECE.sub(lambda piece: unicodedata.normalize(form, piece[0]), text)


def without_lookalikes(text: str) -> str:
    """Write radicals and ligatures as what they look like, and drop what cannot be seen.

    PDF files and web pages are full of them. Index format 3 depends on this.
    """
    return _LOOKALIKE.sub(_plain, text)


def _plain(found: re.Match[str]) -> str:
    return "" if found[0] in INVISIBLE else _RADICALS.get(found[0]) or normalised("NFKC", found[0])
