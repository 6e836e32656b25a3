"""Kill one node of two during a load and a stream of questions, and count what is lost.

    python -m benchmarks.failover

It starts two OpenSearch nodes (RERANK_TEST_OPENSEARCH names the prefix). Each index has two
shards with a replica, so the victim holds primaries. It is a data node: no cluster of two
outlives its only manager. Exits with 1 if a record or a question was lost.
"""

import argparse
import itertools
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.passages import passages, questions
from rerank import BackendError, Reranker, Searcher
from rerank.indexer.elastic.client import connect
from rerank.settings import Settings
from tests.servers.node import Node
from tests.servers.opensearch import cluster, installed_prefix


def keep_asking(searcher: Searcher, stop: threading.Event) -> tuple[list[float], list[str]]:
    """Return each question's seconds, and what went wrong. The index does not change."""
    expected = {question: len(searcher.ask(question, top_n=None)) for question in questions(20)}
    seconds, failures = [], []
    for question in itertools.cycle(expected):
        if stop.wait(0.02):
            break
        start = time.perf_counter()
        try:
            if len(searcher.ask(question, top_n=None)) != expected[question]:
                failures.append(f"an incomplete answer to {question!r}")
        except BackendError as error:
            failures.append(str(error))
        seconds.append(time.perf_counter() - start)
    return seconds, failures


def killing_halfway(victim: Node, count: int) -> Iterator[dict[str, str]]:
    for number, passage in enumerate(passages(count)):
        if number == count // 2:
            threading.Timer(0.05, victim.kill).start()  # once the next batch is on its way
        yield passage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=20_000)
    count = parser.parse_args().records
    prefix = installed_prefix() or sys.exit("Set RERANK_TEST_OPENSEARCH to OpenSearch's prefix.")

    with cluster(prefix, size=2) as (survivor, victim), ThreadPoolExecutor() as pool:
        urls = f"{victim.url},{survivor.url}"
        client = connect(Settings(es=urls, opensearch=True))
        template = {"settings": {"number_of_shards": 2, "number_of_replicas": 1}}
        client.indices.put_index_template(name="two", index_patterns=["faq-*"], template=template)
        asked, loaded = (
            Searcher(name, es=urls, reranker=Reranker("none"))
            for name in ("faq-asked", "faq-loaded")
        )
        asked.add(passages(2_000))
        loaded.add(passages(1))
        survivor.wait(nodes=2, status="green")

        stop = threading.Event()
        asking = pool.submit(keep_asking, asked, stop)
        try:
            report = loaded.add(killing_halfway(victim, count))
        finally:
            stop.set()
        seconds, failures = asking.result()
        nodes = client.cluster.health()["number_of_nodes"]
        found = len({record["id"] for record in loaded.export()})

    print(f"nodes left: {nodes} of 2")
    print(f"records: {count:,} sent, {report.stored:,} acknowledged, {found:,} read back")
    print(
        f"questions: {len(seconds):,} asked, {len(failures)} failed, slowest {max(seconds):.2f} s"
    )
    print(*failures[:5], sep="\n")
    sys.exit(bool(failures) or found != count or nodes != 1)


if __name__ == "__main__":
    main()
