"""Whether a reload under load fails a request, and what a 500 MB reply does to the memory.

    python -m benchmarks.operations [--es URL [--opensearch]]

The large reply comes from a stand-in for the cluster, which would need gigabytes to write it.
Prints JSON, and exits 1 if a request failed or the memory grew. Needs Linux.
"""

import argparse
import http.client
import json
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from socket import socket
from typing import Any

from benchmarks.passages import passages, questions
from benchmarks.service import load, loaded_index, resident_megabytes, service
from rerank.indexer.elastic.client import connect
from rerank.settings import Settings
from tests.servers import choice
from tests.servers.proxy import header_proxy
from tests.service.harness import client_for, metrics

MODELS = ("abcnn3", "./absent", "decatt", "abcnn3")
WORKERS, CLIENTS, SECONDS_BETWEEN = 2, 16, 8
MEGABYTES, MOST_GROWTH = 500, 10


def reloads(url: str, is_opensearch: bool) -> dict[str, Any]:
    client = connect(Settings(es=url, opensearch=is_opensearch))
    flags = [f"--es={url}", f"--workers={WORKERS}"] + ["--opensearch"] * is_opensearch
    with (
        tempfile.NamedTemporaryFile(suffix=".toml") as settings,
        loaded_index(client, list(passages(2_000))) as index,
        service(flags, RERANK_CONFIG=settings.name) as (port, pid),
        client_for(f"http://127.0.0.1:{port}") as own,
        ThreadPoolExecutor() as pool,
    ):
        seconds = SECONDS_BETWEEN * (len(MODELS) + 1)
        crowd = pool.submit(load, index, port, pid, list(questions(200)), CLIENTS, seconds)
        for model in MODELS:
            time.sleep(SECONDS_BETWEEN)
            Path(settings.name).write_text(f'model = "{model}"')
            os.kill(pid, signal.SIGHUP)
        result, values = crowd.result(), metrics(own)
    counted = {key[1]: count for key, count in values.items() if key[0] == "rerank_reloads_total"}
    return result | {"reloads": counted}


def large_reply() -> dict[str, float]:
    def answer(connection: socket, _: object) -> None:
        connection.recv(2**16)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (MEGABYTES * 10**6))
        for _ in range(MEGABYTES):
            connection.sendall(b" " * 10**6)

    with header_proxy("") as cluster, service([f"--es={cluster.url}"]) as (port, pid):
        cluster.finish_request = answer
        memory, received = [resident_megabytes(pid)], 0
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/shop/_mget")
            reply = connection.getresponse()
            while chunk := reply.read(10**6):
                received += len(chunk)
                memory.append(resident_megabytes(pid))
                time.sleep(0.01)  # slower than the cluster, so that the service has to hold it back
    figures = {"received": received / 1e6, "before": memory[0], "most": max(memory)}
    return {f"{name}_mb": round(value, 1) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--es", help="a server to use; by default the tests' one is started")
    parser.add_argument("--opensearch", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        if not given.es:
            kind = choice.chosen_kind() or parser.error("give --es, or run tests/run first")
            given.es = stack.enter_context(choice.started(kind)).url
            given.opensearch = kind == "opensearch"
        reloaded = reloads(given.es, given.opensearch)
    large = large_reply()
    checks = {
        "no_errors": set(reloaded["statuses"]) == {200},
        "reloaded": reloaded["reloads"] == {"ok": WORKERS * (len(MODELS) - 1), "failed": WORKERS},
        "whole_reply": large["received_mb"] == MEGABYTES,
        "level_memory": large["most_mb"] - large["before_mb"] < MOST_GROWTH,
    }
    print(json.dumps({"reload": reloaded, "large_reply": large, "checks": checks}, indent=2))
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
