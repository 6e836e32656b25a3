"""The lexicon of a new network that learns from labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rerank.errors import ConfigError
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.light.lexicon import Floats, Lexicon, unit
from rerank.scorers.light.words import fold, split_words
from rerank.training.config import Config
from rerank.training.vocabulary import measure_idf
from rerank.training.word_vectors import read_vectors


def build_lexicon(config: Config, data: Path, texts: Sequence[str], cache: Path) -> Lexicon:
    """`texts`, the training data, give the IDF, unless the vectors come with their own."""
    source, path = config.vectors, data / Path(config.vectors).expanduser()
    is_folder = source in SHIPPED or (path / MANIFEST).is_file()
    if config.encode_vectors and (is_folder or path.is_file()):
        raise ConfigError("encode_vectors needs a hub model as `vectors`. Remove it, or name one.")
    if is_folder:
        lexicon = ModelFolder(source if source in SHIPPED else path).lexicon
        vectors, _, idf, weights = lexicon.describe(lexicon.vocabulary)
        vectors = _narrowed(vectors, config)
        return Lexicon.from_vectors(lexicon.vocabulary, vectors, idf, lexicon.aliases, weights)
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
    # The principal components, half whitened so that the first few do not decide cosines.
    centred = unit(vectors) - unit(vectors).mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return unit(centred @ axes[:, -config.dimension :] / variances[-config.dimension :] ** 0.25)
