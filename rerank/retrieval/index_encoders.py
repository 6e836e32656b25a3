"""Which sentence encoder an index has, and keeping it loaded."""

import hashlib
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rerank.errors import ModelError, RerankError, require
from rerank.forking import Lock
from rerank.indexer.encoding import TextEncoder
from rerank.indexer.records import Record
from rerank.indexer.vectors import Encoding, Vector, quantised
from rerank.settings import Settings
from rerank.text.chinese import has_han

if TYPE_CHECKING:
    from rerank.scorers.sentence_encoder import SentenceEncoder

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_CHINESE_SHARE = 0.05
_SECONDS_BEFORE_RETRY = 60
_ENCODERS_KEPT = 4
# None of these answers any of those.
_UNRELATED_QUESTIONS = ("when is the next train", "cheap running shoes", "why does my tooth ache?")
_UNRELATED_TEXTS = (
    "Simmer the lentils with an onion until they are soft.",
    "The function returns a sorted copy of the list.",
    "Parliament passed the budget after a long debate about pensions.",
    "Jupiter has a faint system of rings, made of dust.",
)


class Encoders:
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = Lock()
        self._loaded: dict[Encoding, SentenceEncoder] = {}
        self._failed: dict[Encoding, tuple[float, str]] = {}

    def for_load(
        self, wanted: bool | str | None, current: Encoding | None, sample: Sequence[Record]
    ) -> TextEncoder | None:
        """`wanted` is as `Searcher.add` takes it. `sample` decides the default."""
        from rerank.scorers.encoder_files import find_encoder

        if wanted is False or not (wanted or current):
            return None
        require("simsimd", extra="vectors", purpose="Keeping vectors")
        if current and not isinstance(wanted, str):
            encoding, encoder = current, self._fetched(current)
        else:
            from rerank.scorers.sentence_encoder import SentenceEncoder

            name = wanted if isinstance(wanted, str) else default_encoder(sample)
            encoder = SentenceEncoder(find_encoder(name), self._settings.device)
            own = encoder.files.name, encoder.files.revision
            same = current and (current.encoder, current.revision) == own
            encoding = current if current and same else _described(encoder)
        digest = hashlib.sha256(repr((self._settings.index, encoding)).encode()).hexdigest()[:16]
        journal = self._settings.home_folder / "unfinished" / f"{digest}.sqlite"
        return TextEncoder(encoding, encoder.encode, journal)

    def question_vector(
        self, question: str, encoding: Encoding, notices: list[str]
    ) -> Vector | None:
        """Without one the search goes on, and `notices` gains the reason."""
        try:
            encoder = self._kept(encoding)
            if encoder.can_read(question):
                return quantised(encoder.encode([question], questions=True))[0]
            why = f"Much of the question is outside the vocabulary of {encoding.encoder}."
        except RerankError as error:
            why = str(error)
        if (notice := f"The index's vectors were not used. {why}") not in notices:
            notices.append(notice)
        return None

    def _kept(self, encoding: Encoding) -> "SentenceEncoder":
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

    def _fetched(self, encoding: Encoding) -> "SentenceEncoder":
        from rerank.scorers.encoder_files import fetch_encoder
        from rerank.scorers.sentence_encoder import SentenceEncoder

        try:
            files = fetch_encoder(encoding.encoder, encoding.revision, encoding.files)
        except ModelError as error:
            raise ModelError(
                f"The encoder that made the index's vectors is missing or has changed: {error} "
                "Restore it, or encode the records again with: rerank index --encoder MODEL"
            ) from error
        return SentenceEncoder(files, self._settings.device)


def default_encoder(sample: Sequence[Record]) -> str:
    chinese = sum(has_han(record.title) or has_han(record.text) for record in sample)
    return MULTILINGUAL if chinese > _CHINESE_SHARE * len(sample) else ENGLISH


def _described(encoder: "SentenceEncoder") -> Encoding:
    questions = encoder.encode(_UNRELATED_QUESTIONS, questions=True)
    unrelated = float((questions @ encoder.encode(_UNRELATED_TEXTS).T).mean())
    name, revision, files, _ = encoder.files
    return Encoding(name, revision, files, questions.shape[1], round(min(unrelated, 0.99), 3))
