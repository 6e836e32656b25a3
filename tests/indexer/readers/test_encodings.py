"""Files of ordinary size, with no encoding named."""

import json

import opencc
import pytest

from rerank import InputError
from tests.indexer.readers.support import table
from tests.indexer.support import EXAMPLES


def answers(name):
    lines = (EXAMPLES / name).read_text(encoding="utf-8").splitlines()
    return [list(json.loads(line).values())[2] for line in lines] * 10


ENGLISH = [text.encode("ascii", "ignore").decode() for text in answers("faq.jsonl")]
CHINESE = answers("faq-zh.jsonl")
TEXTS = {
    "apostrophes": [f"It’s so. {text}" for text in ENGLISH],
    "one accent": [*ENGLISH, "Ask at the café."],
    "french": ["Où est la bibliothèque? Elle est à côté de l’église, près du marché."] * 50,
    "icelandic": ["Það þarf að afkalka ketilinn í hverjum mánuði með ediki og vatni."] * 50,
    "polish": ["Czajnik należy odkamieniać co miesiąc, używając octu i wody."] * 50,
    "simplified": list(map(opencc.OpenCC("t2s").convert, CHINESE)),
    "traditional": list(map(opencc.OpenCC("s2tw").convert, CHINESE)),
}


def saved(texts, encoding):
    return table([["id", "text"], *enumerate(texts)]).encode(encoding)


@pytest.mark.parametrize(
    ("name", "legacy"),
    [
        ("apostrophes", "cp1252"),  # every ’s is also a valid GBK character
        ("one accent", "cp1252"),
        ("french", "cp1252"),
        ("french", "mac-roman"),
        ("icelandic", "cp1252"),
        ("polish", "cp1250"),
        ("simplified", "gbk"),
        ("traditional", "big5"),
    ],
)
def test_a_text_is_read_in_unicode_and_in_its_legacy_encoding(load, name, legacy):
    expected = load("a.csv", saved(TEXTS[name], "utf-8"), encoding="utf-8").texts
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", legacy):
        assert load("a.csv", saved(TEXTS[name], encoding)).texts == expected, encoding


@pytest.mark.parametrize("start", ["BM25 is", "MZ is", "ID3 is", "OTTO is"])
@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "cp1252", "utf-16-le"])
def test_a_text_may_start_as_a_binary_format_does(load, start, encoding):
    others = ENGLISH if encoding == "ascii" else TEXTS["one accent"]
    texts = [f"{start} {number}. {text}" for number, text in enumerate(others)]
    assert load("a.txt", "\n\n".join(texts).encode(encoding)).texts == texts


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("保修期", "gbk"), ("保修期", "big5"), ("für", "mac-roman"), ("möglich", "mac-roman"),
        ("Гарантия", "cp1251"), ("başarısız", "cp1254"), ("pełni", "cp1250"), ("idővel", "cp1250"),
    ],
)  # fmt: skip
def test_a_foreign_word_in_english_is_refused_and_not_garbled(load, word, encoding):
    content = saved(texts := [*ENGLISH, f"It says {word} there."], encoding)
    with pytest.raises(InputError, match="--encoding"):
        load("a.csv", content)
    assert load("a.csv", content, encoding=encoding).texts[-1] == texts[-1]


def test_an_odd_name_does_not_get_a_long_western_text_refused(load):
    texts = [*TEXTS["apostrophes"], "Ask Guðmundur for the McÉ form."]
    assert load("a.csv", saved(texts, "cp1252")).texts[-1] == texts[-1]


def test_utf8_with_one_damaged_byte_is_refused_and_not_garbled(load):
    content = saved(TEXTS["one accent"], "utf-8").replace(b"\n7,", b"\n7,\xff")
    with pytest.raises(InputError, match="--encoding"):
        load("a.csv", content)


@pytest.mark.parametrize(
    ("text", "charset"),
    [("Śruby są w pudełku.", "iso-8859-2"), ("保証は二年です。", "euc-jp"), ("Чайник.", "koi8-r")],
)
def test_a_page_is_read_in_the_charset_that_it_declares(load, text, charset):
    assert load("a.html", f'<meta charset="{charset}"><p>{text}'.encode(charset)).texts == [text]


def test_a_real_bitmap_is_still_refused(load):
    with pytest.raises(InputError, match=r"not text.*--encoding"):
        load("picture", b"BM6\x03" + bytes(50) + bytes(range(256)) * 3)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_chinese_with_a_damaged_byte_is_refused_and_not_garbled(load, encoding):
    content = saved(TEXTS["simplified"], encoding).replace(b"\n7,", b"\n7,\xff")
    with pytest.raises(InputError, match="--encoding"):
        load("a.csv", content)

    named = load("a.csv", content, encoding=encoding)
    assert (len(named.texts), len(named.errors)) == (len(CHINESE) - 1, 1)


@pytest.mark.parametrize(("text", "encoding"), [("It’s 5°C", "cp1252"), ("Größe", "cp1252")])
def test_one_short_row_is_read_rightly_or_refused(load, text, encoding):
    content = f"id,text\n1,{text}\n".encode(encoding)
    try:
        assert load("a.csv", content).texts == [text]
    except InputError as error:
        assert "--encoding" in str(error)
    assert load("a.csv", content, encoding=encoding).texts == [text]
