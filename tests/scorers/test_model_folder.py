import errno
import hashlib
import json
import os
import shutil

import numpy as np
import pytest
import safetensors.numpy

from rerank import ModelError, Reranker
from rerank.scorers.light.folder import SHIPPED_ROOT, ModelFolder
from rerank.scorers.light.torch_engine import load_network
from rerank.training.saving import save_model
from tests.ranking.support import ANSWER, KETTLE, QUESTION


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_ROOT / "decatt", tmp_path / "model")


@pytest.mark.parametrize(
    "name", ["model.json", "vocabulary.json", "lexicon.safetensors", "network.onnx"]
)
@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_damaged_file_is_named(folder, name, damage):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage == "cut":
        (folder / name).write_bytes(content[:-9])
    with pytest.raises(ModelError, match=name):
        Reranker(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format version 3.*Upgrade"),
        ({"window": 0}, "window must be"),
        ({"answer_threshold": "high"}, "damaged"),
        ({"scripts": None}, "scripts must be a list"),
        ({"labels": ["no", "yes"]}, "pair classifier"),
    ],
)
def test_a_manifest_that_cannot_serve_is_refused(folder, change, message):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ModelError, match=message):
        Reranker(folder)


@pytest.mark.parametrize(
    ("name", "key", "change"),
    [
        ("network.safetensors", "head_output.weight", lambda array: array * np.nan),
        ("network.safetensors", "word_hidden.weight", lambda array: array[:, 1:].copy()),
        ("lexicon.safetensors", "scales", lambda array: array * np.inf),
        ("lexicon.safetensors", "codes", lambda array: array[:, 16:].copy()),
        ("lexicon.safetensors", "weights", lambda array: array[1:]),
    ],
)
def test_bad_weights_with_the_right_checksums_are_refused(folder, name, key, change):
    arrays = safetensors.numpy.load_file(folder / name)
    safetensors.numpy.save_file(arrays | {key: change(arrays[key])}, folder / name)
    manifest = json.loads((folder / "model.json").read_text())
    manifest["sha256"][name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    (folder / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=folder.name):
        Reranker(folder)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ModelError, match="decatt or abcnn3"):
        Reranker("deccat")


def test_a_transformers_folder_can_run_no_code(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ModelError, match="Cannot load"):
        Reranker(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_leaves_the_old_model_and_the_users_files(folder, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old = ModelFolder(folder)
    parts = load_network(old), old.lexicon, old.info
    (folder / "notes.txt").write_text("mine")
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="No space left"):
        patch.setattr(os, "fsync", no_space)
        save_model(folder, *parts, "new card")
    assert [path.name for path in folder.parent.iterdir()] == ["model"]
    assert Reranker(folder).rank(QUESTION, KETTLE)[0].text == ANSWER
    save_model(folder, *parts, "new card")
    assert [(folder / name).read_text() for name in ("README.md", "notes.txt")] == [
        "new card",
        "mine",
    ]
