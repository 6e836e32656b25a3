"""From what a user calls a model to a scorer."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from rerank.errors import InputError, ModelError
from rerank.forking import delaying_forks
from rerank.scorers.base import BaseScorer, CustomScorer
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.light.scorer import LightScorer, open_engine
from rerank.scorers.model_files import is_hub_id
from rerank.scorers.protocol import Scorer
from rerank.scorers.transformer import open_cross_encoder
from rerank.text.language import language_of

Model = str | os.PathLike[str] | Scorer

_TEXTS_SAMPLED = 200


def default_cross_encoder(texts: Sequence[str]) -> str:
    """The English teacher of the shipped models, or for other languages the multilingual one."""
    sample = texts[:: len(texts) // _TEXTS_SAMPLED + 1]
    if sum(language_of(text) != "en" for text in sample) > len(sample) / 4:
        return "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    return "cross-encoder/ms-marco-MiniLM-L6-v2"


@delaying_forks()
def load_scorer(
    model: Model, device: str = "cpu", threads: int | None = None, *, refines: bool = False
) -> BaseScorer:
    if isinstance(model, BaseScorer):
        return model
    if isinstance(model, Scorer):
        return CustomScorer(model)
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            "A model is a name, a folder, or an object with a method score(query, texts), "
            f"not {type(model).__name__}."
        )
    if _is_transformer(model):
        return open_cross_encoder(str(model), device, threads, int8="auto" if refines else False)
    folder = ModelFolder(model)
    if folder.info.labels:
        raise ModelError(
            f"{folder.path} holds a pair classifier, not a ranking model. "
            "Use it through PairClassifier or `rerank classify`."
        )
    scorer = LightScorer(folder, open_engine(folder, device, threads))
    try:
        logits = scorer.score("word", ["word"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise folder.misfit(error) from error
    if not math.isfinite(logits[0]):
        raise folder.misfit("its scores are not numbers")
    return scorer


def engine_name(model: str, device: str) -> str:
    """Say what would run the model. A cross-encoder is not downloaded to find that out."""
    if _is_transformer(model):
        return "torch, or ONNX Runtime if it has an ONNX file"
    return open_engine(ModelFolder(model), device, None).name


def _is_transformer(model: str | os.PathLike[str]) -> bool:
    path = Path(model).expanduser()
    if model in SHIPPED or (path / MANIFEST).exists():
        return False
    if path.exists():
        return (path / "config.json").exists()
    return isinstance(model, str) and is_hub_id(model)
