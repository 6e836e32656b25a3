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
_FEW_WORDS = 200  # characters
_LONGEST_SKIP = 16 * MAX_RECORD_CHARACTERS
# What Windows and spreadsheets write. Allowing every old code page makes short files a lottery.
_CANDIDATES = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le",
    "utf-32-be", "cp1252", "cp1250", "cp1251", "mac-roman", "gb18030", "big5", "cp932", "cp949",
)  # fmt: skip
# A file may go on in UTF-8 after an ASCII sample, and Windows writes Big5 as code page 950.
_CODECS = {"ascii": "utf-8", "big5hkscs": "cp950"}
# Some code page fits any bytes, so chardet always names one. Below this, it has found no language.
_LEAST_CONFIDENCE = 0.01
# chardet takes "BM25 is" for a bitmap and "ID3" for a song, with no option against it. Blank lines
# in front turn that off. They would hide a byte-order mark, and misalign UTF-32.
_PLAIN_START = re.compile(rb"\A(?=[ -~]{2}[^\0])")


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
        self.encoding = file.encoding or _detected(sample, file.name)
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
        file.note(f"encoding {self.encoding}{self._example()}")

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

    def _example(self) -> str:
        """A legacy encoding is a guess, and so is UTF-8 for a few words. Show what it gives."""
        is_sure = self.encoding.lower().startswith("utf") and len(self.head) > _FEW_WORDS
        shown = "" if is_sure else self.head.replace(UNDECODABLE, "\ufffd")
        word = re.search(r"\w{0,12}[^\0-\x7f]\w{0,12}", shown)
        return f", which reads {word[0]!r} (if that is garbled, give --encoding)" if word else ""


def _detected(sample: bytes, name: str) -> str:
    import chardet

    sample = _PLAIN_START.sub(b"\n\n", sample)
    found = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=_CANDIDATES, compat_names=False
    )
    if (encoding := found["encoding"]) is None or found["confidence"] < _LEAST_CONFIDENCE:
        raise InputError(
            f"{name} is not text, or its encoding cannot be detected. "
            "Name its --encoding, such as utf-8, or save it as CSV or JSON Lines."
        )
    return _CODECS.get(encoding, encoding)
