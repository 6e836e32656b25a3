"""The promises of docs/upgrading.md. Never regenerate a fixture to make these pass."""

import functools
import json
import tomllib
from collections import defaultdict

import pytest

from rerank import Reranker
from rerank.scorers.light.folder import ModelFolder
from rerank.settings import load_settings
from tests import format_2
from tests.engines import VARIANTS, scorer_on
from tests.format_1 import CASES, FIXTURES, MODELS
from tests.public_surface import surface

QUERY = "when do kettles boil?"
TEXTS = ["The kettle boils in 2 minutes.", "A toaster.", "水壺"]
RELEVANCE = {
    "model-v1": [0.56135, 0.15978, 0.09944],
    "model-v1-abcnn3": [0.62514, 0.21948, 0.13245],
}
RUNS = [(name, engine) for name in MODELS for engine in ("default", "onnx", "torch")]
RUNS += [("model-v1", variant) for variant in VARIANTS]
TOLERANCE = defaultdict(lambda: 3e-4, onnx=1e-5, torch=1e-5)  # of relevance. The kernel has 16 bits


def test_every_name_that_release_3_documents_is_still_public():
    documented = (FIXTURES / "documented-v3.txt").read_text().splitlines()
    assert sorted(set(documented) - surface()) == []


def test_a_settings_file_of_format_1_is_read_whole(monkeypatch):
    monkeypatch.delenv("RERANK_HOME")
    monkeypatch.setenv("RERANK_CONFIG", str(path := FIXTURES / "settings-v1.toml"))
    written = tomllib.loads(path.read_text()) | {"field": ("title^2", "body")}
    written |= {name: str(FIXTURES / written[name]) for name in ("home", "es_ca_certs", "model")}
    assert {name: getattr(load_settings(), name) for name in written} == written


@functools.cache
def reranker_of(name, engine):
    """The language is named, as some cases are in none."""
    folder = ModelFolder(FIXTURES / name)
    model = folder.path if engine == "default" else scorer_on(folder, engine)
    return Reranker(model, language="en")


@pytest.mark.parametrize(("name", "engine"), RUNS)
def test_a_ranking_model_of_format_1_scores_as_it_did(name, engine):
    found = reranker_of(name, engine).relevance(QUERY, TEXTS)
    assert found == pytest.approx(RELEVANCE[name], abs=1e-4)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("name", "engine"), RUNS)
def test_each_rule_of_format_1_gives_release_1s_scores(name, engine, case):
    pinned = json.loads((FIXTURES / "scores-v1.json").read_text())[name][case]
    assert reranker_of(name, engine).relevance(*CASES[case]) == pytest.approx(
        pinned, abs=TOLERANCE[engine]
    )


@pytest.mark.parametrize("case", format_2.CASES)
@pytest.mark.parametrize(("name", "engine"), [(n.replace("v1", "v2"), e) for n, e in RUNS])
def test_each_rule_of_format_2_gives_its_pinned_scores(name, engine, case):
    pinned = json.loads((FIXTURES / "scores-v2.json").read_text())[name][case]
    found = reranker_of(name, engine).relevance(*format_2.CASES[case])
    assert found == pytest.approx(pinned, abs=TOLERANCE[engine])
