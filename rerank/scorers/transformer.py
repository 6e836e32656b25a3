"""A Hugging Face cross-encoder as a scorer. It needs torch only if it has no ONNX file."""

import importlib.util
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from rerank.forking import delaying_forks
from rerank.limits import usable_cores
from rerank.scorers.base import BaseScorer, Request, Scores, check_deadline, in_threads
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.windows import MAX_WINDOWS, window_starts
from rerank.scorers.model_files import GRAPHS, ModelFiles, find_files, require_torch
from rerank.scorers.networks import MAX_TOKENS, TOKENS_PER_BATCH, loading, on_onnx
from rerank.scorers.subwords import Subwords

_MAX_QUERY_TOKENS = 96
_PAIRS_PER_STEP = 1024
_CONFIGS = (
    "config*.json", "modules.json", "sentence_bert_config.json", "*tokens*.json", "tokenizer*.json",
    "vocab.*", "merges.txt", "*.model", "*.jinja", "[0-9]_*/config.json", "[0-9]_*/*.safetensors",
)  # fmt: skip

Pair = tuple[list[int], list[int]]  # token ids, and segment ids


def open_cross_encoder(
    name: str, device: str, threads: int | None = None, *, int8: bool | Literal["auto"] = False
) -> BaseScorer:
    """:param int8: on a CPU, use 8-bit weights. "auto" does where they are the fastest choice."""
    with loading(name, "cross-encoder"):
        graphs = GRAPHS if int8 else sorted(GRAPHS, key=lambda graph: "model_q" in graph)
        files = find_files(name, _CONFIGS, graphs if _means_cpu(device) else ())
        if files.graph and (_is_modular(files) or "tokenizer.json" not in files.files):
            files = find_files(name, _CONFIGS, ())  # the graph is only a part of it
        if not _is_modular(files):
            return TransformerScorer(files, device, threads, int8)
        require_torch(name)
        from rerank.scorers.modular import ModularScorer

        return ModularScorer(files, device, threads)


def _means_cpu(device: str) -> bool:
    if device == "auto" and importlib.util.find_spec("torch"):
        from rerank.scorers.devices import resolve_device

        return resolve_device(device).type == "cpu"
    return device in ("cpu", "auto")


def _is_modular(files: ModelFiles) -> bool:
    """Whether its scores depend on more than its transformer: a separate head, or a prompt."""
    config = files.read("config_sentence_transformers.json")
    return config.get("model_type") == "CrossEncoder" and bool(
        config.get("default_prompt_name")
        or len(files.read("modules.json")) > 1
        or "message" in files.read("sentence_bert_config.json").get("modality_config", {})
    )


