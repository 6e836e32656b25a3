"""A sentence encoder: one unit vector per text. It needs torch only if it has no ONNX file."""

from collections.abc import Sequence

import numpy as np

from rerank.errors import ModelError
from rerank.forking import delaying_forks
from rerank.limits import usable_cores
from rerank.scorers.base import in_threads, length_sorted_batches
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.table import padded
from rerank.scorers.model_files import require_torch
from rerank.scorers.networks import INPUTS, TOKENS_PER_BATCH, Network, loading, on_onnx
from rerank.scorers.subwords import Subwords
from rerank.text.unicode import SURROGATE
from rerank.vectors.encoder_config import EncoderConfig
from rerank.vectors.encoder_files import EncoderFiles

_MOST_CHARACTERS_PER_TOKEN = 20  # so that a huge text is not tokenised only to be cut


class SentenceEncoder:
    @delaying_forks()
    def __init__(
        self,
        files: EncoderFiles,
        device: str = "cpu",
        *,
        threads: int | None = None,
        int8: bool = False,
        max_tokens: int = 0,
    ) -> None:
        """`device` and `int8` apply to torch weights. An ONNX file runs as it is, on the CPU."""
        self.files, self.threads, self.on_gpu = files, 1, False
        with loading(files.name, "sentence encoder"):
            self.config = EncoderConfig(files)
            self.config.max_tokens = max_tokens or self.config.max_tokens
            self.most_characters = self.config.max_tokens * _MOST_CHARACTERS_PER_TOKEN
            self._subwords = Subwords((files.folder / "tokenizer.json").read_text("utf-8"))
            if files.graph:
                self._network, self.threads = on_onnx(files.graph), threads or usable_cores()
            else:
                self._network = self._on_torch(device, int8)
            self.encode(["word"])

    @delaying_forks()
    def encode(
        self, texts: Sequence[str], *, questions: bool = False, most_tokens: int | None = None
    ) -> Floats:
        """In 8 or 16 bits, the texts of one call affect each other a little."""
        prompt = self.config.query_prompt if questions else self.config.text_prompt
        unpooled = len(self._ids(prompt)) - 1 if prompt and not self.config.pools_prompt else 0
        sequences = [self._ids(prompt + text) for text in texts]
        if most_tokens:  # the last token marks the end
            sequences = [ids[:-1][: most_tokens - 1] + ids[-1:] for ids in sequences]
        return self._vectors(sequences, unpooled)

    def encode_tokens(self, ids: Sequence[int]) -> Floats:
        """Read each token alone."""
        if len(marks := self._ids("")) != 2:
            raise ModelError("This model's tokens cannot be read alone. Name a BERT-like model.")
        return self._vectors([[marks[0], token, marks[1]] for token in ids], 0)

    def can_read(self, text: str) -> bool:
        return self._subwords.can_read(self._prepared(text))

    def _prepared(self, text: str) -> str:
        text = SURROGATE.sub(" ", text[: self.most_characters])
        return text.lower() if self.config.lower_case else text

    def _ids(self, text: str) -> list[int]:
        opening, closing = self._subwords.opening, self._subwords.closing
        room = self.config.max_tokens - len(opening + closing)
        return opening + self._subwords.ids(self._prepared(text))[:room] + closing or [0]

    def _vectors(self, sequences: Sequence[Sequence[int]], unpooled: int) -> Floats:
        lengths = np.array([len(sequence) for sequence in sequences])

        def vectors(batch: Ints) -> Floats:
            ids = padded([np.array(sequences[at]) for at in batch])
            mask = (np.arange(ids.shape[1]) < lengths[batch, None]).astype(np.int64)
            if (states := self._network(ids, mask, 0 * ids)).ndim != 3:
                # How it was pooled, and whether a head has been applied, cannot be told.
                raise ValueError("its first output is pooled, and rerank needs each token's state")
            each = zip(states, lengths[batch], strict=True)
            return self.config.vectors([own[min(unpooled, end - 1) : end] for own, end in each])

        budget = TOKENS_PER_BATCH["gpu" if self.on_gpu else "cpu"]
        batches = list(length_sorted_batches(lengths, budget))
        outputs = in_threads(vectors, batches, self.threads)
        if not all(np.isfinite(own).all() for own in outputs):
            raise ModelError(
                f"The encoder {self.files.name!r} gives values that are not numbers, as when its "
                "weights overflow in 16 bits. Use a copy in float32, or another encoder."
            )
        return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]

    def _on_torch(self, device: str, int8: bool) -> Network:
        require_torch(self.files.name)
        from rerank.scorers import devices, torch_networks

        place, names = devices.resolve_device(device), INPUTS[:2]
        model, self.on_gpu = torch_networks.load_encoder(self.files.folder), place.type != "cpu"
        if int8 and not self.on_gpu:
            return torch_networks.in_8_bits(model, names, usable_cores())
        return torch_networks.on_torch(model, names, place, torch_networks.encoder_precision(place))
