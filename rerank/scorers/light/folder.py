"""The model folder: data only, so opening one can run no code."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import numpy as np
import safetensors.numpy

from rerank.errors import ModelError
from rerank.forking import cached_property
from rerank.scorers.light.lexicon import Floats, Lexicon
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.scorers.light.tokeniser_v2 import WholesTokeniser

SHIPPED = ("decatt", "abcnn3")
SHIPPED_ROOT = Path(__file__).parents[2] / "weights"

MANIFEST = "model.json"
VOCABULARY = "vocabulary.json"
LEXICON = "lexicon.safetensors"
WEIGHTS = "network.safetensors"
GRAPH = "network.onnx"
CARD = "README.md"

# By format version. A released format's tokeniser never changes.
TOKENISERS: dict[int, type[Tokeniser]] = {1: Tokeniser, 2: WholesTokeniser}


@dataclass(frozen=True)
class ModelInfo:
    architecture: str
    network: dict[str, Any] = field(default_factory=dict)  # the architecture's options
    labels: list[str] = field(default_factory=list)  # a classifier's classes; none for a ranker
    max_query_words: int = 64
    window: int = 320  # words of a text that the network reads at once
    scripts: list[str] = field(default_factory=lambda: ["LATIN"])
    first_stage_weight: float = 0.2
    short_text_share: float = 1.0  # stored, and no longer used
    logit_scale: float = 1.0  # relevance = sigmoid(scale * the network's output + shift)
    logit_shift: float = 0.0
    answer_threshold: float = 0.5  # below this relevance a hit is no good answer
    training: dict[str, Any] = field(default_factory=dict)  # data, teachers, licences, figures
    format_version: int = 1  # a model that is tuned from this one keeps it


class ModelFolder:
    def __init__(self, model: str | os.PathLike[str]) -> None:
        """Open a shipped model by its name, or any by its path."""
        self.path = SHIPPED_ROOT / model if model in SHIPPED else Path(model).expanduser()
        if not (self.path / MANIFEST).is_file():
            raise ModelError(
                f"{str(model)!r} is not a model: {self.path / MANIFEST} is missing. "
                f"Name {' or '.join(SHIPPED)}, or a folder that `rerank train` wrote."
            )
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            self._check_version(manifest["format_version"])
            self._digests: dict[str, str] = dict(manifest.pop("sha256"))
            self.info = ModelInfo(**manifest)
            _check_ranges(self.info)
        except (ValueError, TypeError, KeyError, AttributeError, OSError) as error:
            raise self._damaged(MANIFEST, repr(error)) from error

    def read(self, name: str) -> bytes:
        try:
            content = (self.path / name).read_bytes()
        except OSError as error:
            raise self._damaged(name, str(error.strerror)) from error
        if hashlib.sha256(content).hexdigest() != self._digests.get(name):
            raise self._damaged(name, f"its checksum is not the one in {MANIFEST}")
        return content

    @cached_property
    def lexicon(self) -> Lexicon:
        arrays = self._arrays(LEXICON)
        try:
            words = json.loads(self.read(VOCABULARY))
            if self.info.format_version == 1:
                arrays["weights"] = arrays["idf"]
            return Lexicon(words["vocabulary"], aliases=dict(words["aliases"]), **arrays)
        except (ValueError, TypeError, KeyError) as error:
            raise self._damaged(f"{VOCABULARY} or {LEXICON}", repr(error)) from error

    @cached_property
    def tokeniser(self) -> Tokeniser:
        return TOKENISERS[self.info.format_version](self.lexicon)

    def weights(self) -> dict[str, Floats]:
        return self._arrays(WEIGHTS)

    def _arrays(self, name: str) -> dict[str, Any]:
        try:
            arrays = safetensors.numpy.load(self.read(name))
        except safetensors.SafetensorError as error:
            raise self._damaged(name, str(error)) from error
        for key, array in arrays.items():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise self._damaged(name, f"{key} holds values that are not numbers")
        return arrays

    def _check_version(self, version: int) -> None:
        if version not in TOKENISERS:
            raise ModelError(
                f"The model in {self.path} has format version {version}, and this release of "
                f"rerank reads up to {max(TOKENISERS)}. Upgrade rerank."
            )

    def misfit(self, cause: object) -> ModelError:
        return self._damaged(WEIGHTS, f"the weights do not fit the architecture: {cause}")

    def _damaged(self, name: str, cause: str) -> ModelError:
        return ModelError(
            f"The model in {self.path} is damaged: {name} cannot be used ({cause}). "
            "Copy the folder again from its source, or train it again."
        )


def _check_ranges(info: ModelInfo) -> None:
    for name, kind in get_type_hints(ModelInfo).items():
        if kind is not float and not isinstance(getattr(info, name), get_origin(kind) or kind):
            raise ValueError(f"{name} must be a {kind.__name__}")
    for name in ("max_query_words", "window"):
        if getattr(info, name) < 1:
            raise ValueError(f"{name} must be a positive whole number")
    for name in ("first_stage_weight", "answer_threshold"):
        if not 0 <= getattr(info, name) <= 1:
            raise ValueError(f"{name} must be from 0 to 1")
    if not (0 < info.logit_scale < 1e6 and abs(info.logit_shift) < 1e6):
        raise ValueError("logit_scale must be positive, and logit_shift finite")


def check_destination(out: Path) -> None:
    """Refuse, before any training, a place whose content saving would destroy."""
    if out.exists() and not (out / MANIFEST).is_file() and (out.is_file() or any(out.iterdir())):
        raise ModelError(f"{out} exists and is not a model folder. Choose a new or empty folder.")


def folder_files(
    info: ModelInfo, lexicon: Lexicon, weights: dict[str, Floats], graph: bytes
) -> dict[str, bytes]:
    """Return the content of each file that `ModelFolder` reads."""
    words = {"vocabulary": lexicon.vocabulary, "aliases": lexicon.aliases}
    arrays: dict[str, Any] = {"codes": lexicon.codes, "scales": lexicon.scales, "idf": lexicon.idf}
    if info.format_version > 1:
        arrays["weights"] = lexicon.weights
    files = {
        VOCABULARY: json.dumps(words, ensure_ascii=False, separators=(",", ":")).encode(),
        LEXICON: safetensors.numpy.save(arrays),
        WEIGHTS: safetensors.numpy.save(weights),
        GRAPH: graph,
    }
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = asdict(info) | {"sha256": digests}
    return files | {MANIFEST: f"{json.dumps(manifest, ensure_ascii=False, indent=2)}\n".encode()}
