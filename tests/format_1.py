"""Pairs whose scores depend on each rule of model format 1.

fixtures/scores-v1.json holds what release 1 (f74356a) printed for `python -m tests.format_1`.
"""

import json
from pathlib import Path

from rerank import Reranker

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = ["model-v1", "model-v1-abcnn3"]
_ANSWER = "the kettle boils in 2 minutes"


def _long(words, answer_at):
    """No two windows are alike, so a window that starts a word later scores differently."""
    filler = [("a", "toaster", "水", f"w{n % 97}", "do")[n * n % 11 % 5] for n in range(words)]
    return " ".join([*filler[:answer_at], _ANSWER, *filler[answer_at:]])


CASES = {
    "windows": (
        "when do kettles boil",
        [_long(314, 310), _long(315, 315), _long(700, 400), _long(1000, 20)],
    ),
    "chosen windows": ("when do kettles boil", [_long(2500, 2100), _long(3000, 1300)]),
    "a huge text": ("when do kettles boil", [_long(9000, 7000)]),
    "a long question": (_long(70, 61), [_ANSWER, "a toaster"]),
    "word pieces": ("kettles toasters", ["boils boiles", "kettleses minutes", "thes"]),
    "hashed words": (
        "the zzxqy kettle in кот",
        ["zzxqy", "qyxzz кот", "kettle" + "s" * 35, "ก 𠀀"],
    ),
    "stems": ("boiling kettled", ["boil kettle", "boiled kettles", "boiler"]),
    "case and width": ("THE Ｋｅｔｔｌｅ", ["the kettle", "ＴＨＥ KETTLE ２", "Straße"]),
    "accents": ("kéttle naïve", ["kettle naive", "ke\u0301ttle nai\u0308ve", "tóäster"]),
    "signs": ("kettle? 2% $2？", ["kettle? 2% $2", "kettle 2 2", "kettle？2％＄2", "a_b-c++ #.!"]),
    "digits": ("kettle 4471 1.2 KX-1382-A", ["kettle 4471", "4417 2.1 22", "1.2 kx-1382-a x2 ²"]),
    "Simplified": ("水壶", ["水壶", "水壺", "壶kettle水", "烤面包机"]),
    "Traditional": ("水壺多久？", ["水壶多久", "水壺", "烤麵包機"]),
    "no words": ("kettle", ["…", "- -"]),
}


def relevances(model):
    reranker = Reranker(model)
    return {name: reranker.relevance(query, texts) for name, (query, texts) in CASES.items()}


if __name__ == "__main__":
    print(json.dumps({name: relevances(FIXTURES / name) for name in MODELS}, indent=1))
