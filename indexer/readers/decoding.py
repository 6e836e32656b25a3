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
codecs.register_error("rerank.mark", lambda error: (UNDECODABLE, error.end))  # type: ignore[attr-defined]

_CHUNK_BYTES = 1 << 18
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,20}(?:[\x80-\xff][0-9@-~]{0,20})+")
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "iso8859-1": "cp1252"}


class Text:
    """A file's text, with every kind of line end as "\\n"."""

    def __init__(self, stream: IO[bytes], reading: Reading) -> None:
        self.encoding = _checked(reading.encoding) if reading.encoding else None
        self._reading = reading
        self._chunks = self._decoded(stream)
        self.head = next(self._chunks, "").removeprefix("\ufeff")
        if "\0" in self.head.rstrip("\0")[:1000]:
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
        size = count = 0
        for chunk in self.chunks():
            first, *others = chunk.split("\n")
            pieces.append(first)
            size += len(first)
            if size > MAX_RECORD_CHARACTERS:  # looking for its end could take for ever
                raise InputError(f"{self._reading.line(count + 1)}: {TOO_LONG}.")
            if others:
                yield "".join(pieces)
                pieces = [others.pop()]
                size = len(pieces[0])
                count += len(others) + 1
                yield from others
        if last := "".join(pieces).rstrip("\x1a"):  # DOS's end-of-file mark
            yield last

    def undecodable(self) -> str:
        return f"it has bytes that are not {self.encoding}; mend them, or name the --encoding"

    def _decoded(self, stream: IO[bytes]) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        # Most encodings agree on ASCII, so the choice waits for the first bytes that differ.
        chunk = stream.read(_CHUNK_BYTES)
        if not self.encoding and b"\0" not in chunk:
            while chunk and chunk.isascii():
                yield newlines.decode(chunk.decode("ascii"))
                chunk = stream.read(_CHUNK_BYTES)
        if chunk and not self.encoding:
            chunk += stream.read(_CHUNK_BYTES)
            self.encoding = _detected(chunk)
        self.encoding = self.encoding or "utf-8"
        self._reading.note(f"encoding {self.encoding}")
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


def _checked(encoding: str) -> str:
    try:
        "a".encode(encoding)  # refuses codecs, such as zlib, that are not for text
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding named {encoding!r}. Try utf-8, utf-16, cp1252, gbk or big5."
        ) from None


def _detected(sample: bytes) -> str:
    if b"\0" not in sample[:4000] and not sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        # UTF-8 with a few damaged bytes is still UTF-8: a detector would garble all the rest.
        text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
        intact = text.encode(errors="ignore").decode()
        damaged = len(text) - len(intact)
        if len(intact) - len(intact.encode("ascii", "ignore")) >= damaged:
            return "utf-8"
        sample = b" ".join(_NON_ASCII_WORD.findall(sample))  # ids and markup would drown these
    import chardet

    name = codecs.lookup(chardet.detect(sample)["encoding"] or "utf-8").name
    return _SUPERSETS.get(name, name)
