"""What the search proxy adds to a search and a re-rank, and how it stands many clients.

Prints JSON, and exits 1 if it misses one of its aims. Needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
from elasticsearch import Elasticsearch

from benchmarks.command import parser_for
from benchmarks.service._running import FIELDS, Service, load, loaded_index, query_for, service
from rerank import Reranker
from rerank.evaluation.labels.judgements import beir_file
from rerank.indexer.elastic.client import connect
from rerank.indexer.readers import read_rows
from rerank.service.config import ServiceConfig
from rerank.settings import Settings

MOST_OVERHEAD = 0.2
MOST_FORWARDING = 0.5  # of a direct `get`
LEAST_KEPT = 0.75  # of the best rate, under overload
BUSY_CLIENTS = 6  # enough to keep a worker busy, and too few to overload it
FAIR_REASONS = ("overloaded", "timeout", "no-hits")
DOCUMENTS, TIMED_QUESTIONS, QUESTIONS_PER_TURN = 20_000, 200, 200
WARMING = 30_000  # searches, or the server's compiler is still at work during the first service
MOST_GROWTH = 0.05  # from the second quarter of the load to the last


def first_rows(folder: Path, name: str, most: int) -> list[dict[str, Any]]:
    return [row.data for row in itertools.islice(read_rows(beir_file(folder, name)), most)]


def pin(service_pids: list[int], available: set[int]) -> None:
    """Keep the load generator off the services' core."""
    own, *others = available

    def move(pid: int, cores: list[int]) -> None:
        cores = [own] if pid in service_pids else cores
        for thread in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)
            for child in (thread / "children").read_text().split():
                move(int(child), cores)

    move(os.getpid(), others)


def overhead(
    client: Elasticsearch, index: str, url: str, questions: list[str], model: str, depth: int
) -> dict[str, float]:
    """Time a backend that searches and re-ranks by itself against one that calls the proxy."""
    reranker, proxy = Reranker(model), Elasticsearch(url)

    def by_itself(question: str) -> dict[str, float]:
        started = time.perf_counter()
        reply = client.search(index=index, query=query_for(question), size=depth)
        searched = time.perf_counter()
        list(reranker.rank(question, reply, field=FIELDS, top_n=10))
        return {"search": searched - started, "rerank": time.perf_counter() - searched}

    def through_proxy(question: str) -> dict[str, float]:
        started = time.perf_counter()
        reply = proxy.search(index=index, query=query_for(question))
        seconds = time.perf_counter() - started
        if reply["hits"]["hits"] and reply.meta.headers["x-rerank"] != "reranked":
            sys.exit(f"The proxy did not re-rank {question!r}: {reply.meta.headers['x-rerank']}")
        return {"proxy": seconds}

    for _ in ("warm up", "measure"):
        rows = []
        for number, question in enumerate(questions):  # alternate, so neither has warmer caches
            first, second = (by_itself, through_proxy)[:: 1 if number % 2 else -1]
            rows.append(first(question) | second(question))
    means = {part: statistics.fmean(row[part] for row in rows) for part in rows[0]}
    return {
        "questions": len(rows),
        **{f"mean_{part}_ms": round(1000 * seconds, 2) for part, seconds in means.items()},
        "overhead": round(means["proxy"] / (means["search"] + means["rerank"]) - 1, 3),
    }


def forwarding(client: Elasticsearch, index: str, url: str) -> dict[str, float]:
    """Time a `get`, directly and through the proxy, in turns."""
    identifier = client.search(index=index, size=1)["hits"]["hits"][0]["_id"]
    ways = {"direct": client, "proxy": connect(Settings(es=url))}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1_000):
        for name, way in ways.items():
            began = time.perf_counter()
            way.get(index=index, id=identifier)
            seconds[name].append(time.perf_counter() - began)
    direct, proxy = (1000 * statistics.median(seconds[name]) for name in ways)
    return {"direct_ms": round(direct, 2), "added_ms": round(proxy - direct, 2)}


async def overload(
    index: str, url: str, questions: list[str], rate: float, seconds: float
) -> dict[str, Any]:
    """Send searches at a fixed rate, whether or not the earlier ones have been answered."""
    url, began = f"{url}/{index}/_search", time.perf_counter()

    async def search(question: str, due: float) -> tuple[str, float]:
        async with session.post(url, json={"query": query_for(question)}) as reply:
            await reply.read()
            return reply.headers.get("x-rerank", str(reply.status)), time.perf_counter() - due

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        tasks = []
        for number in range(int(rate * seconds)):
            due = began + number / rate
            await asyncio.sleep(due - time.perf_counter())
            tasks.append(asyncio.create_task(search(questions[number % len(questions)], due)))
        outcomes, latencies = zip(*await asyncio.gather(*tasks), strict=True)
    return {
        "offered_per_second": round(rate),
        "reranked_per_second": round(outcomes.count("reranked") / (time.perf_counter() - began), 1),
        "outcomes": Counter(outcomes),
        "slowest_ms": round(1000 * max(latencies)),
    }


