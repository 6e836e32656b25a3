"""Bytes into text, as a stream."""

import codecs
import functools
import io
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_LONG
from rerank.indexer.readers.rows import InputFile

# Stands for bytes that the encoding does not allow. Unicode keeps these two for internal use.
UNDECODABLE = "\ufdd0\ufdef"
codecs.register_error("rerank.mark", lambda error: (UNDECODABLE, error.end))

_SAMPLE_BYTES = 1 << 20
_LONGEST_SKIP = 16 * MAX_RECORD_CHARACTERS
# Some code page fits any bytes, so chardet always names one. Below this, it has found no language.
_LEAST_CONFIDENCE = 0.1
# chardet takes some short Western texts for these, which no program writes today.
_OBSOLETE = ("hp-roman8", "iso8859-4")
# ftfy knows garbled UTF-8 and Chinese, but not another code page that is read as Windows-1252.
# That puts a capital or a sign inside a word, or letters where no Western language has them.
_NOT_WESTERN = re.compile(
    "[a-z][À-ÖØ-ÞŠŒŽŸ]|[a-z][¡-¬¯-³¸-¿ƒˆ‡‰‹š][a-zà-ÿ]|[À-ÿ]{4}|[ÐÝÞðýþ]|[ìù][a-z]|õ(?!e)"
)
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_MOST_NOT_WESTERN = 0.05  # of the characters outside ASCII, as a long file has some odd names


class _CountedStream(io.RawIOBase):
    def __init__(self, stream: Any, on_bytes: Callable[[int], None]) -> None:
        self._stream, self._on_bytes = stream, on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self._on_bytes(size)
        return size


def peekable(stream: Any, on_bytes: Callable[[int], None] = lambda _: None) -> io.BufferedReader:
    """Wrap a binary stream so that `peek` sees a whole sample, even of a slow pipe."""
    return io.BufferedReader(_CountedStream(stream, on_bytes), _SAMPLE_BYTES)


class DecodedText:
    """A `peekable` stream's text, with every kind of line end as "\\n"."""

    def __init__(self, stream: io.BufferedReader, file: InputFile) -> None:
        sample = stream.peek()
        self.encoding = file.encoding or _detected(sample, file)
        self._file = file
        try:
            self.head = self._wrapped(io.BytesIO(sample)).read().removeprefix("\ufeff")
        except LookupError:
            raise InputError(
                f"There is no encoding named {self.encoding!r}. "
                "Try utf-8, utf-16, cp1252, gbk or big5."
            ) from None
        except ValueError as error:
            raise InputError(
                f"{file.name} is not {self.encoding} ({error}). Name its --encoding."
            ) from None
        self._text = self._wrapped(stream)
        self.read = self._text.read

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line's number, and the line without its end. U+2028 is not a line end."""
        pieces = iter(functools.partial(self._text.readline, MAX_RECORD_CHARACTERS + 1), "")
        for number, piece in enumerate(pieces, 1):
            # \x1a is DOS's end-of-file mark.
            line = piece[:-1] if piece[-1] == "\n" else piece.rstrip("\x1a")
            if len(line) > MAX_RECORD_CHARACTERS:
                self._skip_line(pieces, self._file.line(number))
                line = ""
            yield number, line.removeprefix("\ufeff") if number == 1 else line

    def whole(self, limit: int) -> str:
        if len(text := self.read(limit + 1)) > limit:
            raise InputError(f"{self._file.name} is longer than the limit of {limit:,} characters.")
        if (at := text.find(UNDECODABLE)) >= 0:
            where = self._file.line(text.count("\n", 0, at) + 1)
            raise InputError(f"{where}: {self.undecodable()}.")
        return text.removeprefix("\ufeff")

    def undecodable(self) -> str:
        return f"it has bytes that are not {self.encoding}; mend them, or name the --encoding"

    def _wrapped(self, stream: BinaryIO) -> io.TextIOWrapper:
        return io.TextIOWrapper(stream, self.encoding, "rerank.mark")

    def _skip_line(self, pieces: Iterator[str], where: str) -> None:
        for count, piece in enumerate(pieces, 2):
            if piece[-1] == "\n":
                break
            if count * MAX_RECORD_CHARACTERS > _LONGEST_SKIP:  # a gzipped line may never end
                raise InputError(f"{where}: {TOO_LONG}.")
        self._file.fail(where, TOO_LONG)


def _detected(sample: bytes, file: InputFile) -> str:
    import chardet

    found = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, compat_names=False, exclude_encodings=_OBSOLETE
    )
    encoding = found["encoding"] or ""
    if encoding == "ascii" or encoding.startswith("utf"):
        return encoding.replace("ascii", "utf-8")  # which may come after the sample
    from ftfy.badness import is_bad

    text = sample.decode(encoding, "ignore") if encoding else ""
    is_plausible = found["confidence"] >= _LEAST_CONFIDENCE
    if text == sample.decode("cp1252", "ignore"):  # as it is in several code pages
        odd, allowed = _NOT_WESTERN.findall(text), _MOST_NOT_WESTERN * len(_NOT_ASCII.findall(text))
        encoding, is_plausible = "cp1252", len(odd) <= allowed or found["language"] == "is"
    if not (text and is_plausible) or is_bad(text):
        raise InputError(
            f"{file.name} is not text, or its encoding cannot be detected. Name its --encoding, "
            "such as utf-8, cp1252 or gbk, or save it as UTF-8."
        )
    if word := re.search(r"\w{0,12}[^\0-\x7f]\w{0,12}", text):
        file.note(
            f"encoding {encoding}, which reads {word[0]!r} (if that is garbled, give --encoding)"
        )
    return encoding
