"""A new network's lexicon: frozen word vectors, and how rare each word is."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from rerank.errors import ConfigError
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.light.lexicon import Floats, Lexicon
from rerank.scorers.light.words import fold, split_words
from rerank.text.stems import stem_ids
from rerank.training.config import Config
from rerank.training.encoder_vectors import HAN_CHARACTER, centred, encoder_vectors, reduced
from rerank.training.word_vectors import read_vectors


def build_lexicon(config: Config, data: Path, texts: Sequence[str], cache: Path) -> Lexicon:
    """`texts`, the training data, give the IDF, unless the vectors come with their own."""
    if config.distil:
        words, vectors, aliases = encoder_vectors(config.distil, texts, cache)
        idf = _capped_by_rank(words, measure_idf(words, texts, aliases))
        return Lexicon.from_vectors(words, vectors, idf, aliases)
    source, path = config.vectors, data / Path(config.vectors).expanduser()
    is_folder = source in SHIPPED or (path / MANIFEST).is_file()
    if config.encode_vectors and (is_folder or path.is_file()):
        raise ConfigError("encode_vectors needs a hub model as `vectors`. Remove it, or name one.")
    if is_folder:
        lexicon = ModelFolder(source if source in SHIPPED else path).lexicon
        words = lexicon.vocabulary
        vectors = _narrowed((lexicon.codes * lexicon.scales[:, None])[: len(words)], config)
        return Lexicon.from_vectors(words, vectors, lexicon.idf[: len(words)], lexicon.aliases)
    needed = {fold(word) for text in texts for word in split_words(text)}
    words, vectors = read_vectors(config, path, needed, cache)
    usable = np.flatnonzero(vectors.any(axis=1))  # a vector of zeros has no direction
    words, vectors = [words[row] for row in usable], _narrowed(vectors[usable], config)
    return Lexicon.from_vectors(words, vectors, measure_idf(words, texts, {}))


def _narrowed(vectors: Floats, config: Config) -> Floats:
    if config.dimension is None:
        return vectors
    most = min(vectors.shape[1], len(vectors) - 1)
    if config.dimension > most:
        raise ConfigError(f"dimension can be at most {most} with {config.vectors}.")
    return reduced(centred(vectors), config.dimension)


def _capped_by_rank(vocabulary: list[str], idf: Floats) -> Floats:
    """An encyclopaedia makes "my" and "should" look rare. WordPiece's order, by frequency, knows.

    Single characters come first whatever their frequency, so of those only "i" is capped.
    """
    rows = [row for row, w in enumerate(vocabulary) if w == "i" or (len(w) > 1 and w.isalpha())]
    capped = idf.copy()
    capped[rows] = np.minimum(idf[rows], np.log1p((np.arange(len(rows)) / 25) ** 1.5) / 10 + 0.02)
    return capped


def measure_idf(vocabulary: list[str], texts: Iterable[str], aliases: Mapping[str, str]) -> Floats:
    """Count stems over texts, each script apart, and scale so that an unseen word has 1."""
    counts: collections.Counter[int] = collections.Counter()
    totals = {False: 1, True: 1}
    term_of: dict[str, int] = {}
    for text in texts:
        words = set(split_words(text))
        new = [word for word in words if word not in term_of]
        folded = [aliases.get(word, word) for word in map(fold, new)]
        term_of.update(zip(new, stem_ids(folded).tolist(), strict=True))
        counts.update({term_of[word] for word in words})
        totals[len(HAN_CHARACTER.findall(text)) > len(text) / 4] += 1
    total = np.array([totals[HAN_CHARACTER.fullmatch(word) is not None] for word in vocabulary])
    found = np.minimum(total, [counts[term] for term in stem_ids(vocabulary).tolist()])
    return (np.log((total + 1) / (found + 1)) / np.log(total + 1)).clip(0.02).astype(np.float32)
