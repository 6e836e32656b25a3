"""Other re-rankers, set up as their users run them."""

import io
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder

from rerank.scorers.light.onnx_engine import import_onnxruntime

onnxruntime = import_onnxruntime()

Rank = Callable[[str, list[dict[str, Any]]], object]

_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def int8_graph(name: str) -> bytes:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    example = transformers.AutoTokenizer.from_pretrained(name)(
        ["a query", "a query"], ["a text", "a longer text"], padding=True, return_tensors="pt"
    )
    exported = io.BytesIO()
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Logits(model),
            tuple(example[key] for key in _INPUTS),
            exported,
            input_names=_INPUTS,
            dynamic_axes={key: {0: "pairs", 1: "tokens"} for key in _INPUTS},
            dynamo=False,
        )
        full, int8 = Path(folder, "full.onnx"), Path(folder, "int8.onnx")
        full.write_bytes(exported.getvalue())
        quantize_dynamic(full, int8, weight_type=QuantType.QInt8)
        return int8.read_bytes()


class _Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(_INPUTS, inputs, strict=True))).logits


def on_onnx_runtime(name: str, graph: bytes, threads: int) -> Rank:
    """One padded batch of up to 512 tokens a pair, as FlashRank runs by default."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Or its idle threads would spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.enable_truncation(512)
    tokenizer.enable_padding()

    def rank(query: str, hits: list[dict[str, Any]]) -> object:
        pairs = tokenizer.encode_batch([(query, hit["text"]) for hit in hits])
        columns = (
            [p.ids for p in pairs],
            [p.attention_mask for p in pairs],
            [p.type_ids for p in pairs],
        )
        logits = session.run(None, dict(zip(_INPUTS, map(np.array, columns), strict=True)))[0]
        return np.argsort(-logits[:, 0])

    return rank


def on_sentence_transformers(name: str, device: str = "cpu") -> Rank:
    """In float32 on a CPU, which is its default, and in half precision elsewhere."""
    model = CrossEncoder(name, device=device)
    if device != "cpu":
        model.half()
    return lambda query, hits: model.rank(query, [h["text"] for h in hits], show_progress_bar=False)
