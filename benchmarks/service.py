"""What the search proxy adds to a search and a re-rank, and how it stands many clients.

    python -m benchmarks.service DATA [--es URL [--opensearch]] [--against CHECKOUT]

DATA is a folder in BEIR's layout: corpus.jsonl and queries.jsonl, gzipped or not. Prints JSON,
and exits 1 if one of its checks fails. Needs Linux.
"""

import argparse
import asyncio
import http.client
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import aiohttp
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

from rerank import Reranker
from rerank.evaluation.labels.judgements import beir_file
from rerank.indexer.elastic.client import connect
from rerank.indexer.readers import read_rows
from rerank.service.config import ServiceConfig
from rerank.settings import Settings
from tests.servers import choice, node

FIELDS = ["title", "text"]
MOST_OVERHEAD = 0.25
MOST_FORWARDING = 0.5  # of a direct `get`
OVERLOAD, LEAST_KEPT = 4, 0.75  # at four times the load, this share of the rate must be kept
BUSY_CLIENTS = 6  # enough to keep a worker busy, and too few to overload it
FAIR_REASONS = ("overloaded", "timeout", "no-hits")
WARMING_SEARCHES = 30_000  # or the server's compiler is still at work during the first service
MOST_GROWTH = 0.05  # from the second quarter of the load to the last


def first_rows(folder: Path, name: str, most: int) -> list[dict[str, Any]]:
    return [row.data for row in itertools.islice(read_rows(beir_file(folder, name)), most)]


def query_for(question: str) -> dict[str, Any]:
    return {"multi_match": {"query": question, "fields": FIELDS}}


@contextmanager
def loaded_index(client: Elasticsearch, corpus: list[dict[str, Any]]) -> Iterator[str]:
    name = f"rerank-benchmark-{uuid.uuid4().hex[:8]}"
    properties = {field: {"type": "text", "analyzer": "english"} for field in FIELDS}
    client.indices.create(index=name, mappings={"properties": properties})
    try:
        sources = ({field: row.get(field, "") for field in FIELDS} for row in corpus)
        bulk(client, ({"_index": name, "_source": source} for source in sources))
        client.indices.refresh(index=name)
        yield name
    finally:
        client.indices.delete(index=name)


@contextmanager
def service(flags: list[str], **variables: str) -> Iterator[tuple[int, int]]:
    """Yield the port and the process id of `rerank serve`."""
    port = node.free_port()
    command = [sys.executable, "-P", "-m", "rerank", "serve", f"--port={port}", *flags]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            while True:
                try:
                    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                        connection.request("GET", "/health")
                        connection.getresponse()
                    break
                except OSError:
                    if process.poll() is not None:
                        sys.exit("The service did not start.")
                    time.sleep(0.1)
            yield port, process.pid
        finally:
            process.terminate()


def pin(service_pid: int, available: set[int]) -> None:
    """Keep the load generator, and a server that it started, off the service's core."""
    own, *others = available

    def move(pid: int, cores: list[int]) -> None:
        cores = [own] if pid == service_pid else cores
        for thread in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)
            for child in (thread / "children").read_text().split():
                move(int(child), cores)

    move(os.getpid(), others)


def overhead(
    client: Elasticsearch, index: str, port: int, questions: list[str], model: str, depth: int
) -> dict[str, float]:
    """Time a backend that searches and re-ranks by itself against one that calls the proxy."""
    reranker, proxy = Reranker(model), Elasticsearch(f"http://127.0.0.1:{port}")

    def by_itself(question: str) -> dict[str, float]:
        started = time.perf_counter()
        reply = client.search(index=index, query=query_for(question), size=depth)
        searched = time.perf_counter()
        reranker.rank(question, reply, field=FIELDS, top_n=10)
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


def forwarding(client: Elasticsearch, index: str, port: int) -> dict[str, float]:
    """Time a `get`, directly and through the proxy, in turns."""
    identifier = client.search(index=index, size=1)["hits"]["hits"][0]["_id"]
    ways = {"direct": client, "proxy": connect(Settings(es=f"http://127.0.0.1:{port}"))}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1_000):
        for name, way in ways.items():
            began = time.perf_counter()
            way.get(index=index, id=identifier)
            seconds[name].append(time.perf_counter() - began)
    direct, proxy = (1000 * statistics.median(seconds[name]) for name in ways)
    return {"direct_ms": round(direct, 2), "added_ms": round(proxy - direct, 2)}


async def overload(
    index: str, port: int, questions: list[str], rate: float, seconds: float
) -> dict[str, Any]:
    """Send searches at a fixed rate, whether or not the earlier ones have been answered."""
    url, began = f"http://127.0.0.1:{port}/{index}/_search", time.perf_counter()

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


