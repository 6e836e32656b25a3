"""One node of two is killed during a load and a stream of questions.

Each index has two shards with a replica, so the victim holds primaries. It is a data node: no
cluster of two outlives its only manager.
"""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rerank import Reranker, Searcher
from rerank.indexer.elastic.client import connect
from rerank.settings import Settings
from tests.servers.opensearch import cluster, installed_prefix

pytestmark = pytest.mark.slow
RECORDS = 10_000


def passages(count):
    return ({"id": f"p{n}", "text": f"part{n % 97} of kettle{n % 89} " * 20} for n in range(count))


def keep_asking(searcher, stop):
    """Return whether each answer was whole. The index does not change."""
    questions = [f"part{n}" for n in range(20)]
    expected = {question: len(searcher.ask(question, top_n=None)) for question in questions}
    asked = itertools.takewhile(lambda _: not stop.wait(0.02), itertools.cycle(questions))
    return [len(searcher.ask(question, top_n=None)) == expected[question] for question in asked]


def killing_halfway(victim, count):
    for number, passage in enumerate(passages(count)):
        if number == count // 2:
            threading.Timer(0.05, victim.kill).start()  # once the next batch is on its way
        yield passage


def test_no_record_and_no_question_is_lost():
    prefix = installed_prefix() or pytest.skip("set RERANK_TEST_OPENSEARCH")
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
            report = loaded.add(killing_halfway(victim, RECORDS))
        finally:
            stop.set()
        assert set(asking.result()) == {True}
        assert client.cluster.health()["number_of_nodes"] == 1
        assert report.stored == len({record["id"] for record in loaded.export()}) == RECORDS