class TransformerScorer(BaseScorer):
    def __init__(
        self, files: ModelFiles, device: str, threads: int | None, int8: bool | Literal["auto"]
    ) -> None:
        self.name, self._threads = files.name, threads
        config, own = files.read("config.json"), files.read("tokenizer_config.json")
        if own.get("chat_template") or "chat_template.jinja" in files.files:
            raise ValueError(
                "it expects its pairs inside a prompt template, and does not say which. A copy "
                "that sentence-transformers saved as a CrossEncoder would"
            )
        self._padding_id = config.get("pad_token_id") or 0
        self._batch_tokens = 0  # 0: each pair is scored alone
        if files.graph:
            self._subwords = Subwords((files.folder / "tokenizer.json").read_text("utf-8"))
            self._network = on_onnx(files.graph)
        else:
            self._load_weights(files, device, int8)
        # Some architectures spend two positions on offsets.
        positions = config.get("max_position_embeddings", MAX_TOKENS + 2) - 2
        limit = min(MAX_TOKENS, own.get("model_max_length") or MAX_TOKENS, positions)
        self._room = int(limit) - self._subwords.marks_in_a_pair
        self.score("word", ["word"])

    def _load_weights(self, files: ModelFiles, device: str, int8: bool | Literal["auto"]) -> None:
        require_torch(files.name)
        from rerank.scorers import devices, torch_networks

        place = devices.resolve_device(device)
        model, tokenizer = torch_networks.load_cross_encoder(files.folder)
        self._subwords = Subwords(tokenizer.backend_tokenizer.to_str())
        on_cpu, names = place.type == "cpu", tokenizer.model_input_names
        if on_cpu and (torch_networks.gains_from_8_bits(model) if int8 == "auto" else int8):
            self._network = torch_networks.in_8_bits(model, names)
        else:
            self._network = torch_networks.on_torch(model, names, place)
            self._batch_tokens = TOKENS_PER_BATCH["cpu" if on_cpu else "gpu"]

    def cannot_read(self, query: str) -> str | None:
        if self._subwords.can_read(query):
            return None
        return "much of the question is outside its vocabulary"

    @delaying_forks()
    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        results = [Scores([-np.inf] * len(request.texts)) for request in requests]
        waiting: list[tuple[Scores, int, Pair]] = []
        for request, scores in zip(requests, results, strict=True):
            for owner, pair in self._pairs(request, scores.notices):
                waiting.append((scores, owner, pair))
                if len(waiting) == _PAIRS_PER_STEP:
                    self._drain(waiting, deadline)
        if waiting:
            self._drain(waiting, deadline)
        return results

    def _pairs(self, request: Request, notices: list[str]) -> Iterator[tuple[int, Pair]]:
        """Yield each text's position with the tokens of the query and of one of its windows."""
        query = self._subwords.ids(request.query)
        if len(query) > (most := min(_MAX_QUERY_TOKENS, self._room // 2)):
            del query[most:]
            notices.append(f"The transformer read only the question's first {most} tokens.")
        window, wanted, partly_read = self._room - len(query), set(query), 0
        for owner, ids in enumerate(map(self._subwords.ids, request.texts)):
            parts = [ids[start : start + window] for start in window_starts(len(ids), window)]
            partly_read += len(parts) > MAX_WINDOWS
            parts.sort(key=lambda part: -len(wanted.intersection(part)))
            yield from ((owner, self._subwords.pair(query, part)) for part in parts[:MAX_WINDOWS])
        if partly_read:
            notices.append(
                f"Of long texts ({partly_read}) the transformer read the {MAX_WINDOWS} windows "
                "that hold most of the question's tokens."
            )

    def _drain(self, waiting: list[tuple[Scores, int, Pair]], deadline: float | None) -> None:
        waiting.sort(key=lambda own: -len(own[2][0]))  # so that threads end together
        score = self._in_batches if self._batch_tokens else self._one_by_one
        logits = score([pair for _, _, pair in waiting], deadline)
        for (scores, owner, _), logit in zip(waiting, logits, strict=True):
            scores.logits[owner] = max(scores.logits[owner], float(logit))
        waiting.clear()

    def _in_batches(self, pairs: list[Pair], deadline: float | None) -> Floats:
        from rerank.scorers.devices import run_in_batches
        from rerank.scorers.torch_networks import torch_threads

        with torch_threads(self._threads):
            return run_in_batches(
                lambda positions: self._logits([pairs[position] for position in positions]),
                np.array([len(ids) for ids, _ in pairs]),
                self._batch_tokens,
                deadline,
            )

    def _one_by_one(self, pairs: list[Pair], deadline: float | None) -> Floats:
        """8-bit activations are scaled per batch, so batching would let texts affect each other."""

        def logit(pair: Pair) -> Floats:
            check_deadline(deadline)
            return self._logits([pair])

        return np.concatenate(in_threads(logit, pairs, self._threads or usable_cores()))

    def _logits(self, pairs: list[Pair]) -> Floats:
        inputs: Ints = np.zeros((3, len(pairs), max(len(ids) for ids, _ in pairs)), np.int64)
        inputs[0] = self._padding_id
        for row, (ids, segments) in enumerate(pairs):
            inputs[:, row, : len(ids)] = ids, [1] * len(ids), segments
        logits = self._network(*inputs)
        if logits.ndim != 2 or logits.shape[1] > 2:
            raise ValueError("it has no trained head that gives one score a pair")
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
