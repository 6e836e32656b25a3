"""Loading speed and memory beside the bare libraries, and `ask` latency, by corpus size.

    python -m benchmarks.indexing --sizes 100000 1000000

Each load runs in a new process, from the same JSON Lines file until its records are searchable.
The time leaves out imports. The bare loads store and stem the text, and neither check rows nor
update by id. The server is --es, or an OpenSearch that this script starts.

The peak resident size counts the index files that a merge has mapped, which the system can take
back at any time. The anonymous peak leaves them out; it is sampled, and only on Linux.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rerank.settings import Settings, load_settings

_QUESTIONS = 200
Load = Callable[[], object]


def _lines(file: Path) -> Iterator[dict[str, str]]:
    with file.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def ours(file: Path, settings: Settings) -> Load:
    import rerank.indexer.loading
    import rerank.indexer.readers

    searcher = rerank.Searcher(settings)
    return lambda: searcher.add(file)


def bare_tantivy(file: Path, settings: Settings) -> Load:
    import tantivy

    def load() -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
        schema.add_text_field("text", stored=True, tokenizer_name="en_stem", index_option="freq")
        with tempfile.TemporaryDirectory(dir=settings.home) as folder:
            writer = tantivy.Index(schema.build(), folder).writer()
            for row in _lines(file):
                writer.add_document(tantivy.Document(**row))
            writer.commit()
            writer.wait_merging_threads()

    return load


def bare_bulk(file: Path, settings: Settings) -> Load:
    from elasticsearch.helpers import bulk

    from rerank.indexer.elastic.client import connect

    client, index = connect(settings), f"{settings.index}-bare"

    def load() -> None:
        text = {"type": "text", "analyzer": "english"}
        client.indices.create(index=index, mappings={"properties": {"text": text}})
        bulk(client, ({"_id": row.pop("id"), **row} for row in _lines(file)), index=index)
        client.indices.refresh(index=index)

    return load


def _measure(prepare: Callable[[Path, Settings], Load], *arguments: Any) -> dict[str, float]:
    load = prepare(*arguments)
    wall, cpu = time.perf_counter(), time.process_time()
    load()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": wall, "cpu": cpu, "mb": peak / (1e6 if sys.platform == "darwin" else 1e3)}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def watched(*arguments: Any) -> dict[str, float]:
    """`_measure` in a new process, with its anonymous memory read from outside."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        load = pool.submit(_measure, *arguments)
        samples = []
        while wait([load], timeout=0.02).not_done and status.exists():
            samples += re.findall(r"RssAnon:\s+(\d+)", status.read_text())
        return load.result() | {"anonymous": max(map(int, samples), default=float("nan")) / 1e3}


def _write_corpus(file: Path, size: int) -> None:
    from benchmarks.passages import write_passages

    write_passages(file, size)


def _ask_and_delete(settings: Settings, size: int) -> tuple[float, float]:
    """Return the median and the 99th percentile of a whole `ask`, in milliseconds."""
    from benchmarks.passages import questions
    from rerank import Searcher

    searcher = Searcher(settings)
    assert searcher.info()["records"] == size
    times = []
    for question in questions(_QUESTIONS + 20):
        start = time.perf_counter()
        searcher.ask(question)
        times.append(1000 * (time.perf_counter() - start))
    searcher.delete()
    percentiles = statistics.quantiles(times[-_QUESTIONS:], n=100)
    return percentiles[49], percentiles[98]


def _compare(file: Path, size: int, settings: Settings) -> str:
    on_server = settings.uses_elasticsearch
    bare = watched(bare_bulk if on_server else bare_tantivy, file, settings)
    if on_server:
        from rerank.indexer.elastic.client import connect

        connect(settings).indices.delete(index=f"{settings.index}-bare")
    own = watched(ours, file, settings)
    median, slow = in_new_process(_ask_and_delete, settings, size)
    return (
        f"| {'server' if on_server else 'embedded'} | {size:,} | {size / own['seconds']:,.0f} "
        f"| {size / bare['seconds']:,.0f} | {bare['seconds'] / own['seconds']:.0%} "
        f"| {own['cpu']:.1f} / {bare['cpu']:.1f} | {own['mb']:.0f} | {own['anonymous']:.0f} "
        f"| {median:.1f} | {slow:.1f} |"
    )


def _server(url: str | None, stack: ExitStack) -> dict[str, Any]:
    if url:
        return {"es": url}
    from tests.servers import node
    from tests.servers.opensearch import cluster, installed_prefix

    node.JIT_LEVEL = 4
    prefix = installed_prefix() or sys.exit("Give --es, or set RERANK_TEST_OPENSEARCH.")
    [server] = stack.enter_context(cluster(prefix, heap="1g"))
    return {"es": server.url, "opensearch": True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--only", choices=["embedded", "server"])
    parser.add_argument("--es", metavar="URL")
    parser.add_argument("--model", default="decatt")
    arguments = parser.parse_args()

    print("| index | passages | ours a second | bare a second | share of bare | CPU s, ours / bare "
          "| peak MB | anonymous MB | ask p50 ms | ask p99 ms |\n" + "|---" * 10 + "|")  # fmt: skip
    with tempfile.TemporaryDirectory(prefix="rerank-indexing-") as home, ExitStack() as stack:
        common = {
            "home": home,
            "index": f"rerank-benchmark-{os.getpid()}",
            "model": arguments.model,
        }
        files = {size: Path(home, f"{size}.jsonl") for size in arguments.sizes}
        for size, file in files.items():
            in_new_process(_write_corpus, file, size)
        if arguments.only != "server":
            for size, file in files.items():
                print(_compare(file, size, load_settings(**common, es="")), flush=True)
        if arguments.only != "embedded":
            settings = load_settings(**common, **_server(arguments.es, stack), es_timeout=300)
            warm_up = Path(home, "warm-up.jsonl")  # or the first load pays for the JVM's compiler
            in_new_process(_write_corpus, warm_up, 30_000)
            _compare(warm_up, 30_000, settings)
            for size, file in files.items():
                print(_compare(file, size, settings), flush=True)


if __name__ == "__main__":
    main()
