"""A JSON text as ijson's events, with line numbers and within the limits on a record."""

import decimal
import json
import re
from collections.abc import Iterator
from typing import Any

import ijson

from rerank.errors import InputError
from rerank.indexer.limits import MAX_RECORD_CHARACTERS, TOO_DEEP, TOO_LONG
from rerank.indexer.readers.decoding import UNDECODABLE, DecodedText
from rerank.indexer.readers.rows import InputFile
from rerank.text.unicode import SURROGATE

Event = tuple[str, Any]  # such as ("start_map", None) or ("string", "kettle")

_CHARACTERS_PER_READ = 1 << 18
_DEEPEST = 500  # past the limit a record is only a bad row; past this, Python cannot print it
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_WHOLE_TOKENS = re.compile(rf'(?:[^"\]}}]*+(?:{_STRING}|[\]}}]))*+', re.DOTALL)
# ijson takes only standard JSON. Python's own writer, and people, also write what the groups match.
_LAX = re.compile(
    rf"""
    "(?:[^"\\\0-\x1f]++|\\(?!u[dD][89a-fA-F]).)*+"   # a standard string is passed over
    | (?P<string>{_STRING})                          # with a raw control character or a surrogate
    | ".*                                            # so is one that is never closed
    | (?P<digits>(?<![\d.eE+-])-?\d{{4301,}}+(?![.eE]))  # more than Python makes an int of
    | (?P<null>NaN|-?Infinity)
    | (?P<stray>[\ufeff\x1a]|,(?=\s*+[\]}}]))
    """,
    re.DOTALL | re.VERBOSE,
)


class JsonStream:
    def __init__(self, text: DecodedText, file: InputFile) -> None:
        self._text, self._file = text, file
        self._line = 1
        self.events = self._events()
        self.last_size = 0  # about how many characters the last value had

    def place(self) -> str:
        return self._file.line(self._line)

    def broken(self, cause: str) -> InputError:
        return InputError(f"{self.place()}: {cause}. The rest of the file cannot be read.")

    def until(self, end: str) -> Iterator[Event]:
        """Yield the first event of each member of the array or object that is open."""
        return iter(self.events.__next__, (end, None))

    def value(self, first: Event) -> tuple[Any, bool]:
        """Build the value that this event starts. Also say whether its bytes could be decoded."""
        builder, (kind, content) = ijson.ObjectBuilder(), first
        depth, size, intact = 0, 0, True
        while True:
            if type(content) is str:
                size += len(content)
                intact = intact and UNDECODABLE not in content
            builder.event(kind, float(content) if type(content) is decimal.Decimal else content)
            depth += _DEPTH_CHANGE.get(kind, 0)
            self.last_size = size = size + 1
            if depth > _DEEPEST or size > MAX_RECORD_CHARACTERS + _CHARACTERS_PER_READ:
                raise self.broken(TOO_DEEP if depth > _DEEPEST else TOO_LONG)
            if not depth:
                return builder.value, intact
            kind, content = next(self.events)

    def _events(self) -> Iterator[Event]:
        """ijson reports no positions, so it is given a line at a time."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        blank = True  # an empty file has no records, and is not damaged
        try:
            for piece in self._pieces():
                for line in _LAX.sub(_standard, piece).encode().splitlines(keepends=True):
                    parser.send(line)
                    blank = blank and line.isspace()
                    yield from events
                    events.clear()
                    self._line += line.endswith(b"\n")
            if not blank:
                parser.close()
            yield from events
        except (ijson.JSONError, decimal.InvalidOperation) as error:
            yield from events  # the records before the damage
            cause = str(error).partition("\n")[0].rstrip(".")
            raise self.broken(f"it is not valid JSON ({cause})") from None

    def _pieces(self) -> Iterator[str]:
        """Cut the text between tokens. Reads double inside a long one, to keep the time linear."""
        rest = ""
        while more := self._text.read(max(_CHARACTERS_PER_READ, len(rest))):
            rest += more
            end = _WHOLE_TOKENS.match(rest).end()  # type: ignore[union-attr]
            yield rest[:end]
            if len(rest := rest[end:]) > MAX_RECORD_CHARACTERS + _CHARACTERS_PER_READ:
                raise self.broken(TOO_LONG)
        yield rest


def _standard(token: re.Match[str]) -> str:
    if token.lastgroup is None:
        return token[0]
    if token.lastgroup != "string":
        return {"digits": f'"{token[0]}"', "null": "null", "stray": ""}[token.lastgroup]
    try:
        string = SURROGATE.sub("\ufffd", json.loads(token[0], strict=False))
    except ValueError:
        return token[0]  # for ijson to refuse, at its line
    return json.dumps(string) + "\n" * token[0].count("\n")
