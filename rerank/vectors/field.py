"""The similarities of hits from the user's own `dense_vector` or `knn_vector` field.

The server computes them, in a search over just those hits. So the vectors may be quantised or
outside `_source`, and none is sent.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from rerank.errors import ModelError
from rerank.settings import MAX_DEPTH, Settings
from rerank.text.markup import without_markup
from rerank.vectors.cached_encoder import load_encoder
from rerank.vectors.source import Cluster, Comparison, Hit, Similarities

_DOCUMENTS_CHECKED, _FIELDS_CHECKED = 5, 3
# Another encoder gives about 0, and a relative of the right one up to 0.7.
_LEAST_AGREEMENT = 0.8
_INDEXES_REMEMBERED, _SECONDS_BEFORE_RETRY = 1_000, 60
# From a kNN score to the cosine, for vectors of unit length.
_COSINES: dict[str, Callable[[float], float]] = {
    "cosine": lambda score: 2 * score - 1,
    "dot_product": lambda score: 2 * score - 1,
    "l2_norm": lambda score: 1 - (1 / score - 1) / 2,
    "max_inner_product": lambda score: score - 1 if score >= 1 else 1 - 1 / score,
    "knn_vector": lambda score: score - 2,
}
_COSINE_SCRIPT = "2 + cosineSimilarity(params.vector, doc[params.field])"  # never negative
# What model cards ask to put before a text, where the model's config does not.
_PROMPTS = ("", "passage: ", "query: ", "search_document: ")


class VectorField:
    """Raises ModelError where the vectors cannot be used."""

    def __init__(self, settings: Settings) -> None:
        self._is_opensearch = settings.opensearch
        self.path, self.encoder = settings.vector_field or "", None
        if settings.encoder:
            self.encoder = load_encoder(settings.encoder, settings)
        self._measures: dict[str, str] = {}  # by concrete index, whose fields never change
        self._agreements: dict[str, tuple[float, float]] = {}  # with when each expires

    def question_vector(self, question: str) -> list[float]:
        if not self.encoder:
            raise ModelError(
                f"There is no vector of the question to compare with {self.path}. Name the model "
                "that made that field with --encoder, or search it with a query_vector."
            )
        return self.encoder.question(question).tolist()

    def similarities(self, asked: Comparison) -> Similarities | None:
        if asked.encoding or not (cluster := asked.cluster):
            return None
        if not (vector := asked.query_vector):
            vector = self.question_vector(asked.question)
            self._check(cluster, asked.hits, asked.texts_of)
        cosines = self._cosines(cluster, asked.hits, vector)
        if all(map(math.isnan, cosines)):
            raise ModelError(f"No hit has a vector in {self.path}. Check --vector-field.")
        if not self.encoder:
            return Similarities(cosines)
        return Similarities(list(map(self.encoder.rescaled, cosines)), self.encoder.info)

    def _check(
        self, cluster: Cluster, hits: Sequence[Hit], texts: Callable[[Any], list[str]]
    ) -> None:
        """Encode a few hits of each index, once, and compare that with their stored vectors."""
        assert self.encoder
        for name in sorted({hit.get("_index", "") for hit in hits}):
            agreement, expires = self._agreements.get(name, (1, 0))
            if expires < time.monotonic():
                some = [hit for hit in hits if hit.get("_index") == name][:_DOCUMENTS_CHECKED]
                each = [self._agreement(cluster, hit, texts(hit)) for hit in some]
                if known := [value for value in each if not math.isnan(value)]:
                    agreement = statistics.median(known)
                    # Those documents may have been edited since they were encoded.
                    seconds = math.inf if agreement >= _LEAST_AGREEMENT else _SECONDS_BEFORE_RETRY
                    self._agreements[name] = agreement, time.monotonic() + seconds
            if agreement < _LEAST_AGREEMENT:
                raise ModelError(
                    f"{self.encoder.name} did not make the vectors in {self.path}: its own for the "
                    f"same documents have a similarity of {agreement:.2f} to them. Name their "
                    "model with --encoder, and the fields that it read with --field."
                )

    def _agreement(self, cluster: Cluster, hit: Hit, texts: list[str]) -> float:
        """The vector may be of all the fields, or of one, and with a prompt or without."""
        encoder: Any = self.encoder
        wordings = dict.fromkeys([" ".join(texts), *sorted(texts, key=len)[-_FIELDS_CHECKED:]])
        plain = list(map(without_markup, wordings))
        best = math.nan
        for text in (prompt + text for prompt in _PROMPTS for text in plain):
            [vector] = encoder.vectors([text], [], most_tokens=None)
            [cosine] = self._cosines(cluster, [hit], vector.tolist())
            if (
                math.isnan(cosine)
                or (best := max(encoder.rescaled(cosine), best)) >= _LEAST_AGREEMENT
            ):
                break
        return best

    def _cosines(
        self, cluster: Cluster, hits: Sequence[Hit], vector: Sequence[float]
    ) -> list[float]:
        keys = [(hit.get("_index", ""), hit.get("_id", "")) for hit in hits]
        indexes, ids = (sorted(set(column)) for column in zip(*keys, strict=True))
        count = min(len(indexes) * len(ids), MAX_DEPTH)
        only_these = [{"terms": {"_index": indexes}}, {"ids": {"values": ids}}]
        length = math.hypot(*vector) or 1  # a dot product is refused any other than 1
        vector = [value / length for value in vector]
        measures = {name: self._measure(cluster, name) for name in indexes}
        if "knn_vector" in measures.values():  # exact, and the same for every engine and space
            script = {"source": _COSINE_SCRIPT, "params": {"vector": vector, "field": self.path}}
            encoded = {"bool": {"filter": [*only_these, {"exists": {"field": self.path}}]}}
            search: Any = {"query": {"script_score": {"query": encoded, "script": script}}}
            measures = dict.fromkeys(measures, "knn_vector")
        else:
            near = {"field": self.path, "query_vector": vector, "filter": only_these}
            search = {"knn": near | {"k": count, "num_candidates": count}}
        if (found := cluster.search(search | {"size": count, "_source": False})) is None:
            raise ModelError(
                f"The cluster refused a kNN search of {self.path}. It must be an indexed "
                f"dense_vector of {len(vector)} floats on Elasticsearch 8.15 or later, or such a "
                "knn_vector on OpenSearch."
            )
        cosines = {
            (h["_index"], h["_id"]): _COSINES[measures[h["_index"]]](h["_score"]) for h in found
        }
        return [min(1, max(-1, cosines[key])) if key in cosines else math.nan for key in keys]

    def _measure(self, cluster: Cluster, name: str) -> str:
        """A caller who may not read the mapping gets the default."""
        if name not in self._measures:
            index, path = quote(name, safe=""), quote(self.path, safe="")
            if not (reply := cluster.read(f"/{index}/_mapping/field/{path}")):
                return "knn_vector" if self._is_opensearch else "cosine"
            own = reply.get(name, {}).get("mappings", {}).get(self.path, {}).get("mapping", {})
            if len(self._measures) >= _INDEXES_REMEMBERED:
                self._measures, self._agreements = {}, {}
            spec: Any = next(iter(own.values()), {})
            is_knn = spec.get("type") == "knn_vector"
            self._measures[name] = "knn_vector" if is_knn else spec.get("similarity", "cosine")
        return self._measures.get(name, "cosine")
