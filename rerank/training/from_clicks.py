"""A click log and an index, as a file of labelled candidates to train on."""

import functools
import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rerank.data import clicks
from rerank.data.judgements import search_index
from rerank.errors import InputError
from rerank.retrieval.searcher import Searcher, candidates_of

_DEPTH = 200  # their own search showed these results, and may rank them far above BM25


@contextmanager
def labelled_file(log_path: Path, searcher: Searcher, bias: float, cache: Path) -> Iterator[Path]:
    """The file's name follows from its content, so that an interrupted run resumes."""
    log = clicks.read_clicks(log_path, bias)
    questions = clicks.clicked_questions(log)
    search = functools.partial(candidates_of, searcher, scorer=None, depth=_DEPTH)
    groups = clicks.training_groups(log, questions, search_index(search, questions)[0])
    if not groups:
        raise InputError(
            f"For no query in {log_path} does the index give both a clicked result and one that "
            "was passed over. Check --index and --field."
        )
    if unused := len(questions) - len(groups):
        logging.getLogger("rerank").warning(
            "%d of %d clicked queries are left out: the index does not give both a clicked result "
            "and one that was passed over.",
            unused,
            len(questions),
        )
    rows = []
    for group in groups:
        columns = zip(group.texts, group.labels or [], group.first_stage_scores or [], strict=True)
        candidates = [dict(zip(("text", "label", "bm25"), one, strict=True)) for one in columns]
        rows.append(json.dumps({"query": group.query, "candidates": candidates}))
    content = "\n".join(rows).encode()
    path = cache / f"clicks-{hashlib.blake2b(content, digest_size=8).hexdigest()}.jsonl"
    cache.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
