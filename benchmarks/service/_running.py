"""A running `rerank serve`, an index for it to search, and clients that keep it busy."""

import http.client
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from elasticsearch import Elasticsearch
from elasticsearch.helpers import bulk

FIELDS = ["title", "text"]


class Service(NamedTuple):
    url: str
    pid: int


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
def service(flags: list[str], **variables: str) -> Iterator[Service]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, "-P", "-m", "rerank", "serve", f"--port={port}", *flags]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            while process.poll() is None:
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health", timeout=60)
                    break
                except httpx.TransportError:
                    time.sleep(0.1)
            else:
                sys.exit("The service did not start.")
            yield Service(f"http://127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


def resident_megabytes(pid: int) -> float:
    """Of a process and its workers."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
    return own + sum(resident_megabytes(int(child)) for child in children)


def load(
    index: str, running: Service, questions: list[str], clients: int, seconds: float
) -> dict[str, Any]:
    started, address = time.perf_counter(), running.url.removeprefix("http://")

    def client(number: int) -> list[tuple[int, str, float]]:
        replies = []
        own = itertools.islice(itertools.cycle(questions), number, None, clients)
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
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
            memory.append(resident_megabytes(running.pid))
        statuses, outcomes, latencies = zip(*itertools.chain(*results), strict=True)
    elapsed = time.perf_counter() - started
    percentiles = statistics.quantiles(latencies, n=100)
    return {
        "clients": clients,
        "seconds": seconds,
        "requests_per_second": round(len(statuses) / elapsed, 1),
        "reranked_per_second": round(outcomes.count("reranked") / elapsed, 1),
        "statuses": Counter(statuses),
        "outcomes": Counter(outcomes),
        **{f"p{p}_ms": round(1000 * percentiles[p - 1]) for p in (50, 95, 99)},
        "megabytes_by_quarter": [round(max(memory[at : at + 10])) for at in range(0, 40, 10)],
    }
