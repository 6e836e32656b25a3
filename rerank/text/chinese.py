"""Chinese for BM25: Traditional to Simplified, then jieba's search-mode words."""

import functools
import importlib
import re
import warnings
from typing import Any

from rerank.text.unicode import normalised

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HAN_CHARACTER = re.compile(f"[{HAN}]")
# jieba is quadratic in the length of a run of rare characters, so it sees bounded pieces.
_HAN_RUN = re.compile(f"[{HAN}]{{1,100}}")
_WIDE = f"[{HAN}\u3001-\u30ff\uff01-\uff5e]"
BREAK_IN_CHINESE = re.compile(f"(?<={_WIDE})\n(?={_WIDE})")  # it stands for no space


def has_han(text: str) -> bool:
    return not text.isascii() and _HAN_CHARACTER.search(text) is not None


def to_simplified(text: str) -> str:
    return str(_converter().convert(text))


def segment(text: str) -> str:
    """Return NFKC text with each Han run replaced by its Simplified words, between spaces.

    Other scripts pass through, so an analyser that splits on spaces can index the result.
    """
    if text.isascii():
        return text
    return _HAN_RUN.sub(_spaced_words, normalised("NFKC", text))


def tagged_words(text: str) -> list[tuple[str, str]]:
    """Return jieba's words, each with its part of speech."""
    return [(word, tag) for word, tag in _tagger().cut(text, HMM=False)]


def word_counts() -> dict[str, int]:
    """Return jieba's dictionary. A mere prefix of a word has the count 0."""
    return dict(_segmenter().FREQ)


def _spaced_words(run: re.Match[str]) -> str:
    return f" {' '.join(_segmenter().cut_for_search(to_simplified(run.group())))} "


@functools.cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


def _imported_quietly(name: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba imports pkg_resources and has invalid escapes
        return importlib.import_module(name)


@functools.cache
def _segmenter() -> Any:
    # jieba's own start-up logs to stderr and trusts a cache file in the shared temp folder.
    segmenter = _imported_quietly("jieba").Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


@functools.cache
def _tagger() -> Any:
    return _imported_quietly("jieba.posseg").POSTokenizer(_segmenter())
