"""A JSON text that may not fit in memory, given to the standard parser a value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_DEEP, TOO_LONG
from rerank.indexer.readers.decoding import DecodedText
from rerank.indexer.readers.rows import InputFile

# The standard parser keeps long integers exact and accepts NaN; faster ones do neither.
DECODER = json.JSONDecoder(strict=False)
_CHARACTERS_PER_READ = 1 << 18
_LONGEST_EXPONENT = 3  # a read that ends in "1.5e+" has not reached the number's end
_TOKEN = re.compile(r"[^\s\ufeff\x1a]")


def cause_of(error: ValueError | RecursionError) -> str:
    if isinstance(error, json.JSONDecodeError):
        found = error.doc[error.pos : error.pos + 20]  # a column is of no use in a minified file
        return f"it is not valid JSON ({error.msg.removesuffix(' at')} at {found!r})"
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return "it has a number with thousands of digits; write that as a string"


class JsonStream:
    def __init__(self, text: DecodedText, file: InputFile) -> None:
        self._text, self._file = text, file
        self._buffer, self._at, self._line = "", 0, 1

    def place(self) -> str:
        return self._file.line(self._line)

    def broken(self, cause: str) -> InputError:
        return InputError(f"{self.place()}: {cause}. The rest of the file cannot be read.")

    def peek(self) -> str:
        """Go to the next token and return its first character, or "" at the end."""
        while not (token := _TOKEN.search(self._buffer, self._at)):
            self._take(len(self._buffer))
            if not self._read():
                return ""
        self._take(token.start())
        return token[0]

    def expect(self, sign: str) -> None:
        if self.peek() != sign:
            error = json.JSONDecodeError(f"Expecting {sign!r}", self._buffer, self._at)
            raise self.broken(cause_of(error))
        self._at += 1

    def members(self, brackets: str) -> Iterator[None]:
        """Stop in front of each member of an array or an object, for the caller to take it."""
        self.expect(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.peek() != brackets[1]:
                self.expect(",")
        self._at += 1

    def value(self) -> tuple[Any, str]:
        """Return the next value, and its JSON."""
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
            except (ValueError, RecursionError) as error:
                if len(self._buffer) - self._at > MAX_RECORD_CHARACTERS:
                    raise self.broken(f"{TOO_LONG}; or {cause_of(error)}") from None
                if not self._read():
                    self._take(getattr(error, "pos", self._at))
                    raise self.broken(cause_of(error)) from None
            else:
                if end + _LONGEST_EXPONENT < len(self._buffer) or not self._read():
                    return value, self._take(end)

    def _take(self, end: int) -> str:
        taken, self._at = self._buffer[self._at : end], end
        self._line += taken.count("\n")
        return taken

    def _read(self) -> bool:
        """Reads double inside a long value, to keep the time linear."""
        if more := self._text.read(max(_CHARACTERS_PER_READ, len(self._buffer) - self._at)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
