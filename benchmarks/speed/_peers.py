"""Other re-rankers, set up as their users run them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from benchmarks.speed._texts import Hits, Rank
from rerank.scorers.base import length_sorted_batches
from rerank.scorers.light.onnx_engine import import_onnxruntime

onnxruntime = import_onnxruntime()

_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
_COLUMNS = ("ids", "attention_mask", "type_ids")  # the tokenizer's names for them
_TOKENS_PER_BATCH = 1024


def int8_graph(name: str, cache: Path) -> Path:
    """Export the model once, with its tokenizer beside it."""
    if not (graph := cache / "peers" / Path(name).name / "int8.onnx").exists():
        import transformers
        from onnxruntime.quantization import QuantType, quantize_dynamic

        model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokenizer.save_pretrained(graph.parent)
        pairs = tokenizer(
            ["a", "a"], ["a text", "a longer text"], padding=True, return_tensors="pt"
        )
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _Logits(model),
                tuple(pairs[key] for key in _INPUTS),
                full := graph.with_name("float32.onnx"),
                input_names=_INPUTS,
                dynamic_axes={key: {0: "pairs", 1: "tokens"} for key in _INPUTS},
                dynamo=False,
            )
            quantize_dynamic(full, graph, weight_type=QuantType.QInt8)
    return graph


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(_INPUTS, inputs, strict=True))).logits


def on_onnx_runtime(graph: Path, threads: int, *, by_length: bool) -> Rank:
    """One padded batch, as FlashRank runs by default, or else batches of pairs of like length."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Or its idle threads would spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options)
    tokenizer = Tokenizer.from_file(str(graph.with_name("tokenizer.json")))
    tokenizer.enable_truncation(512)
    tokenizer.no_padding()

    def logits(pairs: list[Any]) -> np.ndarray:
        longest = max(map(len, pairs))
        for pair in pairs:
            pair.pad(longest)
        columns = ([getattr(pair, name) for pair in pairs] for name in _COLUMNS)
        return session.run(None, dict(zip(_INPUTS, map(np.array, columns), strict=True)))[0][:, 0]

    def rank(query: str, hits: Hits) -> np.ndarray:
        pairs = tokenizer.encode_batch([(query, hit["text"]) for hit in hits])
        lengths, scores = np.array(list(map(len, pairs))), np.empty(len(pairs))
        budget = _TOKENS_PER_BATCH if by_length else len(pairs) * lengths.max()
        for batch in length_sorted_batches(lengths, budget):
            scores[batch] = logits([pairs[at] for at in batch])
        return np.argsort(-scores)

    return rank


def on_sentence_transformers(name: str, device: str = "cpu") -> Rank:
    """In float32 on a CPU, which is its default, and in half precision elsewhere."""
    from sentence_transformers import CrossEncoder  # late, as it takes seconds

    model = CrossEncoder(name, device=device)
    if device != "cpu":
        model.half()
    return lambda query, hits: model.rank(query, [h["text"] for h in hits], show_progress_bar=False)
