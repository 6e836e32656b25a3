"""Re-rank search hits. The names exported here are public; all else is private."""

import importlib
from typing import TYPE_CHECKING, Any

from rerank.errors import (
    BackendError,
    ConfigError,
    IndexNotFoundError,
    InputError,
    MissingExtraError,
    ModelError,
    RerankError,
)

if TYPE_CHECKING:
    from rerank.evaluation.compare import evaluate
    from rerank.evaluation.tune import tune
    from rerank.ranking.reranker import Reranker
    from rerank.ranking.results import RankedHit, Ranking
    from rerank.scorers.pair_classifier import PairClassifier
    from rerank.scorers.protocol import Scorer
    from rerank.search.searcher import Searcher
    from rerank.training.run import adapt, train

__version__ = "0.4.0"

__all__ = [
    "BackendError",
    "ConfigError",
    "IndexNotFoundError",
    "InputError",
    "MissingExtraError",
    "ModelError",
    "PairClassifier",
    "RankedHit",
    "Ranking",
    "RerankError",
    "Reranker",
    "Scorer",
    "Searcher",
    "adapt",
    "evaluate",
    "train",
    "tune",
]

# Imported on first use, so that `rerank --help` loads nothing heavy.
_MODULES = {
    "PairClassifier": "rerank.scorers.pair_classifier",
    "RankedHit": "rerank.ranking.results",
    "Ranking": "rerank.ranking.results",
    "Reranker": "rerank.ranking.reranker",
    "Scorer": "rerank.scorers.protocol",
    "Searcher": "rerank.search.searcher",
    "adapt": "rerank.training.run",
    "evaluate": "rerank.evaluation.compare",
    "train": "rerank.training.run",
    "tune": "rerank.evaluation.tune",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'rerank' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
