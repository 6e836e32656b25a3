"""Many files in their order, with the documents among them parsed ahead, on all cores."""

import dataclasses
import itertools
import queue
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from rerank.errors import InputError
from rerank.indexer.readers.files import Found, read_file
from rerank.indexer.readers.formats import DOCUMENTS, SUFFIXES, suffix_of
from rerank.indexer.readers.rows import HOOKS, InputFile, Row
from rerank.indexer.readers.worker import Message, Worker, replayed
from rerank.limits import usable_cores

_MOST_WORKERS = 16  # the one thread that indexes keeps up with no more
_FILES_PER_WORKER = 8  # so that the others have work while one has a long file


def read_files(files: Sequence[Found], options: InputFile) -> Iterator[tuple[Found, Iterator[Row]]]:
    """A file's hooks are called, and its error is raised, only as its rows are taken."""
    workers = [Worker() for _ in range(min(usable_cores(), _MOST_WORKERS))]
    idle: queue.LifoQueue[Worker] = queue.LifoQueue()

    def recorded(found: Found) -> list[Message]:
        messages: list[Message] = []
        hooks: dict[str, Any] = {
            name: lambda *values, name=name: messages.append((name, *values)) for name in HOOKS
        }
        worker = idle.get()
        try:
            rows = list(read_file(found, dataclasses.replace(options, **hooks), worker))
        except InputError as error:
            return [*messages, ("end", str(error))]
        finally:
            idle.put(worker)
        return [*messages, ("rows", rows), ("end", "")]

    with ExitStack() as stack, closing(Worker()) as own:
        threads = ThreadPoolExecutor(len(workers))
        stack.callback(threads.shutdown)
        for worker in workers:
            stack.callback(worker.stop)
            idle.put(worker)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        jobs = (threads.submit(recorded, one) for one in files if _is_document(one, options))
        ahead = deque(itertools.islice(jobs, _FILES_PER_WORKER * len(workers)))
        for found in files:
            if _is_document(found, options):
                ahead.extend(itertools.islice(jobs, 1))
                yield found, replayed(iter(ahead.popleft().result()), options)
            else:
                yield found, read_file(found, options, own)


def _is_document(found: Found, options: InputFile) -> bool:
    """Any other may not fit in memory."""
    return (
        bool(found.path)
        and (options.format or SUFFIXES.get(suffix_of(found.document))) in DOCUMENTS
    )
