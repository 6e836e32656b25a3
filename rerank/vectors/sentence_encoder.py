"""A sentence encoder: one unit vector per text. It needs torch only if it has no ONNX file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rerank.errors import ModelError, RerankError, require
from rerank.forking import delaying_forks
from rerank.limits import usable_cores
from rerank.scorers.base import in_threads, length_sorted_batches
from rerank.scorers.hub_bars import library_bars_hidden
from rerank.scorers.light.lexicon import Floats, Ints
from rerank.scorers.light.onnx_engine import open_session
from rerank.scorers.light.table import padded
from rerank.text.unicode import SURROGATE
from rerank.vectors.encoder_config import EncoderConfig
from rerank.vectors.encoder_files import GRAPHS, EncoderFiles

# From token ids and their mask, (texts, tokens), to states, (texts, tokens, dimension).
States = Callable[[Ints, Ints], Floats]

_TOKENS_PER_BATCH = {"cpu": 768, "gpu": 32_768}
_MOST_CHARACTERS_PER_TOKEN = 20  # so that a huge text is not tokenised only to be cut
_UNKNOWN_SHARE = 0.25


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
        self.files, self.threads, self._budget = files, 1, _TOKENS_PER_BATCH["cpu"]
        self.on_gpu = False
        tokenizers = require("tokenizers", extra="vectors", purpose=f"The encoder {files.name!r}")
        try:
            self.config = EncoderConfig(files)
            self.config.max_tokens = max_tokens or self.config.max_tokens
            self.most_characters = self.config.max_tokens * _MOST_CHARACTERS_PER_TOKEN
            self._tokenizer = tokenizers.Tokenizer.from_file(str(files.folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(self.config.max_tokens)
            if graph := next(filter(files.files.__contains__, GRAPHS), None):
                self._states = self._on_onnx(files.folder / graph)
                self.threads = threads or usable_cores()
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
        unknown = getattr(self._tokenizer.model, "unk_token", None)
        ids = self._ids(text)[1:-1]
        count = ids.count(self._tokenizer.token_to_id(unknown)) if unknown else 0
        return count <= _UNKNOWN_SHARE * len(ids)

    def _ids(self, text: str) -> list[int]:
        text = SURROGATE.sub(" ", text[: self.most_characters])
        return self._tokenizer.encode(text.lower() if self.config.lower_case else text).ids or [0]

    def _vectors(self, sequences: Sequence[Sequence[int]], unpooled: int) -> Floats:
        lengths = np.array([len(sequence) for sequence in sequences])

        def vectors(batch: Ints) -> Floats:
            ids = padded([np.array(sequences[at]) for at in batch])
            mask = (np.arange(ids.shape[1]) < lengths[batch, None]).astype(np.int64)
            each = zip(self._states(ids, mask), lengths[batch], strict=True)
            return self.config.vectors([own[min(unpooled, end - 1) : end] for own, end in each])

        batches = list(length_sorted_batches(lengths, self._budget))
        outputs = in_threads(vectors, batches, self.threads)
        if not all(np.isfinite(own).all() for own in outputs):
            raise ModelError(
                f"The encoder {self.files.name!r} gives values that are not numbers, as when its "
                "weights overflow in 16 bits. Use a copy in float32, or another encoder."
            )
        return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]

    def _on_onnx(self, graph: Path) -> States:
        session = open_session(graph)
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
        from rerank.scorers.transformer import LOADING, encoder_precision, forward_of

        with LOADING, library_bars_hidden():
            config = transformers.AutoConfig.from_pretrained(
                self.files.folder, trust_remote_code=False
            )
            # Of a model with a decoder, such as T5, only the encoder is wanted.
            halved = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
            kind = transformers.AutoModelForTextEncoding if halved else transformers.AutoModel
            model = kind.from_pretrained(
                self.files.folder, use_safetensors=True, trust_remote_code=False
            )
        place, names = resolve_device(device), ["input_ids", "attention_mask"]
        self._budget = _TOKENS_PER_BATCH["cpu" if place.type == "cpu" else "gpu"]
        self.on_gpu = place.type != "cpu"
        if int8 and place.type == "cpu":
            forward = int8_forward(model.float(), names, torch.get_num_threads())
        else:
            forward = forward_of(model, names, place, encoder_precision(place))

        def states(*arrays: Ints) -> Floats:
            with torch.inference_mode():
                return forward(dict(zip(names, map(torch.from_numpy, arrays), strict=True))).numpy()

        return states
