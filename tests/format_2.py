"""Pairs whose scores depend on each rule of model format 2.

fixtures/scores-v2.json holds what its first release printed for `python -m tests.format_2`.
"""

import json

from rerank import Reranker
from tests import format_1

MODELS = ["model-v2", "model-v2-abcnn3"]
CASES = format_1.CASES | {
    "codes": ("kettle KX-1382-A", ["kx1382a", "KX-1382-B", "KX 1382 A", "ＫＸ－１３８２－Ａ"]),
    "versions": ("kettle 1.2", ["kettle 1.2", "kettle 2.1", "kettle 12", "1-2", "1.2.2", "v1.2"]),
    "marks": ("c++ .net", ["C++ .NET", "C# a.net", "c net", "(.net/c++)"]),
    "Chinese words": ("水壶", ["水壶", "壶水", "水水壺壶", "水 壶"]),
}


def relevances(model):
    reranker = Reranker(format_1.FIXTURES / model)
    return {name: reranker.relevance(query, texts) for name, (query, texts) in CASES.items()}


if __name__ == "__main__":
    print(json.dumps({name: relevances(name) for name in MODELS}, indent=1))
