"""`adapt`: tune a model to one corpus, with a teacher in place of labels."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rerank.errors import InputError, require

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rerank.search import Searcher

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Adaptation:
    """`before` and `after` are agreement with the teacher, not accuracy: the share of pairs of
    texts, for held-out queries, that the model orders as the teacher does."""

    before: float
    after: float
    kept: bool  # whether the new model was better, and so was written
    teacher: str
    training_queries: int
    held_out_queries: int


def adapt(
    index: "str | Searcher",
    out: Place,
    *,
    model: Place = "decatt",
    queries: "Place | Iterable[str] | None" = None,
    minutes: float = 5,
    teacher: str | None = None,
    device: str = "cpu",
    seed: int = 0,
    cache: Place | None = None,
) -> Adaptation:
    """Fine-tune `model` on an index's texts, and write it to `out` if that made it better.

    :param index: an index's name, or a `Searcher`. It is only read.
    :param queries: real queries, or a file of them, to use beside those made from the corpus.
    :param minutes: how long the whole run may take.
    :param teacher: a cross-encoder. By default one is chosen for the corpus's language.
    :param cache: the folder for the teacher's scores, which a second run reuses.
    """
    if not 0 < minutes < float("inf"):
        raise InputError(f"minutes must be more than 0, not {minutes!r}.")
    deadline = time.monotonic() + 60 * minutes
    require("torch", extra="torch", purpose="Adapting a model")
    from rerank.search import Searcher
    from rerank.training.distil.adapting import Adapter
    from rerank.training.distil.teacher import default_cache
    from rerank.training.saving import check_destination

    destination = Path(out).expanduser()
    check_destination(destination)
    searcher = index if isinstance(index, Searcher) else Searcher(index)
    adapter = Adapter(model, device, seed, deadline)
    folder = default_cache() if cache is None else Path(cache).expanduser()
    return adapter.run(searcher.export(), queries, teacher, folder, destination)
