"""The word vectors of the shipped models, drawn from sentence encoders.

English tokens and Han characters share one space, so that one network serves both languages.
"""

import collections
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import transformers

from rerank.progress import progress_bar
from rerank.scorers.light.lexicon import Floats
from rerank.scorers.light.words import split_words
from rerank.text.chinese import HAN, to_simplified
from rerank.training.plan import Distillation

_ENGLISH_TOKEN = re.compile(r"(##)?[a-z0-9]+|[?$%]|[α-ω]")
HAN_CHARACTER = re.compile(f"[{HAN}]")
_WHOLE_WORD = re.compile("[a-z]{4,}")
_LEAST_TEXTS = 5
_ANCHOR_WORDS = 6000
_TOKENS_PER_BATCH = 256


def encoder_vectors(
    plan: Distillation, texts: Sequence[str], cache: Path
) -> tuple[list[str], Floats, dict[str, str]]:
    """Return words, their vectors and aliases. The encoder must have a WordPiece vocabulary."""
    encoder = plan.models[plan.encoder].name
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    ids = tokenizer.get_vocab()
    vocabulary = sorted(filter(_ENGLISH_TOKEN.fullmatch, ids), key=ids.__getitem__)
    encoded = encode_tokens(encoder, [[ids[token]] for token in vocabulary], cache)
    # A word encoded whole has a far better vector than the sum of its pieces.
    if words := [word for word in _further_words(plan, texts) if word not in ids]:
        pieces = tokenizer(words, add_special_tokens=False).input_ids
        vocabulary, encoded = (
            vocabulary + words,
            np.vstack([encoded, encode_tokens(encoder, pieces, cache)]),
        )
    vectors = reduced(centred(encoded), plan.dimension)
    aliases: dict[str, str] = {}
    if plan.han_encoder:
        aliases = _traditional_forms()
        anchors = [row for row, token in enumerate(vocabulary) if token.isalnum()][:_ANCHOR_WORDS]
        anchor_words = [vocabulary[row] for row in anchors]
        characters, han_vectors = _han_vectors(
            plan.models[plan.han_encoder].name, anchor_words, vectors[anchors], aliases, cache
        )
        vocabulary, vectors = vocabulary + characters, np.vstack([vectors, han_vectors])
    return vocabulary, vectors, aliases


def _further_words(plan: Distillation, texts: Sequence[str]) -> list[str]:
    """Return the words of a tokenizer made from web text, and those common in `texts`."""
    words = set()
    if plan.word_list:
        tokens = transformers.AutoTokenizer.from_pretrained(plan.models[plan.word_list].name)
        words = {token[1:].lower() for token in tokens.get_vocab() if token[0] in "Ġ▁"}
    counts = collections.Counter(word for text in texts for word in set(split_words(text.lower())))
    words.update(word for word, count in counts.items() if count >= _LEAST_TEXTS)
    return sorted(filter(_WHOLE_WORD.fullmatch, words))


def encode_tokens(name: str, sequences: list[list[int]], cache: Path) -> Floats:
    """Mean-pool the encoder over each short sequence of token ids."""
    digest = hashlib.sha256(repr((name, sequences)).encode()).hexdigest()[:16]
    path = cache / f"vectors-{digest}.npy"
    if path.exists():
        return np.load(path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, use_safetensors=True).eval()
    vectors = np.zeros((len(sequences), model.config.hidden_size), np.float32)
    by_length = collections.defaultdict(list)
    for row, sequence in enumerate(sequences):
        by_length[len(sequence)].append(row)
    with progress_bar(f"Vectors from {name}", len(sequences)) as advance, torch.inference_mode():
        for rows in by_length.values():
            for start in range(0, len(rows), _TOKENS_PER_BATCH):
                batch = rows[start : start + _TOKENS_PER_BATCH]
                ids = [
                    [tokenizer.cls_token_id, *sequences[r], tokenizer.sep_token_id] for r in batch
                ]
                vectors[batch] = model(torch.tensor(ids)).last_hidden_state.mean(1).numpy()
                advance(len(batch))
    cache.mkdir(parents=True, exist_ok=True)
    np.save(path.with_suffix(".partial.npy"), vectors)
    path.with_suffix(".partial.npy").replace(path)
    return vectors


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def centred(vectors: Floats) -> Floats:
    unit = _unit(vectors)
    return unit - unit.mean(0)


def reduced(vectors: Floats, dimension: int) -> Floats:
    """Take the principal components, half whitened so that the first few do not decide cosines."""
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    return _unit(vectors @ axes[:, -dimension:] / variances[-dimension:] ** 0.25)


def _traditional_forms() -> dict[str, str]:
    characters = [chr(code) for code in range(0x4E00, 0xA000)]
    simplified = to_simplified(" ".join(characters)).split()
    return {old: new for old, new in zip(characters, simplified, strict=True) if old != new}


def _han_vectors(
    name: str, anchors: list[str], anchor_vectors: Floats, aliases: dict[str, str], cache: Path
) -> tuple[list[str], Floats]:
    """Take Han characters from the encoder's input table, turned to lie near their English words.

    The table's cosines match characters better than the encoder's output does. Only the output
    is shared between languages, though, so it shows the way to turn.
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer.get_vocab()
    characters = sorted(t for t in ids if HAN_CHARACTER.fullmatch(t) and t not in aliases)
    rows = [ids[character] for character in characters]
    words = centred(
        encode_tokens(name, tokenizer(anchors, add_special_tokens=False).input_ids, cache)
    )
    encoded = centred(encode_tokens(name, [[row] for row in rows], cache))
    in_english = encoded @ _rotation(words, anchor_vectors)
    model = transformers.AutoModel.from_pretrained(name, use_safetensors=True)
    table = model.get_input_embeddings().weight[rows].detach().numpy()
    vectors = reduced(centred(table), anchor_vectors.shape[1])
    return characters, vectors @ _rotation(vectors, in_english)


def _rotation(source: Floats, target: Floats) -> Floats:
    """Solve the orthogonal Procrustes problem."""
    left, _, right = np.linalg.svd(source.T @ target, full_matrices=False)
    return left @ right
