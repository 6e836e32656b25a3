"""What a sentence encoder's own config says: its prompts, its length, its pooling and its head."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rerank.scorers.light.lexicon import Floats, unit
from rerank.vectors.encoder_files import EncoderFiles

_USUAL_TOKENS, _MOST_TOKENS = 256, 512
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {  # each takes one text's (tokens, dimension)
    "cls": lambda states: states[0],
    "max": lambda states: states.max(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean": lambda states: np.average(states, 0, np.arange(1, len(states) + 1)),
    "lasttoken": lambda states: states[-1],
}
_OLDER_KEYS = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {"Tanh": np.tanh, "Identity": np.asarray}


def _dense(config: dict[str, Any], weights: dict[str, Any], vectors: Floats) -> Floats:
    activation = _ACTIVATIONS[config["activation_function"].rpartition(".")[2]]
    outputs = activation(vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0))
    if "residual.weight" in weights:
        vectors = vectors @ weights["residual.weight"].T
    return outputs + vectors if config.get("use_residual") else outputs


class EncoderConfig:
    """As sentence-transformers saves it. With no such config, the mean of the tokens."""

    def __init__(self, files: EncoderFiles) -> None:
        self._files = files
        general, own = map(
            self._read, ("config_sentence_transformers.json", "sentence_bert_config.json")
        )
        if general.get("model_type", "SentenceTransformer") != "SentenceTransformer" or any(
            "ForSequenceClassification" in name
            for name in self._read("config.json").get("architectures") or ()
        ):
            raise ValueError("it is a cross-encoder, or another kind of model")
        prompts = {name: text for name, text in (general.get("prompts") or {}).items() if text}
        default = prompts.get(general.get("default_prompt_name"), "")
        self.query_prompt: str = prompts.get("query", default)
        self.text_prompt: str = next(filter(None, map(prompts.get, _DOCUMENT_PROMPTS)), default)
        self.lower_case = bool(own.get("do_lower_case"))
        limit = self._read("tokenizer_config.json").get("model_max_length") or _USUAL_TOKENS
        self.max_tokens = int(
            min(own.get("max_seq_length") or limit, _MOST_TOKENS if own else _USUAL_TOKENS)
        )
        self._dimension = general.get("truncate_dim")
        self.pools_prompt = True
        self._poolings = [_POOLINGS["mean"]]
        self._head: list[Callable[[Floats], Floats]] = []
        for module in self._read("modules.json"):
            self._add(module["type"].rpartition(".")[2], module["path"])

    def vectors(self, states: list[Floats]) -> Floats:
        """Take each text's (tokens, dimension), and return unit vectors."""
        vectors = np.array([np.hstack([pool(own) for pool in self._poolings]) for own in states])
        for layer in self._head:
            vectors = layer(vectors)
        return unit(vectors[:, : self._dimension]).astype(np.float32)

    def _add(self, kind: str, path: str) -> None:
        config = self._read(f"{path}/config.json")
        if config.get("module_input_name", "sentence_embedding") != "sentence_embedding":
            raise ValueError(f"its {kind} module reads the tokens, which rerank does not run")
        if kind == "Pooling":
            modes = config.get("pooling_mode") or [
                mode
                for mode in _POOLINGS
                if config.get(f"pooling_mode_{_OLDER_KEYS.get(mode, mode)}")
            ]
            self._poolings = [_POOLINGS[m] for m in ([modes] if isinstance(modes, str) else modes)]
            self.pools_prompt = config.get("include_prompt", True)
        elif kind == "Dense":
            weights = safetensors.numpy.load_file(self._path(f"{path}/model.safetensors"))
            self._head.append(functools.partial(_dense, config, weights))
        elif kind == "Normalize":
            self._head.append(unit)
        elif kind != "Transformer":
            raise ValueError(f"it has a {kind} module, which rerank does not run")

    def _path(self, file: str) -> Path:
        return self._files.folder / file

    def _read(self, file: str) -> Any:
        return json.loads(self._path(file).read_bytes()) if file in self._files.files else {}
