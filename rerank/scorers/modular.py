"""Cross-encoders that have a separate head or a prompt, through sentence-transformers."""

from collections.abc import Sequence

import numpy as np
import torch

from rerank.errors import require
from rerank.forking import delaying_forks
from rerank.scorers.base import BaseScorer, Request, Scores
from rerank.scorers.devices import resolve_device, run_in_batches
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.model_files import ModelFiles
from rerank.scorers.networks import MAX_TOKENS
from rerank.scorers.subwords import encodable
from rerank.scorers.torch_networks import quietly, torch_threads

_CHARACTERS_PER_BATCH = {"cpu": 4_000, "gpu": 130_000}


class ModularScorer(BaseScorer):
    def __init__(self, files: ModelFiles, device: str, threads: int | None) -> None:
        self.name, place, self._threads = files.name, resolve_device(device), threads
        library = require("sentence_transformers", extra="torch", purpose=repr(files.name))
        self._budget = _CHARACTERS_PER_BATCH["cpu" if place.type == "cpu" else "gpu"]
        options = {"use_safetensors": True} | ({"dtype": "float32"} if place.type == "cpu" else {})
        with quietly():
            self._model = library.CrossEncoder(
                str(files.folder), device=str(place), model_kwargs=options
            )
        self._model.max_seq_length = min(self._model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
        if self._logits([("question", "answer")]).ndim != 1:
            raise ValueError("it gives several scores a pair")

    @delaying_forks()
    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        pairs = [(encodable(query), encodable(text)) for query, texts in requests for text in texts]

        def logits(positions: Ints) -> Floats:
            return self._logits([pairs[position] for position in positions])

        with torch_threads(self._threads):
            lengths = np.array([len(query) + len(text) for query, text in pairs])
            every = run_in_batches(logits, lengths, self._budget, deadline) if pairs else lengths
        ends = np.cumsum([len(request.texts) for request in requests])
        return [Scores(own.tolist()) for own in np.split(every, ends[:-1])]

    def _logits(self, pairs: list[tuple[str, str]]) -> Floats:
        raw = torch.nn.Identity()
        return self._model.predict(
            pairs, batch_size=len(pairs), activation_fn=raw, show_progress_bar=False
        )
