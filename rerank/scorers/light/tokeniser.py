"""How a model cuts texts into words. Scoring, explaining and training all ask it."""

from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.words import split_words, word_spans
from rerank.text.sentences import Span


class Tokeniser:
    """Format 1: runs of letters and digits, a few signs, and single Han characters."""

    format_version = 1

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.simplified: dict[int, int] = {}  # Han characters, for finding wholes

    def words(self, text: str) -> list[str]:
        return split_words(text)

    def spans(self, text: str) -> list[Span]:
        """Return where each of `words(text)` stands."""
        return word_spans(text)

    def query_words(self, query: str) -> list[str]:
        return self.words(without_question_marks(query))


def without_question_marks(query: str) -> str:
    """Blank them, keeping offsets: a query means the same with and without one."""
    return query.replace("?", " ").replace("？", " ")


def parts_of(words: list[str]) -> list[str]:
    """Drop the whole that format 2 writes after a word."""
    return [word.partition(" ")[0] for word in words]
