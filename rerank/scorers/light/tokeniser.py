"""How a model cuts texts into words. Scoring, explaining and training all ask it."""

from rerank.scorers.light.lexicon import Lexicon
from rerank.scorers.light.words import split_words, word_spans
from rerank.text.sentences import Span


class Tokeniser:
    """Format 1: runs of letters and digits, a few signs, and single Han characters."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon

    def words(self, text: str) -> list[str]:
        return split_words(text)

    def spans(self, text: str) -> list[Span]:
        """Return where each of `words(text)` stands."""
        return word_spans(text)

    def joined(self, words: list[str]) -> str:
        """Return a text that has these words."""
        return " ".join(words)

    def query_words(self, query: str) -> list[str]:
        return self.words(without_question_marks(query))

    def query_spans(self, query: str) -> list[Span]:
        return self.spans(without_question_marks(query))


def without_question_marks(query: str) -> str:
    """Blank them, keeping offsets: a query means the same with and without one."""
    return query.replace("?", " ").replace("？", " ")
