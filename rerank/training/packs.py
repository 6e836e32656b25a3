"""Building a language pack: an encoder reads each word alone, and English shows the way from the
encoder's space to the lexicon's. Nothing is trained."""

import itertools
from pathlib import Path

import numpy as np
import wordfreq
from tokenizers import Tokenizer

from rerank.errors import InputError
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import CONTINUATION, Floats, Lexicon, unit
from rerank.scorers.light.packs import folded_forms, own_packs, pack_file
from rerank.text.language import script_of_language
from rerank.training.run import default_cache
from rerank.training.teacher import Teacher

ENCODER = "ibm-granite/granite-embedding-107m-multilingual"

_WORDS = 20_000  # more gain nothing over their pieces
_WORDS_FOR_PIECES, _ANCHORS = 50_000, 8_000
_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK", "ARABIC", "HEBREW")  # whose words the tokeniser finds
_LOANWORD = 10  # times as frequent in English: such a word keeps its English vector
_EVENING = 0.4  # a power of the map's singular values, as least squares makes words too alike
_UNLISTED = -7.5  # the log frequency at which IDF and weight reach those of an unknown word


def build_pack(
    language: str, out: Path | None, model: str, device: str, cache: Path | None
) -> Path:
    known = sorted(wordfreq.available_languages().keys() - {"en"})
    known = [own for own in known if script_of_language(own) in _SCRIPTS]
    if language not in known:
        raise InputError(f"No pack can be built for {language!r}. Name one of {', '.join(known)}.")
    base = ModelFolder(model).lexicon
    path = (out or own_packs()) / f"{language}.pack"
    path.parent.mkdir(parents=True, exist_ok=True)
    content = pack_content(language, base, Teacher(ENCODER, cache or default_cache(), device))
    # In one step, since a running service may open it at any moment.
    path.with_suffix(".part").write_bytes(content)
    return path.with_suffix(".part").replace(path)


def pack_content(language: str, base: Lexicon, encoder: Teacher) -> bytes:
    english, frequencies = _common_words("en", _WORDS), _common_words(language, _WORDS_FOR_PIECES)
    words = dict(itertools.islice(frequencies.items(), _WORDS))
    pieces = _pieces(list(frequencies), encoder)
    vectors, idf, weights = word_columns(words, list(pieces.values()), base, encoder)
    rows: dict[str, int] = {}  # of the commonest of the words that fold alike
    entries = [*words, *pieces]
    for row, (word, folded) in enumerate(zip(entries, folded_forms(entries), strict=True)):
        if word not in base.rows or english.get(word, 0) <= _LOANWORD * frequencies.get(word, 0):
            rows.setdefault(folded, row)
    kept = list(rows.values())
    return pack_file(language, base, list(rows), vectors[kept], idf[kept], weights[kept])


def word_columns(
    frequencies: dict[str, float], tokens: list[int], base: Lexicon, encoder: Teacher
) -> list[Floats]:
    """Return the vectors, IDF and weights of some words, then of some of the encoder's tokens."""
    english, alone = _common_words("en", _WORDS), encoder.vectors(list(frequencies))
    centre = alone.mean(0)  # which says little but "this is German"
    if tokens:
        alone = np.vstack([alone, encoder.token_vectors(tokens)])
    logs = np.append(np.log10(list(frequencies.values())), [_UNLISTED] * len(tokens))
    vectors = unit(unit(alone - centre) @ _map(english, base, encoder))
    return [vectors, *_by_frequency(logs, english, base)]


def _common_words(language: str, count: int) -> dict[str, float]:
    listed = wordfreq.get_frequency_dict(language).items()  # commonest first
    return dict(itertools.islice(((word, own) for word, own in listed if word.isalpha()), count))


def _pieces(words: list[str], encoder: Teacher) -> dict[str, int]:
    """Return the ids of the encoder's tokens in these words, written as WordPiece's."""
    tokenizer = Tokenizer.from_file(str(encoder.encoder.files.folder / "tokenizer.json"))
    tokenizer.no_padding()
    return {
        token[1:] if token[0] == "▁" else CONTINUATION + token: number
        for own in tokenizer.encode_batch(words, add_special_tokens=False)
        for token, number in zip(own.tokens, own.ids, strict=True)
        if token.lstrip("▁").isalpha()
    }


def _map(english: dict[str, float], base: Lexicon, encoder: Teacher) -> Floats:
    """Fit a ridge regression from the encoder's vectors of English words to the lexicon's."""
    anchors = [word for word in english if word in base.rows][:_ANCHORS]
    own = encoder.vectors(anchors)
    own = unit(own - own.mean(0))
    fitted = np.linalg.solve(own.T @ own + np.eye(own.shape[1]), own.T @ base.spelt(anchors)[0])
    left, sizes, right = np.linalg.svd(fitted, full_matrices=False)
    return (left * sizes**_EVENING @ right).astype(np.float32)


def _by_frequency(logs: Floats, english: dict[str, float], base: Lexicon) -> list[Floats]:
    """Return the usual IDF and weight of English words with these log frequencies."""
    words = [word for word in english if word in base.rows]
    bands = np.round(4 * np.log10([english[word] for word in words])) / 4
    steps = np.unique(bands)
    return [
        np.interp(logs, [_UNLISTED, *steps], [1, *(np.median(own[bands == at]) for at in steps)])
        for own in base.spelt(words)[1:]
    ]
