"""Finding a sentence encoder's files, on the hub or in a folder, and naming their revision."""

import contextlib
import fnmatch
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rerank.errors import ModelError, require
from rerank.scorers.hub_bars import library_bars_hidden
from rerank.scorers.loading import HUB_ID

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# In order of preference. Those with 8-bit weights are about three times as fast on a CPU.
GRAPHS = (
    "onnx/model_quantized.onnx", "onnx/model_quint8_avx2.onnx", "onnx/model.onnx",
    "model_quantized.onnx", "model.onnx",
)  # fmt: skip
_CONFIGS = (
    "config.json", "config_sentence_transformers.json", "modules.json", "sentence_bert_config.json",
    "tokenizer.json", "tokenizer_config.json", "[0-9]_*/config.json", "[0-9]_*/model.safetensors",
)  # fmt: skip
_TORCH_WEIGHTS = ("model*.safetensors", "model.safetensors.index.json")


class EncoderFiles(NamedTuple):
    name: str  # a hub id, or an absolute path
    revision: str  # the hub's commit, or a digest of the files
    files: tuple[str, ...]
    folder: Path


def find_encoder(name: str, *, onnx: bool = True) -> EncoderFiles:
    """Return a folder's files as they are now, or download a hub model's latest."""
    path = Path(name).expanduser()
    if path.is_dir():
        files = _needed(name, _listed(path), onnx)
        digest = hashlib.sha256()
        for file in files:
            with (path / file).open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return EncoderFiles(str(path.absolute()), digest.hexdigest()[:40], files, path)
    if not HUB_ID.fullmatch(name) or path.parent.is_dir():
        raise ModelError(f"There is no encoder in {name!r}. Name a folder, or a hub model's id.")
    with _hub(name) as hub:
        # Offline, this gives what the cache has.
        snapshot = Path(hub.snapshot_download(name, allow_patterns=list(_CONFIGS)))
        try:
            present = hub.list_repo_files(name, revision=snapshot.name)
        except Exception:
            present = _listed(snapshot)
    return fetch_encoder(name, snapshot.name, _needed(name, present, onnx))


def fetch_encoder(name: str, revision: str, files: Sequence[str]) -> EncoderFiles:
    """Return just this revision. Files that are in the hub's cache cost no request."""
    if Path(name).is_absolute():
        found = find_encoder(name)
        if found.revision != revision:
            raise ModelError(f"The files of the encoder in {name} have changed.")
        return found
    with _hub(name) as hub:
        paths = [Path(hub.hf_hub_download(name, file, revision=revision)) for file in files]
    return EncoderFiles(name, revision, tuple(files), paths[files.index("tokenizer.json")].parent)


def _listed(folder: Path) -> list[str]:
    paths = (*folder.glob("*"), *folder.glob("*/*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _needed(name: str, present: Sequence[str], onnx: bool) -> tuple[str, ...]:
    def matching(patterns: Sequence[str]) -> list[str]:
        return sorted(file for pattern in patterns for file in fnmatch.filter(present, pattern))

    graph = next(filter(present.__contains__, GRAPHS), None) if onnx else None
    weights = matching([graph, f"{graph}_data", f"{graph}.data"] if graph else _TORCH_WEIGHTS)
    if not weights or "tokenizer.json" not in present:
        raise ModelError(
            f"{name!r} is not a sentence encoder that rerank can run. It needs tokenizer.json, "
            "and onnx/model.onnx or model.safetensors."
        )
    return (*matching(_CONFIGS), *weights)


@contextlib.contextmanager
def _hub(name: str) -> Iterator[Any]:
    hub = require("huggingface_hub", extra="vectors", purpose=f"The encoder {name!r}")
    try:
        with library_bars_hidden():
            yield hub
    except Exception as error:  # the client raises many unrelated classes
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Cannot download the encoder {name!r} ({cause}). Check the name and the network."
        ) from error
