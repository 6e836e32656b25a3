"""The cluster's nDCG@10 and the proxy's, for searches that match more than the words typed.

Needs a server with the usual analysers, such as OpenSearch. Exits 1 if the proxy is ever worse.
"""

import random
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import numpy as np
from elasticsearch.helpers import bulk

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.service._running import service
from benchmarks.sets import read_set
from rerank.indexer.elastic.client import connect
from rerank.settings import Settings

MOST_LOSS, LEAST_GAIN_KEPT = 0.005, 2 / 3
SHOP = "everyday goods and general household supplies"  # every document is in it
LONG_WORD = re.compile(r"\b[a-z]{5,}\b")


def misspelt(word: re.Match[str]) -> str:
    own, at = word[0], random.Random(word[0]).randrange(1, len(word[0]) - 1)
    return own[:at] + own[at + 1] + own[at] + own[at + 2 :]


def synonym(word: str) -> str:
    return f"zo{word[::-1]}"  # which only the cluster knows, as a shop's own slang


def queries(question: str) -> dict[str, Any]:
    def match(field: str, text: str, **options: str) -> dict[str, Any]:
        return {"match": {field: {"query": text, **options}}}

    text, clean = question.lower(), match("text", question)
    cut = re.sub(r"([a-z]{3})[a-z]+\W*$", r"\1", text)
    return {
        "clean": clean,
        "one typo": match("text", LONG_WORD.sub(misspelt, text, 1), fuzziness="AUTO"),
        "all long words misspelt": match("text", LONG_WORD.sub(misspelt, text), fuzziness="AUTO"),
        "prefix": {"match_bool_prefix": {"text.plain": cut}},
        "edge n-grams": match("text.edges", cut),
        "synonym": match("text.synonyms", LONG_WORD.sub(lambda word: synonym(word[0]), text, 1)),
        "second clause": {"bool": {"must": [clean, match("shop", SHOP)]}},
    }


@contextmanager
def analysed_index(settings: Settings, texts: list[str], questions: list[str]) -> Iterator[str]:
    def analyzer(*filters: str) -> dict[str, Any]:
        return {"tokenizer": "standard", "filter": ["lowercase", *filters]}

    words = {word for question in questions for word in LONG_WORD.findall(question.lower())}
    slang = {"type": "synonym", "synonyms": [f"{synonym(word)} => {word}" for word in words]}
    filters = {"edges": {"type": "edge_ngram", "min_gram": 2, "max_gram": 20}, "slang": slang}
    analyzers = {"edges": analyzer("edges"), "slang": analyzer("slang", "stop", "porter_stem")}
    english = {"type": "text", "analyzer": "english"}
    fields = {
        "plain": {"type": "text"},
        "edges": {"type": "text", "analyzer": "edges", "search_analyzer": "standard"},
        "synonyms": english | {"search_analyzer": "slang"},
    }
    client, name = connect(settings), f"rerank-benchmark-{uuid.uuid4().hex[:8]}"
    client.indices.create(
        index=name,
        settings={"analysis": {"filter": filters, "analyzer": analyzers}},
        mappings={"properties": {"text": english | {"fields": fields}}},
    )
    try:
        bulk(client, ({"text": text, "shop": SHOP} for text in texts), index=name, refresh=True)
        yield name
    finally:
        client.indices.delete(index=name)


def ndcg(reply: httpx.Response, grades: dict[str, Any]) -> float:
    shown = [grades.get(hit["_source"]["text"], 0) for hit in reply.json()["hits"]["hits"]]
    ideal = sorted(grades.values(), reverse=True)[:10]
    gained, best = (own @ (1 / np.log2(2 + np.arange(len(own)))) for own in (shown, ideal))
    return gained / best if best else 0


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "es", "opensearch", "against")
    parser.add_argument("--sets", nargs="+", default=["esci", "lotte", "stackfaq"])
    given, is_met = parser.parse_args(), True
    settings = Settings(es=given.es, opensearch=given.opensearch, es_timeout=300)
    flags = [f"--es={given.es}", "--timeout=25", *["--opensearch"] * given.opensearch]
    variables = {"PYTHONPATH": str(given.against)} if given.against else {}
    with service(flags, **variables) as running, httpx.Client(timeout=120) as client:
        for name in given.sets:
            groups = read_set(given.data, name, given.limit or 60)
            texts = list(dict.fromkeys(text for group in groups for text in group.texts))
            figures: dict[str, list[list[float]]] = {}
            with analysed_index(settings, texts, [group.query for group in groups]) as index:
                urls = [f"{url}/{index}/_search" for url in (given.es, running.url)]
                for group in groups:
                    grades = dict(zip(group.texts, group.labels or (), strict=True))
                    for kind, query in queries(group.query).items():
                        both = [client.post(url, json={"query": query}) for url in urls]
                        figures.setdefault(kind, []).append([ndcg(one, grades) for one in both])
            print_header([name, "cluster", "proxy", "gain"])
            gains = {}
            for kind, pairs in figures.items():
                theirs, ours = np.mean(pairs, axis=0).tolist()
                gains[kind] = ours - theirs
                print_row(kind, theirs, ours, f"{gains[kind]:+.3f}")
            is_met &= min(gains.values()) >= -MOST_LOSS
            is_met &= gains["one typo"] >= LEAST_GAIN_KEPT * gains["clean"]
    sys.exit(not is_met)
