"""What a sentence encoder's own config says: its prompts, its length, its pooling and its head."""

import functools
import re
from collections.abc import Callable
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
        general = files.read("config_sentence_transformers.json")
        own = files.read("sentence_bert_config.json")
        if general.get("model_type", "SentenceTransformer") != "SentenceTransformer" or any(
            "ForSequenceClassification" in name
            for name in files.read("config.json").get("architectures") or ()
        ):
            raise ValueError("it is a cross-encoder, or another kind of model")
        prompts = {name: text for name, text in (general.get("prompts") or {}).items() if text}
        default = prompts.get(general.get("default_prompt_name"), "")
        self.query_prompt: str = prompts.get("query", default)
        self.text_prompt: str = next(filter(None, map(prompts.get, _DOCUMENT_PROMPTS)), default)
        self.lower_case = bool(own.get("do_lower_case"))
        limit = files.read("tokenizer_config.json").get("model_max_length") or _USUAL_TOKENS
        self.max_tokens = int(
            min(own.get("max_seq_length") or limit, _MOST_TOKENS if own else _USUAL_TOKENS)
        )
        self._dimension = general.get("truncate_dim")
        self.pools_prompt = True
        self._poolings = [_POOLINGS["mean"]]
        self._head: list[Callable[[Floats], Floats]] = []
        for module in files.read("modules.json"):
            self._add(module["type"].rpartition(".")[2], module["path"])

    def vectors(self, states: list[Floats]) -> Floats:
        """Take each text's (tokens, dimension), and return unit vectors."""
        vectors = np.array([np.hstack([pool(own) for pool in self._poolings]) for own in states])
        for layer in self._head:
            vectors = layer(vectors)
        return unit(vectors[:, : self._dimension]).astype(np.float32)

    def _add(self, kind: str, path: str) -> None:
        config = self._files.read(f"{path}/config.json")
        if config.get("module_input_name", "sentence_embedding") != "sentence_embedding":
            raise ValueError(f"its {kind} module reads the tokens, which rerank does not run")
        if kind == "Pooling":
            # Older files have a switch for each, such as pooling_mode_mean_tokens.
            on = {re.sub(r"^pooling_mode_|_tokens?$", "", key) for key in config if config[key]}
            modes = config.get("pooling_mode") or [
                mode for mode in _POOLINGS if mode.removesuffix("_tokens") in on
            ]
            modes = [modes] if isinstance(modes, str) else modes
            if not (modes and set(modes) <= _POOLINGS.keys()):
                raise ValueError("it pools its tokens in a way that rerank does not know")
            self._poolings = [_POOLINGS[mode] for mode in modes]
            self.pools_prompt = config.get("include_prompt", True)
        elif kind == "Dense":
            weights = safetensors.numpy.load_file(self._files.folder / path / "model.safetensors")
            self._head.append(functools.partial(_dense, config, weights))
        elif kind == "Normalize":
            self._head.append(unit)
        elif kind != "Transformer":
            raise ValueError(f"it has a {kind} module, which rerank does not run")
