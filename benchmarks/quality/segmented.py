"""What a pack would earn in Japanese and Korean, with real word segmentation. Neither is shipped.

Needs `pip install fugashi unidic-lite kiwipiepy`. Every word of the set is encoded.
"""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import wordfreq

from benchmarks.command import parser_for, print_header, print_row
from benchmarks.sets import figure_of_scores, fused, spread_over
from rerank.evaluation.labels.datasets import read_groups
from rerank.scorers.light.folder import ModelFolder
from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.scorer import LightScorer, open_engine
from rerank.scorers.light.tokeniser import Tokeniser
from rerank.training.packs import ENCODER, word_columns
from rerank.training.teacher import Teacher

_HITS, _BM25_WEIGHT = 15, 0.3


def _segmenter(language: str) -> Callable[[str], list[str]]:
    """Return a function from a text to its words' dictionary forms."""
    if language == "ja":
        import fugashi

        tagger = fugashi.Tagger()
        return lambda text: [word.feature.orthBase or word.surface for word in tagger(text)]
    import kiwipiepy

    kiwi = kiwipiepy.Kiwi(num_workers=1)
    return lambda text: [token.form for token in kiwi.tokenize(text)]


def main() -> None:
    parser = parser_for(__doc__, "limit", "cache", "model")
    parser.add_argument("sets", type=Path, nargs="+", help="files such as ja-jsquad.jsonl.gz")
    given = parser.parse_args()
    print_header(["set", "BM25", "segmented", "segmented, with BM25"])
    for file in given.sets:
        language, folder = file.name[:2], ModelFolder(given.model)
        groups = spread_over(read_groups(file), given.limit)
        groups = [group.only(list(range(len(group.texts)))[:_HITS]) for group in groups]
        texts, segment = (
            {text for own in groups for text in (own.query, *own.texts)},
            _segmenter(language),
        )
        cut = {text: list(filter(str.isalnum, segment(text.lower())))[:320] for text in texts}
        words, listed = (
            sorted({*itertools.chain(*cut.values())}),
            wordfreq.get_frequency_dict(language),
        )
        frequencies = {word: listed.get(word, 1e-8) for word in words}
        vectors, idf, weights = word_columns(
            frequencies, [], folder.lexicon, Teacher(ENCODER, given.cache)
        )
        # Numbers stand for the words, so that they are neither folded nor stemmed.
        names = {word: str(number) for number, word in enumerate(words)}
        lexicon = Lexicon.from_vectors(list(names.values()), vectors, idf, weights=weights)
        folder.tokeniser = Tokeniser(lexicon)
        scorer = LightScorer(folder, open_engine(folder, "cpu", 1))
        read = {text: [names[word] for word in own] for text, own in cut.items()}
        pairs = [(read[own.query][:64], [read[text] for text in own.texts]) for own in groups]
        logits = [output[:, 0] for output in scorer.outputs(pairs)]
        both = [fused(*own, _BM25_WEIGHT) for own in zip(logits, groups, strict=True)]
        orders = [np.array(own.first_stage_scores) for own in groups], logits, both
        print_row(
            file.name.partition(".")[0], *(figure_of_scores("", groups, own) for own in orders)
        )
