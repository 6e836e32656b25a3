"""Cross-encoders that have a separate head or a prompt, through sentence-transformers."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers.utils.hub import cached_file

from rerank.errors import ModelError, require
from rerank.forking import delaying_forks
from rerank.scorers.base import BaseScorer, Request, Scores
from rerank.scorers.devices import resolve_device, run_in_batches
from rerank.scorers.hub_bars import library_bars_hidden
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.transformer import LOADING, encodable, load_error, torch_threads

_MAX_TOKENS = 512
_CHARACTERS_PER_BATCH = {"cpu": 4_000, "gpu": 130_000}


@library_bars_hidden()
def is_modular(name: str) -> bool:
    """Whether its scores depend on more than transformers would load."""

    def read(file: str) -> Any:
        path = cached_file(
            name,
            file,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        return json.loads(Path(path).read_bytes()) if path else {}

    try:
        config = read("config_sentence_transformers.json")
        return config.get("model_type") == "CrossEncoder" and bool(
            config.get("default_prompt_name")
            or len(read("modules.json")) > 1
            or "message" in read("sentence_bert_config.json").get("modality_config", {})
        )
    except (OSError, ValueError) as error:
        raise load_error(name, error) from error


class ModularScorer(BaseScorer):
    def __init__(self, name: str, device: str = "cpu", threads: int | None = None) -> None:
        library = require("sentence_transformers", extra="torch", purpose=f"The model {name!r}")
        self.name, place, self._threads = name, resolve_device(device), threads
        self._budget = _CHARACTERS_PER_BATCH["cpu" if place.type == "cpu" else "gpu"]
        options = {"use_safetensors": True} | ({"dtype": "float32"} if place.type == "cpu" else {})
        try:
            with LOADING, library_bars_hidden():
                self._model = library.CrossEncoder(name, device=str(place), model_kwargs=options)
        except Exception as error:  # the hub client and the library raise many unrelated classes
            raise load_error(name, error) from error
        self._model.max_seq_length = min(self._model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)
        if self._logits([("question", "answer")]).ndim != 1:
            raise ModelError(f"{name!r} gives several scores per pair. Name a re-ranking model.")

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
        return [Scores(own.astype(np.float64)) for own in np.split(every, ends[:-1])]

    def _logits(self, pairs: list[tuple[str, str]]) -> Floats:
        raw = torch.nn.Identity()
        return self._model.predict(
            pairs, batch_size=len(pairs), activation_fn=raw, show_progress_bar=False
        )
