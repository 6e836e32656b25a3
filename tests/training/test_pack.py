"""Building a language pack, with a stand-in for the encoder, which would take minutes."""

import types

import numpy as np
import pytest
from click.testing import CliRunner
from tokenizers import Tokenizer, models, pre_tokenizers

from rerank.cli import main
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.loading import load_scorer

DANISH = {"bil": "car", "pris": "price", "vejret": "weather", "køretøj": "vehicle"}


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    """It knows four Danish words, and its space is the lexicon's, turned."""
    base, letters = ModelFolder("decatt").lexicon, ["?", "▁", *"abcdefghijklmnopqrstuvwxyzæøå"]
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((192, 192)))[0]
    tokenizer = Tokenizer(models.Unigram([(letter, -1.0) for letter in letters], 0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    def vectors(words):
        return base.describe([DANISH.get(word, word) for word in words])[0] @ turn

    own = types.SimpleNamespace(
        vectors=vectors,
        token_vectors=lambda ids: vectors([letters[at] for at in ids]),
        encoder=types.SimpleNamespace(files=types.SimpleNamespace(folder=tmp_path)),
    )
    monkeypatch.setattr("rerank.training.packs.Teacher", lambda *_: own)
    monkeypatch.setenv("RERANK_PACKS", str(tmp_path / "packs"))


def test_the_command_builds_a_pack_that_the_models_then_use(encoder, tmp_path):
    assert not load_scorer("decatt").reads("da")
    result = CliRunner().invoke(main, ["pack", "da"])
    assert result.output == f"Wrote {tmp_path / 'packs' / 'da.pack'}.\n"
    danish = load_scorer("abcnn3").in_language("da")
    vehicle, weather = danish.score("bil", ["Køretøj", "Vejret"])
    assert vehicle > weather + 1
    _, _, (common, rare), _ = danish.tokeniser.lexicon.describe(["og", "køretøj"])
    assert common < 0.1 < 0.5 < rare


@pytest.mark.parametrize("language", ["ja", "hi", "en", "German", "../de"])
def test_a_language_that_cannot_have_a_pack_is_refused(language):
    result = CliRunner().invoke(main, ["pack", language])
    assert result.exit_code == 1
    assert "Name one of ar, bg, ca" in result.output
