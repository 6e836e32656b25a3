"""A Hugging Face cross-encoder as a scorer."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
import transformers

from rerank.errors import ModelError
from rerank.forking import Lock, delaying_forks
from rerank.scorers.base import BaseScorer, Request, Scores, check_deadline, in_threads
from rerank.scorers.devices import resolve_device, run_in_batches
from rerank.scorers.hub_bars import library_bars_hidden
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.windows import MAX_WINDOWS, window_starts
from rerank.scorers.quantised import Forward, int8_forward

_MAX_TOKENS = 512
_MAX_QUERY_TOKENS = 96
_TOKENS_PER_BATCH = {"cpu": 768, "gpu": 32_768}  # on a CPU, padding costs more than batches save
_PAIRS_PER_STEP = 1024
_MOST_PARAMETERS_TO_QUANTISE = 150_000_000  # more would make loading take minutes
_INPUTS = ("input_ids", "token_type_ids", "attention_mask")
_UNKNOWN_SHARE = 0.25
_FIRST_TOKEN_HEADS = {"bert", "electra", "roberta", "xlm-roberta"}


class TransformerScorer(BaseScorer):
    """:param int8: on a CPU, use 8-bit weights. "auto" does where they are the fastest choice."""

    def __init__(
        self,
        name: str,
        device: str = "cpu",
        threads: int | None = None,
        *,
        int8: bool | Literal["auto"] = False,
    ) -> None:
        self.name, self._device = name, resolve_device(device)
        self._on_cpu, self._threads = self._device.type == "cpu", threads
        tokenizer, model = _load(name)
        _skip_unread_outputs(model)
        self._int8 = self._on_cpu and (_gains_from_int8(model) if int8 == "auto" else int8)
        if self._int8:
            with LOADING:
                self._forward = int8_forward(model.float(), tokenizer.model_input_names, threads=1)
        else:
            self._forward = forward_of(model, tokenizer.model_input_names, self._device)
        self._padding_id = tokenizer.pad_token_id or 0
        self._unknown_id = tokenizer.unk_token_id
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # Some architectures spend two positions on offsets.
        positions = getattr(model.config, "max_position_embeddings", _MAX_TOKENS + 2) - 2
        limit = min(_MAX_TOKENS, tokenizer.model_max_length, positions)
        self._room = limit - tokenizer.num_special_tokens_to_add(pair=True)

    def cannot_read(self, query: str) -> str | None:
        ids = self._tokenizer.encode(encodable(query), add_special_tokens=False).ids
        if ids.count(self._unknown_id) > _UNKNOWN_SHARE * len(ids):
            return "much of the question is outside its vocabulary"
        return None

    @delaying_forks()
    def score_many(
        self, requests: Sequence[Request], deadline: float | None = None
    ) -> list[Scores]:
        results = [Scores(np.full(len(request.texts), -np.inf)) for request in requests]
        waiting: list[tuple[Scores, int, Any]] = []
        for request, scores in zip(requests, results, strict=True):
            for owner, pair in self._pairs(request, scores.notices):
                waiting.append((scores, owner, pair))
                if len(waiting) == _PAIRS_PER_STEP:
                    self._drain(waiting, deadline)
        self._drain(waiting, deadline)
        return results

    def _pairs(self, request: Request, notices: list[str]) -> Iterator[tuple[int, Any]]:
        """Yield each text's position with the tokens of the query and of one of its windows."""
        query = self._tokenizer.encode(encodable(request.query), add_special_tokens=False)
        if len(query) > (most := min(_MAX_QUERY_TOKENS, self._room // 2)):
            query.truncate(most)
            query = self._tokenizer.encode(
                encodable(request.query)[: query.offsets[-1][1]], add_special_tokens=False
            )
            notices.append(f"The transformer read only the question's first {most} tokens.")
        window = self._room - len(query)
        partly_read = 0
        for owner, text in enumerate(map(encodable, request.texts)):
            # One by one, since the tokenizer's threads do not survive a fork.
            tokens = self._tokenizer.encode(text, add_special_tokens=False)
            if len(tokens) <= window:
                yield owner, self._tokenizer.post_process(query, tokens)
                continue
            ids, offsets, wanted = tokens.ids, tokens.offsets, set(query.ids)
            starts = window_starts(len(ids), window)
            partly_read += len(starts) > MAX_WINDOWS
            starts.sort(key=lambda start: -len(wanted.intersection(ids[start : start + window])))
            for start in starts[:MAX_WINDOWS]:
                part = text[offsets[start][0] : offsets[start + window - 1][1]]
                tokens = self._tokenizer.encode(part, add_special_tokens=False)
                tokens.truncate(window)
                yield owner, self._tokenizer.post_process(query, tokens)
        if partly_read:
            notices.append(
                f"Of long texts ({partly_read}) the transformer read the {MAX_WINDOWS} windows "
                "that hold most of the question's tokens."
            )

    def _drain(self, waiting: list[tuple[Scores, int, Any]], deadline: float | None) -> None:
        if not waiting:
            return
        if self._int8:
            waiting.sort(key=lambda own: -len(own[2]))  # so that the threads end together
        score = self._one_by_one if self._int8 else self._in_batches
        logits = score([pair for _, _, pair in waiting], deadline)
        for (scores, owner, _), logit in zip(waiting, logits, strict=True):
            scores.logits[owner] = max(scores.logits[owner], logit)
        waiting.clear()

    def _in_batches(self, pairs: list[Any], deadline: float | None) -> Floats:
        with torch_threads(self._threads):
            return run_in_batches(
                lambda positions: self._logits([pairs[position] for position in positions]),
                np.array([len(pair) for pair in pairs]),
                _TOKENS_PER_BATCH["cpu" if self._on_cpu else "gpu"],
                deadline,
            )

    def _one_by_one(self, pairs: list[Any], deadline: float | None) -> Floats:
        """8-bit activations are scaled per batch, so batching would let texts affect each other."""

        def logit(pair: Any) -> Floats:
            check_deadline(deadline)
            return self._logits([pair])

        return np.concatenate(in_threads(logit, pairs, self._threads or torch.get_num_threads()))

    def _logits(self, pairs: list[Any]) -> Floats:
        inputs: Ints = np.zeros((3, len(pairs), max(map(len, pairs))), np.int64)
        filled = np.arange(inputs.shape[2]) < np.array([len(pair) for pair in pairs])[:, None]
        inputs[0], inputs[2] = self._padding_id, filled
        inputs[0, filled] = np.fromiter(chain.from_iterable(p.ids for p in pairs), np.int64)
        inputs[1, filled] = np.fromiter(chain.from_iterable(p.type_ids for p in pairs), np.int64)
        logits = self._forward(dict(zip(_INPUTS, torch.from_numpy(inputs), strict=True)))
        return (logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]).numpy()


LOADING = Lock()  # transformers' lazy imports and torch's export are not thread-safe


def _load(name: str) -> tuple[Any, Any]:
    try:
        with LOADING, library_bars_hidden():
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, use_safetensors=True, output_loading_info=True, trust_remote_code=False
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub client and transformers raise many unrelated classes
        raise load_error(name, error) from error
    if report["missing_keys"] or model.config.num_labels > 2:
        raise ModelError(
            f"{name!r} is not a re-ranking cross-encoder: it has no trained head that gives one "
            "score a pair. Try cross-encoder/ms-marco-MiniLM-L6-v2."
        )
    if tokenizer.chat_template:
        raise ModelError(
            f"{name!r} expects its pairs inside a prompt template, and does not say which. Use a "
            "copy that sentence-transformers saved as a CrossEncoder, with its template."
        )
    return tokenizer, model


def load_error(name: str, cause: Exception) -> ModelError:
    first_line = str(cause).strip().partition("\n")[0]
    return ModelError(
        f"Cannot load {name!r} as a cross-encoder: {first_line} Check the name and the network, "
        "or pass a local folder with safetensors weights."
    )


def _skip_unread_outputs(model: Any) -> None:
    """The head reads only the first token, so the last feed-forward layer can skip the rest."""

    def first_token(_module: Any, _inputs: Any, outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return outputs[0][:, :1], *outputs[1:]

    if model.config.model_type in _FIRST_TOKEN_HEADS and not model.config.chunk_size_feed_forward:
        model.base_model.encoder.layer[-1].attention.register_forward_hook(first_token)


def _gains_from_int8(model: Any) -> bool:
    return (
        _fastest_precision(torch.device("cpu")) == torch.float32
        and model.config.model_type in _FIRST_TOKEN_HEADS  # which are known to export
        and model.num_parameters() <= _MOST_PARAMETERS_TO_QUANTISE
        and importlib.util.find_spec("onnx") is not None
    )


def forward_of(
    model: Any, input_names: list[str], device: torch.device, precision: torch.dtype | None = None
) -> Forward:
    """Return the model as a function that takes and gives tensors on the CPU."""
    model.to(device, precision or _fastest_precision(device)).eval()

    def forward(inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        output = model(**{name: inputs[name].to(device) for name in input_names})[0]
        return output.float().cpu()

    return forward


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


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # the tokenizer refuses lone surrogates


@contextlib.contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    if threads is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
