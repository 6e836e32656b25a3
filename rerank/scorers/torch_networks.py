"""A transformer's safetensors weights, run by torch or exported with 8-bit weights for a CPU."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from rerank.errors import require
from rerank.forking import Lock
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.onnx_engine import import_onnxruntime
from rerank.scorers.networks import INPUTS, Network, on_onnx

_LOADING = Lock()  # transformers' lazy imports and torch's export are not thread-safe
_SAFELY: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False}
_MOST_PARAMETERS_TO_QUANTISE = 150_000_000  # more would make loading take minutes
_FIRST_TOKEN_HEADS = {"bert", "electra", "roberta", "xlm-roberta"}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Load one model at a time, without the progress bar, which would litter a log."""
    with _LOADING, contextlib.ExitStack() as restore:
        if transformers.logging.is_progress_bar_enabled():
            transformers.logging.disable_progress_bar()
            restore.callback(transformers.logging.enable_progress_bar)
        yield


@quietly()
def load_encoder(folder: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    # Of a model with a decoder, such as T5, only the encoder is wanted.
    halved = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    kind = transformers.AutoModelForTextEncoding if halved else transformers.AutoModel
    return kind.from_pretrained(folder, **_SAFELY)


@quietly()
def load_cross_encoder(folder: Path) -> tuple[Any, Any]:
    """Return the model and its tokenizer."""
    model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, output_loading_info=True, **_SAFELY
    )
    if report["missing_keys"]:
        raise ValueError("it has no trained head that gives one score a pair")
    _skip_unread_outputs(model)
    return model, transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def _skip_unread_outputs(model: Any) -> None:
    """The head reads only the first token, so the last feed-forward layer can skip the rest."""

    def first_token(_module: Any, _inputs: Any, outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return outputs[0][:, :1], *outputs[1:]

    if model.config.model_type in _FIRST_TOKEN_HEADS and not model.config.chunk_size_feed_forward:
        model.base_model.encoder.layer[-1].attention.register_forward_hook(first_token)


def on_torch(
    model: Any, names: Sequence[str], device: torch.device, precision: torch.dtype | None = None
) -> Network:
    """:param names: those of `INPUTS` that the model takes."""
    model.to(device, precision or _fastest_precision(device)).eval()

    @torch.inference_mode()
    def run(*arrays: Ints) -> Floats:
        inputs = {name: torch.from_numpy(arrays[INPUTS.index(name)]).to(device) for name in names}
        return model(**inputs)[0].float().cpu().numpy()

    return run


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def in_8_bits(model: Any, names: Sequence[str], threads: int = 1) -> Network:
    """Export and quantise the model, which takes some seconds."""
    require("onnx", extra="torch", purpose="Quantising a model")
    import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    model.float().set_attn_implementation("eager")  # its graph runs a tenth faster
    mask = torch.tensor([[1, 1, 1], [1, 1, 0]])
    example = tuple(mask * (name != "token_type_ids") for name in names)
    with _LOADING, warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        full, int8 = Path(folder, "full.onnx"), Path(folder, "int8.onnx")
        axes = {name: {0: "texts", 1: "tokens"} for name in names}
        wrapped = _FirstOutput(model, names).eval()
        torch.onnx.export(
            wrapped, example, full, input_names=list(names), dynamic_axes=axes, dynamo=False
        )
        # Its advice to pre-process is for vision models, and would set up the root logger.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            # With all 8 bits, sums overflow on an x86 processor that lacks VNNI.
            quantize_dynamic(full, int8, ["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.root.removeHandler(silence)
        return on_onnx(int8, threads)


def gains_from_8_bits(model: Any) -> bool:
    return (
        _fastest_precision(torch.device("cpu")) == torch.float32
        and model.config.model_type in _FIRST_TOKEN_HEADS  # which are known to export
        and model.num_parameters() <= _MOST_PARAMETERS_TO_QUANTISE
    )


def encoder_precision(device: torch.device) -> torch.dtype:
    """Vectors are stored, and some encoders overflow in float16. bfloat16 has float32's range."""
    fastest = _fastest_precision(device)
    native_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return fastest if fastest != torch.float16 else torch.bfloat16 if native_bf16 else torch.float32


def _fastest_precision(device: torch.device) -> torch.dtype:
    if device.type != "cpu":
        return torch.float16
    native_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native_bf16 else torch.float32  # emulated bf16 is far slower


@contextlib.contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    with contextlib.ExitStack() as restore:
        if threads:
            torch.set_num_threads(threads)
            restore.callback(torch.set_num_threads, before)
        yield
