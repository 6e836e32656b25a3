"""Plain text, cut into lines or passages."""

from collections.abc import Iterator

from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.passages import LONGEST_PASSAGE, Passage
from rerank.indexer.readers.rows import InputFile, Row


def read_lines(text: DecodedText, file: InputFile) -> Iterator[Row]:
    for number, line in decodable_lines(text, file):
        if line:
            yield Row({"text": line.strip()}, file.line(number))


def read_paragraphs(
    text: DecodedText, file: InputFile, document: str, *, by_line: bool = False
) -> Iterator[Row]:
    passage = Passage(file, document, "line" if by_line else "passage")
    for number, line in decodable_lines(text, file):
        passage.add(number, line)
        if by_line or not line or passage.size > LONGEST_PASSAGE:
            yield from passage.finish()
    yield from passage.finish()


def decodable_lines(text: DecodedText, file: InputFile) -> Iterator[tuple[int, str]]:
    for number, line in text.lines():
        if UNDECODABLE in line:
            file.fail(file.line(number), text.undecodable())
        else:
            yield number, line.rstrip()
