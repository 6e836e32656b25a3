"""The vectors that an index of ours keeps, and the encoder that made them."""

import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rerank.errors import ModelError, RerankError, require
from rerank.forking import Lock
from rerank.indexer.records import Record
from rerank.indexer.vectors import Encoding, TextEncoder, Vector
from rerank.settings import Settings
from rerank.text.language import language_of
from rerank.vectors.encoder_files import ENGLISH, MULTILINGUAL, fetch_encoder
from rerank.vectors.source import Comparison, Similarities

if TYPE_CHECKING:
    from rerank.vectors.cached_encoder import CachedEncoder

_OTHER_LANGUAGES_SHARE = 0.05
_SECONDS_BEFORE_RETRY = 60
_ENCODERS_KEPT = 4


class IndexVectors:
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = Lock()
        self._loaded: dict[Encoding, CachedEncoder] = {}
        self._failed: dict[Encoding, tuple[float, str]] = {}

    def for_load(
        self, wanted: bool | str | None, current: Encoding | None, sample: Sequence[Record]
    ) -> TextEncoder | None:
        """`wanted` is as `Searcher.add` takes it. `sample` decides the default."""
        if wanted is False or not (wanted or current):
            return None
        require("simsimd", extra="vectors", purpose="Keeping vectors")
        if current and not isinstance(wanted, str):
            encoding, encoder = current, self._fetched(current)
        else:
            from rerank.vectors.cached_encoder import load_encoder

            name = wanted if isinstance(wanted, str) else default_encoder(sample)
            encoder = load_encoder(name, self._settings)
            encoding = Encoding(*encoder.files[:3], encoder.dimension, encoder.unrelated)
            if current and current.facts() == encoding.facts():
                encoding = current
        return TextEncoder(encoding, functools.partial(encoder.vectors, most_tokens=None))

    def similarities(self, asked: Comparison) -> Similarities | None:
        if not (encoding := asked.encoding):
            return None
        if (vector := self.question_vector(asked.question, encoding, asked.notices)) is None:
            return None
        return Similarities(encoding.similarities(vector, asked.stored), self._kept(encoding).info)

    def question_vector(
        self, question: str, encoding: Encoding, notices: list[str]
    ) -> Vector | None:
        """Without one the search goes on, and `notices` gains the reason."""
        try:
            if not (encoder := self._kept(encoding)).cannot_read(question):
                from rerank.vectors.cached_encoder import quantised

                return quantised(encoder.question(question)[None])[0]
            why = f"Much of the question is outside the vocabulary of {encoding.encoder}."
        except RerankError as error:
            why = str(error)
        if (notice := f"The index's vectors were not used. {why}") not in notices:
            notices.append(notice)
        return None

    def _kept(self, encoding: Encoding) -> "CachedEncoder":
        with self._lock:
            if encoding not in self._loaded:
                retry, why = self._failed.get(encoding, (0, ""))
                if time.monotonic() < retry:  # or every question would wait for a failing download
                    raise ModelError(why)
                if len(self._loaded) == _ENCODERS_KEPT:
                    self._loaded.clear()
                try:
                    require("simsimd", extra="vectors", purpose="Searching vectors")
                    self._loaded[encoding] = self._fetched(encoding)
                except RerankError as error:
                    self._failed[encoding] = time.monotonic() + _SECONDS_BEFORE_RETRY, str(error)
                    raise
            return self._loaded[encoding]

    def _fetched(self, encoding: Encoding) -> "CachedEncoder":
        from rerank.vectors.cached_encoder import CachedEncoder

        try:
            files = fetch_encoder(encoding.encoder, encoding.revision, encoding.files)
            if (encoder := CachedEncoder(files, self._settings)).dimension != encoding.dimension:
                raise ModelError(f"Its config cuts vectors to {encoder.dimension} numbers.")
            return encoder
        except ModelError as error:
            raise ModelError(
                f"The encoder that made the index's vectors is missing or has changed: {error} "
                "Restore it, or encode the records again with: rerank index --encoder MODEL"
            ) from error


def default_encoder(sample: Sequence[Record]) -> str:
    others = sum(language_of(record.title, [record.text]) != "en" for record in sample)
    return MULTILINGUAL if others > _OTHER_LANGUAGES_SHARE * len(sample) else ENGLISH