def resident_megabytes(pid: int) -> float:
    """Of a process and its workers."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
    return own + sum(resident_megabytes(int(child)) for child in children)


def load(
    index: str, port: int, pid: int, questions: list[str], clients: int, seconds: float
) -> dict[str, Any]:
    started = time.perf_counter()

    def client(number: int) -> list[tuple[int, str, float]]:
        replies = []
        own = itertools.islice(itertools.cycle(questions), number, None, clients)
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while (sent := time.perf_counter()) < started + seconds:
                body = json.dumps({"query": query_for(next(own))})
                headers = {"Content-Type": "application/json"}
                connection.request("POST", f"/{index}/_search", body, headers)
                reply = connection.getresponse()
                reply.read()
                outcome = reply.getheader("x-rerank", "refused")
                replies.append((reply.status, outcome, time.perf_counter() - sent))
        return replies

    with ThreadPoolExecutor(clients) as pool:
        results, memory = pool.map(client, range(clients)), []
        for _ in range(40):
            time.sleep(seconds / 40)
            memory.append(resident_megabytes(pid))
        statuses, outcomes, latencies = zip(*itertools.chain(*results), strict=True)
    percentiles = statistics.quantiles(latencies, n=100)
    return {
        "clients": clients,
        "seconds": seconds,
        "requests_per_second": round(len(statuses) / (time.perf_counter() - started), 1),
        "statuses": Counter(statuses),
        "outcomes": Counter(outcomes),
        **{f"p{p}_ms": round(1000 * percentiles[p - 1]) for p in (50, 95, 99)},
        "megabytes_by_quarter": [round(max(memory[at : at + 10])) for at in range(0, 40, 10)],
    }


def flooded(
    index: str, port: int, pid: int, questions: list[str], given: argparse.Namespace
) -> dict[str, Any]:
    """Find the best rate with a few clients and with a crowd, and then offer several times that."""
    crowd = load(index, port, pid, questions, given.clients, given.seconds)
    # The crowd may itself overload a slow machine, and so understate what it can re-rank.
    few = load(index, port, pid, questions, BUSY_CLIENTS, given.seconds / 2)
    rate = max(one["outcomes"]["reranked"] / one["seconds"] for one in (few, crowd))
    flood = asyncio.run(overload(index, port, questions, OVERLOAD * rate, given.seconds / 2))
    kept = round(flood["reranked_per_second"] / rate, 2)
    return {"load": crowd, "overload": flood | {"best_rate": round(rate, 1), "share_kept": kept}}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--es", help="a server to use; by default the tests' one is started")
    parser.add_argument("--opensearch", action="store_true")
    parser.add_argument("--model", default="decatt")
    parser.add_argument("--depth", type=int, default=100)
    parser.add_argument("--documents", type=int, default=20_000)
    parser.add_argument("--questions", type=int, default=200, help="for the overhead")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--queue", type=int, default=ServiceConfig.queue)
    parser.add_argument("--pin", action="store_true", help="give the service one core to itself")
    parser.add_argument("--against", help="a built checkout, whose service gets the same load")
    return parser


def main() -> None:
    parser = _parser()
    given, cores = parser.parse_args(), os.sched_getaffinity(0)
    corpus = first_rows(given.data, "corpus", given.documents)
    questions = [row["text"] for row in first_rows(given.data, "queries", 20_000)]
    with ExitStack() as stack:
        if not given.es:
            kind = choice.chosen_kind() or parser.error(
                "give --es, or set RERANK_TEST_ELASTICSEARCH"
            )
            node.JIT_LEVEL = 4
            given.es = stack.enter_context(choice.started(kind)).url
            given.opensearch = kind == "opensearch"
        client = connect(Settings(es=given.es, opensearch=given.opensearch))
        index = stack.enter_context(loaded_index(client, corpus))
        passed_on = ("es", "model", "depth", "workers", "queue")
        flags = [f"--{name}={getattr(given, name)}" for name in passed_on]
        flags += ["--opensearch"] * given.opensearch
        sizes = itertools.cycle([given.depth] + [10] * (OVERLOAD - 1))
        for question in itertools.islice(itertools.cycle(questions), WARMING_SEARCHES):
            client.search(index=index, query=query_for(question), size=next(sizes))

        @contextmanager
        def warm_service(**variables: str) -> Iterator[tuple[int, int]]:
            with service(flags, **variables) as (port, pid):
                if given.pin:
                    pin(pid, cores)
                load(index, port, pid, questions, given.clients, given.seconds / 2)  # fills caches
                yield port, pid

        with warm_service() as (port, pid):
            some = questions[: given.questions]
            alone = overhead(client, index, port, some, given.model, given.depth)
            forwarded = forwarding(client, index, port)
            results = flooded(index, port, pid, questions, given)
        if given.against:
            with warm_service(PYTHONPATH=given.against) as (port, pid):
                results["against"] = flooded(index, port, pid, questions, given)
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


if __name__ == "__main__":
    main()
