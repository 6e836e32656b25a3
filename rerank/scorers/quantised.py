"""A transformer with 8-bit weights on ONNX Runtime, for a CPU."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rerank.errors import require
from rerank.scorers.light.onnx_engine import import_onnxruntime, open_session

Forward = Callable[[dict[str, Tensor]], Tensor]  # from a tokenizer's arrays to the first output


class _FirstOutput(nn.Module):
    def __init__(self, model: Any, input_names: list[str]) -> None:
        super().__init__()
        self.model, self.input_names = model, input_names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.input_names, inputs, strict=True)))[0]


def int8_forward(model: Any, input_names: list[str], threads: int) -> Forward:
    """Export and quantise a float32 model, which takes some seconds."""
    require("onnx", extra="torch", purpose="Quantising a model")
    import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    model.set_attn_implementation("eager")  # its graph runs a tenth faster
    mask = torch.tensor([[1, 1, 1], [1, 1, 0]])
    example = tuple(mask * (name != "token_type_ids") for name in input_names)
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        full, int8 = Path(folder, "full.onnx"), Path(folder, "int8.onnx")
        torch.onnx.export(
            _FirstOutput(model, input_names).eval(),
            example,
            full,
            input_names=input_names,
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in input_names},
            dynamo=False,
        )
        # Its advice to pre-process is for vision models, and would set up the root logger.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            # With all 8 bits, sums overflow on an x86 processor that lacks VNNI.
            quantize_dynamic(full, int8, ["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.root.removeHandler(silence)
        session = open_session(int8, threads)
    used = [given.name for given in session.get_inputs()]
    return lambda inputs: torch.from_numpy(
        session.run(None, {name: inputs[name].numpy() for name in used})[0]
    )
