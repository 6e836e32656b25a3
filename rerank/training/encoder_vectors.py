"""A distilled model's lexicon, drawn from sentence encoders.

Each word starts as its encoder reads it alone, and is then fitted to how it reads whole texts.
English and Chinese share one space, so that one network serves both languages.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import transformers

from rerank.scorers.light.folder import TOKENISERS
from rerank.scorers.light.lexicon import Floats, Lexicon, unit
from rerank.text.chinese import has_han
from rerank.training import vocabulary
from rerank.training.plan import Distillation
from rerank.training.teacher import Teacher
from rerank.training.vector_fit import fitted_vectors, lexicon_rows

_ANCHOR_WORDS = 6000
_RARE_IDF = 0.8


class Language(NamedTuple):
    encoder: Teacher
    encoded_texts: Sequence[str]  # those that it has read for the training groups


def encoder_lexicon(
    plan: Distillation,
    version: int,
    english: Language,
    chinese: Language | None,
    documents: Sequence[str],
) -> Lexicon:
    """English needs an encoder with a WordPiece vocabulary. `documents` give the IDF."""
    first, targets = _first_lexicon(plan, version, english, chinese, documents)
    texts = [*english.encoded_texts, *(chinese.encoded_texts if chinese else ())]
    if not texts:
        return first
    vectors, _, idf, weights = first.describe(first.vocabulary)
    rows = lexicon_rows(TOKENISERS[version](first), texts)
    vectors, weights = fitted_vectors(vectors, weights, rows, targets)
    # An unknown word weighs 1, and should weigh what a rare one does.
    weights /= np.median(weights[idf >= min(_RARE_IDF, idf.max())])
    return Lexicon.from_vectors(first.vocabulary, vectors, idf, first.aliases, weights)


def _first_lexicon(
    plan: Distillation,
    version: int,
    english: Language,
    chinese: Language | None,
    documents: Sequence[str],
) -> tuple[Lexicon, Floats]:
    """Return the lexicon before fitting, and the encoded texts' vectors in its space."""
    tokens = _tokens(english.encoder)
    word_list = plan.word_list and plan.models[plan.word_list].name
    words = vocabulary.english_words(tokens, word_list, [*documents, *english.encoded_texts])
    pieces = [tokens[word] for word in words if word in tokens]
    alone = english.encoder.token_vectors(pieces)
    if whole := words[len(pieces) :]:
        alone = np.vstack([alone, english.encoder.vectors(whole)])
    vectors, targets = _reduced(alone, english, plan.dimension)
    aliases, han_words = {}, {}
    if chinese:
        aliases = vocabulary.traditional_forms()
        characters = vocabulary.han_characters(_tokens(chinese.encoder), aliases)
        if version > 1:
            han_words = vocabulary.han_words(characters, list(filter(has_han, documents)))
        anchors = [row for row, word in enumerate(words) if word.isalpha()][:_ANCHOR_WORDS]
        han = [*characters, *han_words]
        alone = chinese.encoder.vectors(han + [words[row] for row in anchors])
        han_vectors, han_targets = _reduced(alone, chinese, plan.dimension)
        # The Chinese encoder reads English too, which shows how to turn its space into the other.
        left, _, right = np.linalg.svd(han_vectors[len(han) :].T @ vectors[anchors])
        vectors = np.vstack([vectors, han_vectors[: len(han)] @ left @ right])
        targets, words = np.vstack([targets, han_targets @ left @ right]), words + characters
    idf = vocabulary.capped_by_rank(words, vocabulary.measure_idf(words, documents, aliases))
    weights = [own / (1 + has_han(word)) for word, own in zip(words, idf, strict=True)]
    weights += [own / len(word) for word, own in han_words.items()]  # it is added per character
    idf = np.append(idf, list(han_words.values()))
    lexicon = Lexicon.from_vectors([*words, *han_words], vectors, idf, aliases, np.array(weights))
    return lexicon, targets


def _tokens(encoder: Teacher) -> dict[str, int]:
    return transformers.AutoTokenizer.from_pretrained(encoder.name).get_vocab()


def _reduced(words: Floats, language: Language, dimension: int) -> tuple[Floats, Floats]:
    """Centre the words' vectors and the texts', and keep the principal components of both."""
    words = words - words.mean(0)
    texts = words[:0]
    if language.encoded_texts:
        texts = language.encoder.vectors(language.encoded_texts)
        texts -= texts.mean(0)
    spread = words.T @ words / len(words) + texts.T @ texts / max(1, len(texts))
    axes = np.linalg.eigh(spread)[1][:, -dimension:]
    return unit(words @ axes), unit(texts @ axes)
