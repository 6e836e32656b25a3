"""Fork beside three threads that rank, ask and explain, and count the children that hang."""

import itertools
import os
import signal
import threading
import time
from pathlib import Path

from rerank import Searcher

_SECONDS_FOR_A_CHILD = 20


def failed_children(forks: int, home: Path, vectors: bool | Path = True) -> int:
    searcher, numbers = Searcher("faq", home=home), itertools.count()
    searcher.add(Path(__file__).parents[1] / "examples/faq.jsonl", vectors=vectors)
    jobs = (  # with new words each time, which go into the caches
        lambda: searcher.reranker.rank("kettle KX-1382-A", [f"a kettle x{next(numbers)}"] * 30),
        lambda: searcher.ask("kettle warranty").to_dict(),
        lambda: searcher.reranker.explain("kettle", f"the kettle y{next(numbers)} boils"),
    )
    over, failed = threading.Event(), 0

    def repeat(number: int) -> None:
        while not over.is_set():
            jobs[number]()

    threads = [threading.Thread(target=repeat, args=[number]) for number in range(len(jobs))]
    for thread in threads:
        thread.start()
    for _ in range(forks):  # the first ones meet the models while they load
        if os.fork() == 0:
            signal.alarm(_SECONDS_FOR_A_CHILD)
            try:
                os._exit(not all(job() for job in jobs))
            finally:
                os._exit(1)
        failed += os.wait()[1] != 0
        time.sleep(0.002)
    over.set()
    for thread in threads:
        thread.join()
    return failed
