"""Which of a model's files make a sentence encoder, and the name of their revision."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from rerank.errors import ModelError
from rerank.scorers.model_files import GRAPHS, ModelFiles, fetch_files, find_files, is_hub_id

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Indexes and the cache's keys hold the list of files, so these patterns are part of their formats.
_CONFIGS = (
    "config.json", "config_sentence_transformers.json", "modules.json", "sentence_bert_config.json",
    "tokenizer.json", "tokenizer_config.json", "[0-9]_*/config.json", "[0-9]_*/model.safetensors",
)  # fmt: skip

EncoderFiles = ModelFiles


def find_encoder(name: str, *, onnx: bool = True) -> EncoderFiles:
    """Return a folder's files as they are now, or a hub model's as they were downloaded."""
    local = Path(name).expanduser().is_dir()
    if not (local or is_hub_id(name)):
        raise ModelError(f"There is no encoder in {name!r}. Name a folder, or a hub model's id.")
    found = find_files(name, _CONFIGS, GRAPHS if onnx else (), proof="modules.json")
    if not local:
        return found
    digest = hashlib.sha256()
    for file in found.files:
        with (found.folder / file).open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return found._replace(name=str(found.folder.absolute()), revision=digest.hexdigest()[:40])


def fetch_encoder(name: str, revision: str, files: Sequence[str]) -> EncoderFiles:
    """Return just this revision."""
    if not Path(name).is_absolute():
        return fetch_files(name, revision, files)
    if (found := find_encoder(name)).revision != revision:
        raise ModelError(f"The files of the encoder in {name} have changed.")
    return found
