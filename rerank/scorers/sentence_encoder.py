"""A Hugging Face sentence encoder: one unit vector per text, by mean pooling."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers

from rerank.errors import ModelError
from rerank.scorers.devices import resolve_device, run_in_batches
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import padded
from rerank.scorers.transformer import forward_of

_MAX_TOKENS = 256
_TOKENS_PER_BATCH = {"cpu": 768, "gpu": 32_768}


class SentenceEncoder:
    def __init__(self, name: str, device: str = "cpu", *, int8: bool = False) -> None:
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModel.from_pretrained(name, use_safetensors=True)
        except (OSError, TypeError, ValueError) as error:
            raise ModelError(
                f"Cannot load {name!r} as a sentence encoder: {error} Name a BERT-like model."
            ) from error
        place = resolve_device(device)
        self._budget = _TOKENS_PER_BATCH["cpu" if place.type == "cpu" else "gpu"]
        self._forward = forward_of(model, ["input_ids", "attention_mask"], place, int8=int8)

    def encode(self, texts: Sequence[str]) -> Floats:
        tokens = self._tokenizer(list(texts), truncation=True, max_length=_MAX_TOKENS).input_ids
        return self._pooled(tokens)

    def encode_tokens(self, ids: Sequence[int]) -> Floats:
        """Read each token alone."""
        first, last = self._tokenizer.cls_token_id, self._tokenizer.sep_token_id
        if first is None or last is None:
            raise ModelError("This model's tokens cannot be read alone. Name a BERT-like model.")
        return self._pooled([[first, token, last] for token in ids])

    def _pooled(self, sequences: Sequence[Sequence[int]]) -> Floats:
        lengths = np.array([len(sequence) for sequence in sequences])

        def pooled(positions: Ints) -> Floats:
            ids = torch.from_numpy(padded([np.array(sequences[at]) for at in positions]))
            mask = (torch.arange(ids.shape[1]) < torch.from_numpy(lengths[positions, None])).long()
            states = self._forward({"input_ids": ids, "attention_mask": mask})  # (B, tokens, D)
            return torch.nn.functional.normalize((states * mask[..., None]).sum(1)).numpy()

        return run_in_batches(pooled, lengths, self._budget, None)
