"""Bytes into text, as a stream."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS
from rerank.indexer.readers.rows import TOO_LONG, Reading

# Stands for bytes that the encoding does not allow. No valid text decodes to a lone surrogate.
UNDECODABLE = "\udcff"
codecs.register_error("rerank.mark", lambda error: (UNDECODABLE, error.end))

_CHUNK_BYTES = 1 << 18
_CONTROL = re.compile("[\0-\x08\x0e-\x1a]")
_LONGEST_SKIP = 16 * MAX_RECORD_CHARACTERS
_DOUBLE_BYTE_WORD = re.compile(rb"(?:[\x81-\xfe][@-~\x80-\xfe]){2,}")
# What Windows and spreadsheets write. Allowing every old code page makes short files a lottery.
_LIKELY = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
    "cp1252", "cp1250", "cp1251", "mac-roman", "gb18030", "big5", "cp932", "cp949",
)  # fmt: skip
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "iso8859-1": "cp1252"}


class Text:
    """A file's text, with every kind of line end as "\\n"."""

    def __init__(self, stream: IO[bytes], reading: Reading) -> None:
        self.encoding = _checked(reading.encoding) if reading.encoding else None
        self._reading = reading
        self._chunks = self._decoded(stream)
        self.head = next(self._chunks, "").removeprefix("\ufeff")
        if len(_CONTROL.findall(start := self.head[:2000])) > max(4, len(start) // 20):
            raise InputError(
                f"{reading.name} is not text, or not in {self.encoding or 'UTF-8'}. "
                "Save it as CSV or JSON Lines, or name its --encoding."
            )

    def chunks(self) -> Iterator[str]:
        yield self.head
        yield from self._chunks

    def lines(self) -> Iterator[str]:
        """Yield lines without their ends. U+2028 and its like are text, not line ends."""
        pieces: list[str] = []
        size, number = 0, 1
        for chunk in self.chunks():
            first, *others = chunk.split("\n")
            size += len(first)
            if size <= MAX_RECORD_CHARACTERS:
                pieces.append(first)
            elif size > _LONGEST_SKIP:  # a small gzip file can hold a line that never ends
                raise InputError(f"{self._reading.line(number)}: {TOO_LONG}.")
            if others:
                yield self._joined(pieces, size, number)
                pieces = [others.pop()]
                size, number = len(pieces[0]), number + len(others) + 1
                yield from others
        if size:
            yield self._joined(pieces, size, number).rstrip("\x1a")  # DOS's end-of-file mark

    def _joined(self, pieces: list[str], size: int, number: int) -> str:
        if size <= MAX_RECORD_CHARACTERS:
            return "".join(pieces)
        self._reading.fail(self._reading.line(number), TOO_LONG)
        return ""

    def undecodable(self) -> str:
        return f"it has bytes that are not {self.encoding}; mend them, or name the --encoding"

    def _decoded(self, stream: IO[bytes]) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        # Most encodings agree on ASCII, so the choice waits for the first bytes that differ.
        chunk = stream.read(_CHUNK_BYTES)
        if not self.encoding and not _is_wide(chunk):
            while len(chunk) == _CHUNK_BYTES and chunk.isascii():
                yield newlines.decode(chunk.decode("ascii"))
                chunk = stream.read(_CHUNK_BYTES)
        if not self.encoding:
            chunk += stream.read(_CHUNK_BYTES)
            self.encoding = _detected(chunk)
        self._reading.note(f"encoding {self.encoding}{_evidence(chunk, self.encoding)}")
        decoder = codecs.getincrementaldecoder(self.encoding)("rerank.mark")
        try:
            while chunk:
                yield newlines.decode(decoder.decode(chunk))
                chunk = stream.read(_CHUNK_BYTES)
            yield newlines.decode(decoder.decode(b"", final=True), final=True)
        except UnicodeError as error:
            raise InputError(
                f"{self._reading.name} is not {self.encoding} ({error}). Name its --encoding."
            ) from None


def _evidence(sample: bytes, encoding: str) -> str:
    """A legacy encoding is a guess, so show some of what it gives."""
    if encoding.startswith("utf"):
        return ""
    word = re.search(r"\w{0,12}[^\0-\x7f]\w{0,12}", sample.decode(encoding, "ignore"))
    return f", which reads {word[0]!r} (if that is garbled, give --encoding)" if word else ""


def _checked(encoding: str) -> str:
    try:
        "a".encode(encoding)  # refuses codecs, such as zlib, that are not for text
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding named {encoding!r}. Try utf-8, utf-16, cp1252, gbk or big5."
        ) from None


def _is_wide(sample: bytes) -> bool:
    """UTF-16 and UTF-32 have a byte-order mark, or a zero beside each comma and line end."""
    start = sample[:200]
    return start[:2] in (b"\xff\xfe", b"\xfe\xff") or start.count(0) > len(start) // 16


def _detected(sample: bytes) -> str:
    if not _is_wide(sample):
        # UTF-8 with a few damaged bytes is still UTF-8: a detector would garble all the rest.
        text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
        intact = text.encode(errors="ignore").decode()
        damaged = len(text) - len(intact)
        if len(intact) - len(intact.encode("ascii", "ignore")) >= damaged:
            return "utf-8"
        sample = _telling_part(sample, damaged)
    import chardet

    name = codecs.lookup(
        chardet.detect(sample, include_encodings=_LIKELY)["encoding"] or "utf-8"
    ).name
    return _SUPERSETS.get(name, name)


def _telling_part(sample: bytes, high_bytes: int) -> bytes:
    """English around a few Chinese words would outvote them. Around an accent, it is evidence."""
    words = _DOUBLE_BYTE_WORD.findall(sample)
    if sum(map(len, words)) >= 0.8 * high_bytes and re.search(rb"[\x80-\xff]{3}", sample):
        return b"\n".join(words)
    first = re.search(rb"[\x80-\xff]", sample)
    return sample[max(0, first.start() - 2000) :] if first else sample