def flooded(
    index: str, running: Service, questions: list[str], given: argparse.Namespace
) -> dict[str, Any]:
    """Find the best rate with a few clients and with a crowd, and then offer several times that."""
    crowd = load(index, running, questions, given.clients, given.seconds)
    # The crowd may itself overload a slow machine, and so understate what it can re-rank.
    few = load(index, running, questions, BUSY_CLIENTS, given.seconds / 2)
    rate = max(one["reranked_per_second"] for one in (few, crowd))
    offered = given.overload * rate
    flood = asyncio.run(overload(index, running.url, questions, offered, given.seconds / 2))
    kept = round(flood["reranked_per_second"] / rate, 2)
    return {"load": crowd, "overload": flood | {"best_rate": round(rate, 1), "share_kept": kept}}


def in_turns(
    index: str, services: list[Service], questions: list[str], seconds: float
) -> dict[str, float]:
    """Keep each service busy for a second at a time, so that both meet the same machine."""
    rounds = []
    for turn in range(round(seconds)):
        own = questions[turn * QUESTIONS_PER_TURN :] + questions
        loads = (load(index, one, own, BUSY_CLIENTS, 1) for one in services)
        rounds.append([one["reranked_per_second"] for one in loads])
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(our / their for our, their in rounds)
    return {"our_rate": round(ours), "its_rate": round(theirs), "ratio": round(ratio, 2)}


def main() -> None:
    parser = parser_for(__doc__, "data", "limit", "model", "es", "opensearch", "against")
    parser.add_argument("--depth", type=int, default=100)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--overload", type=float, default=4, help="times the best rate")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--pin", action="store_true", help="give the service the first core")
    given, cores = parser.parse_args(), os.sched_getaffinity(0)
    corpus = first_rows(given.data / "squad", "corpus", DOCUMENTS)
    questions = [row["text"] for row in first_rows(given.data / "squad", "queries", DOCUMENTS)]
    client = connect(Settings(es=given.es, opensearch=given.opensearch))
    flags = [f"--{name}={getattr(given, name)}" for name in ("es", "model", "depth", "workers")]
    flags += ["--opensearch"] * given.opensearch

    pinned: list[int] = []

    @contextmanager
    def warm_service(**variables: str) -> Iterator[Service]:
        with service(flags, **variables) as running:
            if given.pin:
                pinned.append(running.pid)
                pin(pinned, cores)
            load(index, running, questions, given.clients, given.seconds / 2)  # fills caches
            yield running

    with loaded_index(client, corpus) as index:
        sizes = itertools.cycle([given.depth] + [10] * 3)
        for question in itertools.islice(itertools.cycle(questions), given.limit or WARMING):
            client.search(index=index, query=query_for(question), size=next(sizes))
        with warm_service() as running:
            some = questions[: given.limit or TIMED_QUESTIONS]
            alone = overhead(client, index, running.url, some, given.model, given.depth)
            forwarded = forwarding(client, index, running.url)
            results = flooded(index, running, questions, given)
            if given.against:
                with warm_service(PYTHONPATH=str(given.against)) as theirs:
                    results["against"] = in_turns(
                        index, [running, theirs], questions, given.seconds
                    )
    crowd, flood = results["load"], results["overload"]
    answers = {"reranked", "429", *(f"skipped; reason={why}" for why in FAIR_REASONS)}
    _, early, _, late = crowd["megabytes_by_quarter"]
    checks = {
        "overhead": alone["overhead"] <= MOST_OVERHEAD,
        "no_errors": set(crowd["statuses"]) == {200},
        "level_memory": late <= early * (1 + MOST_GROWTH),
        "forwarding": forwarded["added_ms"] <= MOST_FORWARDING * forwarded["direct_ms"],
        "rate_kept": flood["share_kept"] >= LEAST_KEPT,
        "all_answered_in_time": answers >= set(flood["outcomes"])
        and flood["slowest_ms"] <= 2000 * ServiceConfig.timeout,
    }
    setup = {"documents": len(corpus), "depth": given.depth, "workers": given.workers}
    results = {"one_client": alone, "forwarded": forwarded} | results
    print(json.dumps(setup | results | {"checks": checks}, indent=2))
    sys.exit(not all(checks.values()))
