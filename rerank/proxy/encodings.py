"""Whether hits come from an index of ours with vectors, and which encoder made those."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from rerank.indexer.elastic import mapping
from rerank.indexer.stamp import is_known, is_stamped_name, stamp_of
from rerank.indexer.vectors import Encoding

Reader = Callable[[str], Awaitable[dict[str, Any]]]  # a GET's reply, or {} if it is refused

_INDEXES_REMEMBERED = 1_000


class Encodings:
    def __init__(self) -> None:
        # A concrete index's encoding never changes.
        self._encodings: dict[str, Encoding | None] = {}

    async def of_indexes(
        self, read: Reader, names: set[str], notices: list[str]
    ) -> Encoding | None:
        """Return the encoding that all these indexes share, if there is one."""
        if not all(map(is_stamped_name, names)):
            return None
        encodings = {await self._of(read, name, notices) for name in names}
        return encodings.pop() if len(encodings) == 1 else None

    async def _of(self, read: Reader, name: str, notices: list[str]) -> Encoding | None:
        if name in self._encodings:
            return self._encodings[name]
        encoding, path = None, f"/{quote(name, safe='')}"
        if index := await read(f"{path}/_mapping"):
            stamp = stamp_of(index.get(name, {}))
            encoding = Encoding.of(stamp) if is_known(stamp) else None
        else:  # not remembered unless it surely has none, as another caller may be allowed more
            capabilities = await read(f"{path}/_field_caps?fields={mapping.VECTOR}")
            fields = capabilities.get("fields")
            if fields != {}:
                notices += [mapping.HIDDEN_VECTORS] * bool(fields)
                return None
        if len(self._encodings) >= _INDEXES_REMEMBERED:
            self._encodings.clear()
        self._encodings[name] = encoding
        return encoding
