"""What a release promised. Never change a pinned line or a fixture to make these pass."""

from pathlib import Path

import pytest
import torch

from rerank import Reranker
from rerank.scorers.folder import ModelFolder
from rerank.scorers.light import LightScorer
from rerank.scorers.onnx_engine import OnnxEngine
from rerank.scorers.torch_engine import TorchEngine
from tests.public_surface import PINNED, surface

FIXTURES = Path(__file__).parent / "fixtures"
QUERY = "when do kettles boil?"
TEXTS = ["The kettle boils in 2 minutes.", "A toaster.", "水壺"]
RELEVANCE = [0.56296, 0.16047, 0.09916]


def test_nothing_public_has_gone_or_moved():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_all_that_is_public_is_pinned():
    assert sorted(surface() - set(PINNED.read_text().splitlines())) == []


@pytest.mark.parametrize("engine", ["default", "onnx", "torch"])
def test_a_ranking_model_of_format_1_scores_as_it_did(engine):
    folder = ModelFolder(FIXTURES / "model-v1")
    engines = {"onnx": OnnxEngine(folder, 1), "torch": TorchEngine(folder, torch.device("cpu"))}
    model = folder.path if engine == "default" else LightScorer(folder, engines[engine])
    assert Reranker(model).relevance(QUERY, TEXTS) == pytest.approx(RELEVANCE, abs=1e-4)
