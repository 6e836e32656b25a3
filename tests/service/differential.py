"""Send generated searches directly and through the proxy. Only the order and the scores may differ.

A search is sent for each of its pages up to the depth, so that both ways show the same hits in all.
"""

import json
import re
from collections import Counter

from rerank.indexer.elastic.client import connect
from rerank.settings import Settings
from tests.service.harness import client_for, running
from tests.service.search_grammar import DOCUMENTS, MARKS, Grammar, marked_index

FAIR_OUTCOMES = {"reranked", "sort", "no-hits", "past-depth"}


class ByNumber:
    """Gives each document a score of its own, which has nothing to do with the cluster's."""

    def __init__(self):
        self.texts = set()

    def score(self, query, texts):
        self.texts.update(texts)
        return [worth(number_in(text)) for text in texts]


def number_in(text):
    return int(re.search(r"doc(\d+)", text)[1])


def worth(number):
    return number * 7 % (DOCUMENTS + 1) / 10 - 2


def has_templates(url):
    with client_for(url) as client:
        return client.post("/_render/template", json={"source": "{}"}).is_success


def differences(url, kind, count, seed=0):
    """Return each search that differs with how it does, and a count of the proxy's outcomes."""
    scorer, outcomes, found = ByNumber(), Counter(), []
    grammar = Grammar(seed, kind != "opensearch", has_templates(url))
    options = {"es": url, "opensearch": kind == "opensearch"}
    with (
        running(scorer, **options) as proxy,
        client_for(url) as direct,
        connect(Settings(**options)) as client,
        marked_index(client, grammar.has_vectors) as index,
    ):
        for case in (grammar.case() for _ in range(count)):
            scorer.texts.clear()
            theirs, _ = pages(direct, index, case, {})
            ours, said = pages(proxy, index, case, case.ours)
            outcomes.update(said)
            if fault := difference(case, theirs, ours, said, scorer.texts):
                found.append((case, fault))
    return found, outcomes


def pages(client, index, case, own):
    size, parameters = case.body["size"], case.parameters | own
    starts = range(0, case.ours["rerank_depth"] + (size < 6), size)  # at times one beyond the depth
    if case.way == "search_after":
        replies, after = [], {}
        for _ in starts:
            replies.append(
                client.post(f"/{index}/_search", params=parameters, json=case.body | after)
            )
            if not (hits := hits_of(replies[-1].json())):
                break
            after = {"search_after": hits[-1]["sort"]}
        return [reply.json() for reply in replies], outcomes_of(replies[:1])
    bodies = [case.body | {"from": start} for start in starts]
    if "template" in case.way:
        # One template for all, as a server compiles only so many a minute.
        source = "{{#toJson}}search{{/toJson}}"
        bodies = [{"source": source, "params": {"search": body}} for body in bodies]
    if "_msearch" not in case.way:
        replies = [client.post(f"/{index}/{case.way}", params=parameters, json=b) for b in bodies]
        return [reply.json() for reply in replies], outcomes_of(replies)
    lines = "".join(f"{json.dumps({'index': index})}\n{json.dumps(body)}\n" for body in bodies)
    headers = {"content-type": "application/x-ndjson"}
    reply = client.post(f"/{case.way}", params=parameters, content=lines, headers=headers)
    return reply.json().get("responses", [reply.json()]), outcomes_of([reply])


def outcomes_of(replies):
    said = (one for reply in replies for one in reply.headers.get("x-rerank", "").split(", "))
    return [one.removeprefix("skipped; reason=") for one in said]


def difference(case, theirs, ours, outcomes, texts):
    if (a := list(map(envelope, theirs))) != (b := list(map(envelope, ours))):
        return f"The replies differ: {a} and {b}"
    if "error" in theirs[0]:
        return None
    their_hits, our_hits = ([h for page in side for h in hits_of(page)] for side in (theirs, ours))
    a, b = (Counter(map(scoreless, hits)) for hits in (their_hits, our_hits))
    if a != b:
        return f"The hits differ: {list(a - b)[:1]} and {list(b - a)[:1]}"
    if unmatchable := {word for text in texts for word in text.split()} & MARKS - case.readable:
        return f"The model read {unmatchable}"
    if unfair := set(outcomes) - FAIR_OUTCOMES - {"search_pipeline" in case.body and "pipeline"}:
        return f"It was not re-ranked: {unfair}"
    if outcomes[0] == "reranked" and "filter_path" not in case.parameters:
        return wrong_order(case, their_hits, our_hits, set(map(number_in, texts)))
    return None


def wrong_order(case, theirs, ours, read):
    scores = [hit["_score"] for hit in ours]
    if scores != sorted(scores, reverse=True):
        return f"The scores rise: {scores}"
    given, shown = ([int(hit["_id"]) for hit in hits] for hits in (theirs, ours))
    depth = case.ours["rerank_depth"]
    if case.k_follows_size and "inner_hits" in case.body.get("collapse", {}):
        depth = min(depth, case.body["size"])  # as the manual's limits say
    # A hit that another clause found may have no child that matches.
    unread = set(given[:depth]) - read
    if unread and not case.readable & {"inreview", "inreply"}:
        return f"The model did not read {unread}"
    best = sorted(given[:depth], key=lambda number: -worth(number) if number in read else 9)
    if "rerank_weight" in case.ours and shown != best + given[depth:]:
        return f"The order is {shown} and not {best + given[depth:]}"
    return None


def hits_of(page):
    return page.get("hits", {}).get("hits", [])


def envelope(page):
    """All but the hits and the time. `filter_path` drops a section that it leaves empty."""
    section = {key: value for key, value in page.get("hits", {}).items() if key != "hits"}
    if "max_score" in section:
        section["max_score"] = section["max_score"] is None
    return {key: value for key, value in page.items() if key != "took"} | {"hits": section}


def scoreless(hit):
    own = {"_score": hit["_score"] is None} if "_score" in hit else {}
    own |= {"sort": hit["sort"][1:]} if "sort" in hit else {}
    own |= {"_explanation": in_order(hit["_explanation"])} if "_explanation" in hit else {}
    return json.dumps(hit | own, sort_keys=True)


def in_order(explanation):
    """The cluster itself lists a query's clauses in another order from one request to the next."""
    details = sorted(map(in_order, explanation.get("details", ())), key=str)
    return explanation | {"details": details}
