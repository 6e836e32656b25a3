"""A sentence encoder: one unit vector per text. It needs torch only if it has no ONNX file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rerank.errors import ModelError, RerankError, require
from rerank.forking import delaying_forks
from rerank.limits import usable_cores
from rerank.scorers.base import in_threads, length_sorted_batches
from rerank.scorers.encoder_config import EncoderConfig
from rerank.scorers.encoder_files import GRAPHS, EncoderFiles
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.onnx_engine import open_session
from rerank.scorers.light.table import padded
from rerank.text.unicode import SURROGATE

# From token ids and their mask, (texts, tokens), to states, (texts, tokens, dimension).
States = Callable[[Ints, Ints], Floats]

_TOKENS_PER_BATCH = {"cpu": 768, "gpu": 32_768}
_MOST_CHARACTERS_PER_TOKEN = 20  # so that a huge text is not tokenised only to be cut
_UNKNOWN_SHARE = 0.25


class SentenceEncoder:
    @delaying_forks()
    def __init__(
        self, files: EncoderFiles, device: str = "cpu", *, int8: bool = False, max_tokens: int = 0
    ) -> None:
        """`device` and `int8` apply to torch weights. An ONNX file runs as it is, on the CPU."""
        self.files = files
        self._threads, self._budget = 1, _TOKENS_PER_BATCH["cpu"]
        tokenizers = require("tokenizers", extra="vectors", purpose=f"The encoder {files.name!r}")
        try:
            self.config = EncoderConfig(files)
            self.config.max_tokens = max_tokens or self.config.max_tokens
            self._tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(self.config.max_tokens)
            if graph := next(filter(files.files.__contains__, GRAPHS), None):
                self._states = self._on_onnx(files.folder / graph)
            else:
                self._states = self._on_torch(device, int8)
            self.encode(["word"])
        except RerankError:
            raise
        except Exception as error:  # the three libraries' errors share no narrower base class
            raise ModelError(
                f"Cannot load {files.name!r} as a sentence encoder: {error}. Name another."
            ) from error

    @delaying_forks()
    def encode(self, texts: Sequence[str], *, questions: bool = False) -> Floats:
        prompt = self.config.query_prompt if questions else self.config.text_prompt
        unpooled = len(self._ids(prompt)) - 1 if prompt and not self.config.pools_prompt else 0
        return self._vectors([self._ids(prompt + text) for text in texts], unpooled)

    def encode_tokens(self, ids: Sequence[int]) -> Floats:
        """Read each token alone."""
        if len(marks := self._ids("")) != 2:
            raise ModelError("This model's tokens cannot be read alone. Name a BERT-like model.")
        return self._vectors([[marks[0], token, marks[1]] for token in ids], 0)

    def can_read(self, text: str) -> bool:
        unknown = getattr(self._tokenizer.model, "unk_token", None)
        ids = self._ids(text)[1:-1]
        count = ids.count(self._tokenizer.token_to_id(unknown)) if unknown else 0
        return count <= _UNKNOWN_SHARE * len(ids)

    def _ids(self, text: str) -> list[int]:
        text = SURROGATE.sub(" ", text[: self.config.max_tokens * _MOST_CHARACTERS_PER_TOKEN])
        return self._tokenizer.encode(text.lower() if self.config.lower_case else text).ids or [0]

    def _vectors(self, sequences: Sequence[Sequence[int]], unpooled: int) -> Floats:
        lengths = np.array([len(sequence) for sequence in sequences])

        def vectors(batch: Ints) -> Floats:
            ids = padded([np.array(sequences[at]) for at in batch])
            mask = (np.arange(ids.shape[1]) < lengths[batch, None]).astype(np.int64)
            each = zip(self._states(ids, mask), lengths[batch], strict=True)
            return self.config.vectors([own[min(unpooled, end - 1) : end] for own, end in each])

        batches = list(length_sorted_batches(lengths, self._budget))
        outputs = in_threads(vectors, batches, self._threads)
        return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]

    def _on_onnx(self, graph: Path) -> States:
        session, self._threads = open_session(graph), usable_cores()
        names = [given.name for given in session.get_inputs()]

        def states(ids: Ints, mask: Ints) -> Floats:
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            inputs["position_ids"] = mask.cumsum(1) - 1
            return session.run(None, {name: inputs[name] for name in names})[0]

        return states

    def _on_torch(self, device: str, int8: bool) -> States:
        purpose = f"The encoder {self.files.name!r} has no ONNX file, so it"
        torch = require("torch", extra="torch", purpose=purpose)
        transformers = require("transformers", extra="torch", purpose=purpose)
        from rerank.scorers.devices import resolve_device
        from rerank.scorers.quantised import int8_forward
        from rerank.scorers.transformer import LOADING, forward_of

        with LOADING:
            model = transformers.AutoModel.from_pretrained(
                self.files.folder, use_safetensors=True, trust_remote_code=False
            )
        place, names = resolve_device(device), ["input_ids", "attention_mask"]
        self._budget = _TOKENS_PER_BATCH["cpu" if place.type == "cpu" else "gpu"]
        if int8 and place.type == "cpu":
            forward = int8_forward(model.float(), names, torch.get_num_threads())
        else:
            forward = forward_of(model, names, place)

        def states(*arrays: Ints) -> Floats:
            with torch.inference_mode():
                return forward(dict(zip(names, map(torch.from_numpy, arrays), strict=True))).numpy()

        return states
