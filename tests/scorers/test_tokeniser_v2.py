"""Format 2's words: codes and Chinese words, whole and in parts."""

import numpy as np
import pytest

from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.tokeniser_v2 import WholesTokeniser
from tests.ranking.support import as_hits, filler
from tests.scorers.similar_codes import KINDS, share_right

_WORDS = ["保", "修", "期", "保修", "保修期", "水壶", "c++"]
_ONES = np.ones(len(_WORDS))
TOKENISER = WholesTokeniser(Lexicon.from_vectors(_WORDS, np.eye(len(_WORDS)), _ONES, {"壺": "壶"}))


def read(text):
    return [word.lower().replace(" ", "@") for word in TOKENISER.words(text)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("C, C++ and C#.", "c c@c++ and c@c#"),
        ("C/C++ (.NET)", "c c@c++ net@.net"),
        ("the end.Then f().next", "the end then f next"),
        ("1.2 or 12.", "1@1.2 2@1.2 or 12@12"),
        ("KX-1382-A", "kx@kx1382a 1382@kx1382a a@kx1382a"),
        ("kx1382a", "kx@kx1382a 1382@kx1382a a@kx1382a"),
        ("ＫＸ－１", "ｋｘ@kx1 １@kx1"),
        ("2024/01 2024-01", "2024@2024.01 01@2024.01 2024@2024.01 01@2024.01"),
        ("well-known 5%?", "well known 5@5 % ?"),
        ("水壺的保修期", "水@水壶 壺@水壶 的 保@保修期 修@保修期 期@保修期"),
        ("用.NET保修", "用 net@.net 保@保修 修@保修"),
    ],
)
def test_each_word_knows_its_whole(text, words):
    assert read(text) == words.split()
    parts = [word.split("@")[0] for word in read(text)]
    assert [text[start:end].lower() for start, end in TOKENISER.spans(text)] == parts


@pytest.mark.parametrize(
    ("query", "right", "near_misses"),
    [
        (
            "when does order 4412402 ship",
            "Order 4412402 ships in 2 days.",
            ["Order 4412428 ships in 7 days."],
        ),
        (
            "upgrade notes for version 1.2",
            "Upgrade notes for version 1.2",
            ["Upgrade notes for version 2.1", "Upgrade notes for version 1.2.1"],
        ),
        ("install the C++ SDK", "Install the C++ SDK", ["Install the C SDK", "Install the C# SDK"]),
        ("install the C SDK", "Install the C SDK", ["Install the C++ SDK", "Install the C# SDK"]),
        (
            "pack size of kx1382a",
            "KX-1382-A comes in packs of 6.",
            ["KX-1382-B comes in packs of 6."],
        ),
    ],
)
def test_a_near_miss_of_a_code_is_a_miss(reranker, query, right, near_misses):
    texts = [*near_misses, right]
    for hits in (texts, as_hits(texts, [1.0] * len(texts))):
        assert reranker.rank(query, hits)[0].text == right


@pytest.mark.parametrize("kind", KINDS)
def test_the_right_code_is_first_among_fifty(reranker, kind):
    assert share_right(reranker, kind, 24) >= 0.95


def test_a_code_stays_whole_in_a_huge_text(reranker):
    texts = [
        f"{filler(4000)} Notes for version {code} are here. {filler(300)}"
        for code in ("2.1", "1.2")
    ]
    assert reranker.rank("notes for version 1.2", texts)[0].index == 1
