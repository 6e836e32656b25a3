"""The lexicon of a new network, from a model folder, a text file of vectors or a hub model."""

import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors
import tokenizers

from rerank.errors import ConfigError, InputError, ModelError
from rerank.scorers.light.folder import MANIFEST, SHIPPED, ModelFolder
from rerank.scorers.light.lexicon import Floats, Lexicon, unit
from rerank.scorers.light.words import fold, split_words
from rerank.scorers.model_files import HUB_ID, ModelFiles, find_files
from rerank.text.chinese import has_han
from rerank.training.config import Config
from rerank.training.teacher import Teacher
from rerank.training.vocabulary import measure_idf

Value = TypeVar("Value")

_FILE_ENDINGS = (".txt", ".gz", ".vec", ".bin")
_TABLE_NAME = re.compile(
    r"embeddings|(.*\.)?(word_embeddings|embed_tokens|wte|shared|embedding)\.weight"
)
_WORD_STARTS = ("▁", "Ġ")  # how SentencePiece and byte-level BPE mark a word's first piece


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
    words, vectors = _read_vectors(config, path, needed, cache)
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


def _read_vectors(
    config: Config, path: Path, needed: set[str], cache: Path
) -> tuple[list[str], Floats]:
    """Return the words of `config.vectors`, a file at `path` or a model, and their vectors."""
    source = config.vectors
    if path.is_file():
        lines = _chosen(_text_file(path), needed, config)
        return list(lines), _parsed(lines, path)
    if not (path.is_dir() or (HUB_ID.fullmatch(source) and not source.endswith(_FILE_ENDINGS))):
        raise InputError(
            f"There are no word vectors at {path}. Set `vectors` to a GloVe or word2vec text "
            f"file, a hub model's id, or {SHIPPED[0]!r}."
        )
    model = str(path) if path.is_dir() else source
    files = find_files(model, ["tokenizer.json"], (), proof="tokenizer.json")
    tokens = _chosen(_tokens(files), needed, config)
    rows = list(tokens.values())
    if config.encode_vectors:
        return list(tokens), Teacher(model, cache).token_vectors(rows)
    return list(tokens), _table(files, rows)


def _chosen(
    entries: Iterable[tuple[str, Value]], needed: set[str], config: Config
) -> dict[str, Value]:
    """Keep the first words, which are the commonest, and any later one that is needed."""
    kept: dict[str, Value] = {}
    for token, value in entries:
        word = fold(token)
        plain = word.removeprefix("##")
        if (len(kept) < config.max_vocabulary or word in needed) and split_words(plain) == [plain]:
            kept.setdefault(word, value)
    if not kept:
        raise InputError(f"{config.vectors} holds no word vectors: a word, then numbers, a line.")
    return kept


def _text_file(path: Path) -> Iterator[tuple[str, str]]:
    """Numbers stay text, as most lines of a large file are never used."""
    width = None
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for line in map(str.rstrip, file):
                if not line or (width is None and re.fullmatch(r"\d+ \d+", line)):
                    continue  # word2vec's header
                width = width or line.count(" ")
                word, _, values = line.partition(" ")
                if line.count(" ") <= width:  # a few of GloVe's tokens have spaces in them
                    yield word, values
    except (UnicodeDecodeError, EOFError, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path} is not a UTF-8 text file of vectors ({error}). For word2vec's binary format, "
            "first save it as text with gensim's save_word2vec_format."
        ) from error


def _parsed(lines: dict[str, str], path: Path) -> Floats:
    rows: list[Floats] = []
    for word, line in lines.items():
        try:
            row = np.array(line.split(), np.float32)
        except ValueError:
            row = np.zeros(0, np.float32)
        if not (len(row) and np.isfinite(row).all()) or (rows and len(row) != len(rows[0])):
            raise InputError(
                f"The vector of {word!r} in {path} is not a row of finite numbers as long as the "
                "others. Download the file again, or remove that line."
            )
        rows.append(row)
    return np.stack(rows)


def _tokens(model: ModelFiles) -> Iterator[tuple[str, int]]:
    """Yield a model's tokens, spelt as WordPiece spells them, with their ids."""
    if "tokenizer.json" not in model.files:
        raise ModelError(f"{model.name} has no tokenizer.json. Set `vectors` to another model.")
    ids = tokenizers.Tokenizer.from_file(str(model.folder / "tokenizer.json")).get_vocab()
    marks_starts = sum(token.startswith(_WORD_STARTS) for token in ids) > len(ids) / 10
    for token in sorted(ids, key=ids.__getitem__):
        if token.startswith(_WORD_STARTS):
            yield token[1:], ids[token]
        else:
            yield f"##{token}" if marks_starts and not has_han(token) else token, ids[token]


def _table(model: ModelFiles, rows: list[int]) -> Floats:
    """Read a model's input embeddings, and none of its other weights."""
    for part in (own for own in model.files if own.endswith(".safetensors")):
        with safetensors.safe_open(model.folder / part, "pt") as file:
            for name in filter(_TABLE_NAME.fullmatch, file.keys()):
                return file.get_tensor(name)[rows].float().numpy()
    raise ModelError(f"{model.name} has no table of token embeddings. Name a text model.")
