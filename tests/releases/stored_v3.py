"""How release 3 (8138272) wrote fixtures/release-3: python stored_v3.py OUT ELASTICSEARCH_URL"""

import itertools
import json
import os
import random
import sys
from pathlib import Path

from elasticsearch import Elasticsearch

import rerank
from rerank import Reranker, Searcher

FILES = {
    "guide.md": "# Kettle\n\n## Descaling\n\nBoil vinegar in it.\n\n- Rinse it twice.\n- Dry it.\n",
    "parts/prices.html": "<h1>Prices</h1><table><tr><th>Part<th>Price<tr><td>KX-1382<td>9</table>",
}
RECORDS = [
    {"id": "007", "text": "Send it back. We refund you.", "shop": {"open": True, "floor": 2}},
    {"id": "warranty", "title": "保修期", "text": "水壺保修兩年。請保留發票。", "tags": ["a", "b"]},
]
SEARCHES = [
    ("rinsing vinegar", None),
    ("kx1382", None),
    ("发票", {"tags": "b"}),
    ("refund", {"shop.open": True}),
]
THINGS = ["kettle", "toaster", "piano", "bicycle", "mortgage", "passport", "violin", "tractor"]
WORDINGS = ["my {} is broken", "help with my broken {}", "the {} broke again", "broken {} help"]
HITS = [{"id": thing, "text": str(at), "views": 10**at} for at, thing in enumerate(THINGS)]
TEXTS = ["Boil vinegar in it.", "We refund you."]


class Indifferent:
    def score(self, query, texts):
        return [0.0] * len(texts)


def contents(**place):
    """All that can be seen of the index, whatever the models."""
    plain = Searcher(**place, reranker=Reranker("none"))
    facts = ("records", "candidates", "format", "analyser", "encoder", "revision", "dimension")
    nearest = Searcher(**place, reranker=Reranker(Indifferent())).ask("I want my money", top_n=20)
    return {
        "info": {key: plain.info()[key] for key in facts},
        "records": sorted(plain.export(), key=lambda record: record["id"]),
        "found": [plain.ask(words, filters=filters)[0].id for words, filters in SEARCHES],
        "nearest": max(nearest, key=lambda hit: hit.parts["vector"]).id,
    }


def profiled(profile):
    ranking = Reranker(Indifferent(), profile=profile).rank("my piano is broken", HITS)
    return {name: ranking[0].parts[name] for name in ("memory", "repeat", "field:views")}


def recording(client):
    """Note each document as it is sent, since the server keeps vectors out of `_source`."""
    sent, perform = {}, client.transport.perform_request

    def noted(method, target, **options):
        if "_bulk" in target:
            body = client.transport.serializers.dumps(options["body"], "application/x-ndjson")
            for action, document in itertools.pairwise(map(json.loads, body.splitlines())):
                if "index" in action:
                    sent[action["index"]["_id"]] = document
        return perform(method, target, **options)

    client.transport.perform_request = noted
    return sent


def write(out, client, name="release-3-faq"):
    os.environ["RERANK_HOME"] = str(out / "home")
    for file, text in FILES.items():
        (path := Path("handbook", file)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    expected, sent = {}, recording(client)
    for backend, place in (("embedded", {}), ("server", {"es": client})):
        Searcher(name, **place).add("handbook", vectors=True)
        Searcher(name, **place).add(RECORDS, split="sentences")
        expected[backend] = contents(index=name, **place)
    [(index, saved)] = client.indices.get(index=name).items()
    own = {"analysis": saved["settings"]["index"]["analysis"]}  # less the server's own
    saved |= {"index": index, "settings": own, "documents": sent}
    (out / "server-index.json").write_text(json.dumps(saved).replace(name, "faq"))
    Searcher(name, es=client).delete()
    Reranker(encoder=True).rank("refund", TEXTS)

    rows, draw = [], random.Random(0)
    for thing in THINGS:
        for wording in WORDINGS:
            hits = [hit | {"label": int(hit["id"] == thing), "bm25": draw.random()} for hit in HITS]
            rows.append(json.dumps({"query": wording.format(thing), "candidates": hits}))
    Path("judged.jsonl").write_text("\n".join(rows))
    assert rerank.tune("judged.jsonl", out / "profile.json", signals=["views"]).written
    expected["profile"] = profiled(out / "profile.json")
    (out / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False))


if __name__ == "__main__":
    write(Path(sys.argv[1]), Elasticsearch(sys.argv[2]))
