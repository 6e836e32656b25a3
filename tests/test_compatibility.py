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
RELEVANCE = {
    "model-v1": [0.56135, 0.15978, 0.09944],
    "model-v1-abcnn3": [0.62514, 0.21948, 0.13245],
}


def test_nothing_public_has_gone_or_moved():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_all_that_is_public_is_pinned():
    assert sorted(surface() - set(PINNED.read_text().splitlines())) == []


@pytest.mark.parametrize("engine", ["default", "onnx", "torch"])
@pytest.mark.parametrize("name", RELEVANCE)
def test_a_ranking_model_of_format_1_scores_as_it_did(name, engine):
    folder = ModelFolder(FIXTURES / name)
    engines = {"onnx": OnnxEngine(folder, 1), "torch": TorchEngine(folder, torch.device("cpu"))}
    model = folder.path if engine == "default" else LightScorer(folder, engines[engine])
    assert Reranker(model).relevance(QUERY, TEXTS) == pytest.approx(RELEVANCE[name], abs=1e-4)
